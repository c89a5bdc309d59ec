import subprocess
import sys

import pytest

from repro.errors import SettingsError
from repro.jobs import Job, Part, plan
from repro.store.layout import file_name
from repro.study import Study, load_study


def load(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    return load_study(tmp_path / "mine.toml")


def test_the_paper_preset_is_the_papers_grid():
    study = load_study("paper")
    assert sum(job.strategy != "oracle" for job in plan(study)) * len(study.schedule) == 4050
    assert (len(plan(study)), sum(study.schedule), study.model) == (270, 1000, "google/flan-t5-large")


def test_omitted_keys_take_the_papers_values(tmp_path):
    own = {"name", "needs_gpu"}
    assert load(tmp_path, "").model_dump(exclude=own) == load_study("paper").model_dump(exclude=own)


def test_paths_are_relative_to_the_file_which_may_come_from_windows(tmp_path):
    (tmp_path / "model").mkdir()
    study = load(
        tmp_path, '\ufeff[[datasets]]\r\nname = "t"\r\ntask = "summarization"\r\npool = "pool.csv"\r\n'
    )
    assert (study.name, study.datasets[0].pool) == ("mine", tmp_path / "pool.csv")
    assert study.locate("model") == str(tmp_path / "model")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repetition = 2", r"unknown key 'repetition' \(did you mean 'repetitions'\?\)$"),
        (
            '[[datasets]]\nname = "mlqa"\nfile = []',
            r"unknown key 'datasets\[1\].file' \(did you mean 'files'\?\)$",
        ),
        ('[[datasets]]\nname = "mlqa"\npool_size = 5', "must stand above the first"),
        ('[[datasets]]\nname = "mlqaa"', "Did you mean 'mlqa'"),
        ('[[datasets]]\nname = "mlqa"\n[[datasets]]\nname = "mlqa"', "'mlqa' is listed twice"),
        ('[[datasets]]\nname = "mlqa"\n[[datasets]]\nname = "tldr"\ntitle = "MLQA"', "two have the title"),
        ('[[datasets]]\nname = "mlqa"\nlicence = "MIT"', "`licence` goes with a `pool` of your own"),
        (
            '[[datasets]]\nname = "t"\ntask = "formality"\npool = { hub = "a/b", splt = "x" }',
            r"mine.toml: datasets\[1\].pool: unknown key 'splt' \(did you mean 'split'\?\)$",
        ),
        ('strategies = ["core-set"]', "did you mean 'coreset'"),
        ("strategies = []", "strategies: List should have at least 1 item"),
        ("schedule = [20, 0]", r"schedule\[2\]: .* not 0$"),
        ("repetitions = true", "repetitions: .*integer"),
        ("learning_rate = nan", "learning_rate: "),
        ('precision = "fp16"', "T5 overflows"),
        ("pool_size = 500", "1000 labels would exhaust a pool of 500"),
        ("pool_size = 50\nschedule = [10]\nanalysis_batch = 100", "analysis_batch = 100 exhausts"),
        ("mc_candidates = 50", "less than the largest batch, 100"),
        ('strategies = [{ label = "x" }]', "needs a `name`"),
        ('strategies = [{ name = "a.py:f", label = "Random" }]', "the name of a built-in strategy"),
        ('strategies = [{ name = "idds", label = "" }]', "must be one line of text"),
        ('strategies = [{ name = "idds", label = "A" }, { name = "mte", label = "a" }]', "listed twice"),
        ('strategies = [{ name = "a.py:f", when = 2020-01-01 }]', "the parameter 'when' must be"),
        ('strategies = [{ name = "mc_dropout", mc_candidates = 5 }]', "less than the largest batch"),
        ("variants = {}", "unknown key 'variants'"),
        ("warm_start = 18", "leaves none of the schedule's 18 rounds"),
        ('datasets = ["mlqa"]', r"datasets\[1\]: Input should be a table of keys"),
        ("model = ", "not valid TOML.*line 1"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        load(tmp_path, text + "\n")


def test_a_part_of_the_grid():
    study = load_study("paper")
    assert Part(index=7).of(study) == [Job("mscoco", "coreset", 2)]
    assert Part(["mlqa"], ["mte", "random"], [3]).of(study) == [
        Job("mlqa", "random", 3),
        Job("mlqa", "mte", 3),
    ]
    for part in (
        Part(index=270),
        Part(index=-1),
        Part(["squad"]),
        Part(repetitions=[0]),
        Part(["mlqa"], index=0),
    ):
        with pytest.raises(SettingsError):
            part.of(study)


def test_any_name_gives_a_safe_and_distinct_file_name():
    names = ["mlqa", "..", ".", "a/b", "a b", "a-b", "$(rm x)", "東京", "京都", "-rf", "x" * 300]
    files = [file_name(name) for name in names]
    assert files[0] == "mlqa"
    assert len(set(files)) == len(names)
    assert all(file[0].isalnum() and len(file) < 64 and not set(file) & set("/ $") for file in files)


@pytest.mark.slow
def test_the_command_line_starts_without_the_heavy_libraries():
    heavy = {"torch", "transformers", "ray", "matplotlib", "pandas", "scipy", "datasets", "sacrebleu"}
    code = "import sys, al4nlg, al4nlg.cli; print(*sys.modules)"
    assert heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split()) == set()


def test_strategies_get_labels_and_parameters(tmp_path):
    study = load(
        tmp_path,
        'strategies = ["idds", { name = "idds", label = "even", idds_weight = 0.5 }, '
        '{ name = "a.py:f", k = [1] }]',
    )
    assert study.strategies == ("idds", "even", "a.py:f k=[1]")
    meanings = [(variant.name, variant.parameters) for variant in map(study.variant, study.strategies)]
    assert meanings == [("idds", {}), ("idds", {"idds_weight": 0.5}), ("a.py:f", {"k": [1]})]
    assert Study.model_validate(study.model_dump()).variants == study.variants


@pytest.mark.parametrize(("examples", "size"), [(10_000, 100), (100, 100), (40, 10), (3, 1)])
def test_the_default_analysis_batch_shrinks_only_where_it_does_not_fit(tmp_path, examples, size):
    assert load(tmp_path, "").analysis_size(examples) == size
    assert load(tmp_path, f"pool_size = {examples}\nschedule = [1]").analysis_size(10_000) == size
