"""What a researcher adds to a study: parameters, labels, a warm start, memory, and own tasks and metrics."""

import json
import shutil

import pytest

import al4nlg as library
from repro.models import engines
from repro.models.fast.learner import FastLearner
from tests.support.workbench import Workbench

pytestmark = pytest.mark.slow

MINE = """
def pick(state, n, start=0):
    assert len(state.labeled_targets) == len(state.labeled) > 0  # also in the first batch's analysis
    state.learner.log_probs(state.unlabeled)
    state.memory["calls"] = state.memory.get("calls", -1) + 1
    return [start + state.memory["calls"] + offset for offset in range(n)]

def length(outputs, references, inputs):
    return sum(map(len, outputs)) / len(outputs)
"""
ESSAYS = {"task": "grammar correction", "prompt": "Correct this: {input}", "metric": "mine.py:length"}
ODD_LABEL = "../=ü $1"
SWEEP = [
    "random",
    {"name": "mine.py:pick", "label": "shared", "start": 1},
    {"name": "mine.py:pick", "label": ODD_LABEL, "start": 2},
]
STUDY = {"datasets": [ESSAYS], "strategies": SWEEP, "warm_start": 1}


def note_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(given) or original(*given, **named))
    return calls


@pytest.fixture(scope="module")
def swept(tmp_path_factory, wordy_t5):
    bench = Workbench(tmp_path_factory.mktemp("swept"), wordy_t5)
    (bench.folder / "mine.py").write_text(MINE)
    bench.write(**STUDY)
    with pytest.MonkeyPatch.context() as patch:
        bench.fits, bench.loads = (
            note_calls(patch, FastLearner, "fit"),
            note_calls(patch, engines, "load_learner"),
        )
        bench.succeeds("run")
    return bench


@pytest.fixture
def copy(bench, swept):
    shutil.copytree(swept.folder, bench.folder, dirs_exist_ok=True)
    return bench


def picks(bench, label, number):
    rows = bench.table("selections.csv")
    return [row["id"] for row in rows if (row["strategy"], row["round"]) == (label, str(number))]


def test_a_warm_start_is_randoms_first_batch_and_is_trained_once(swept, undisturbed):
    labels = ["random", "shared", ODD_LABEL]
    assert [picks(swept, label, 1) for label in labels] == [picks(undisturbed, "random", 1)] * 3
    assert len({row["score"] for row in swept.table("scores.csv") if row["round"] == "1"}) == 1
    assert len({tuple(picks(swept, label, 2)) for label in labels}) == 3
    sizes = [len(prompts) for _, prompts, *_ in swept.fits if prompts]
    # The second 3 answers the first question for log-probabilities, which serves the whole sweep.
    assert sorted(sizes) == [3, 3, 6, 6, 6, 8, 8, 8]


def test_the_model_is_loaded_once_for_all_jobs(swept):
    assert len(swept.loads) == 1


def test_the_tables_describe_the_study(swept):
    recorded = json.loads((swept.out / "results/study.json").read_text())
    assert recorded["settings"]["variants"][ODD_LABEL] == {"name": "mine.py:pick", "parameters": {"start": 2}}
    assert recorded["datasets"][0]["task"] == "grammar correction"
    test = list(map(json.loads, (swept.out / "data/words/test.jsonl").read_text().splitlines()))
    (baseline,) = swept.table("baselines.csv")
    assert (baseline["baseline"], baseline["metric"]) == ("copy", "mine.py:length")
    assert float(baseline["score"]) == pytest.approx(sum(len(row["input"]) for row in test) / len(test))


def test_memory_survives_a_resume_and_labels_stay_in_their_folders(copy, swept):
    shutil.rmtree(copy.out / "records/words/shared")  # which holds no record, whatever the labels
    last_rounds = list(copy.out.glob("records/words/*/repetition-1/round-03.jsonl"))
    assert len(last_rounds) == 3
    for path in last_rounds:
        path.unlink()
    before = copy.rounds()
    copy.succeeds("run")
    assert before.items() <= copy.rounds().items()
    assert copy.results() == swept.results()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"strategies": [SWEEP[1] | {"start": 3}]}, 'parameters was {"start": 1} and is now {"start": 3}'),
        ({"strategies": [{"name": "mine.py:pick", "label": "shared"}]}, "and is now {}"),
        ({"strategies": [{"name": "idds", "label": "shared"}]}, 'strategy was "mine.py:pick"'),
        ({"warm_start": 0}, "warm_start was 1 and is now 0"),
        ({"warm_start": 2, "analysis_batch": 0}, "warm_start was 1 and is now 2"),
        ({"num_beams": 2}, "num_beams was 1 and is now 2"),
        ({"datasets": [ESSAYS | {"clean_up_spaces": False}]}, "clean_up_spaces was true"),
        ({"datasets": [ESSAYS | {"language": "zh"}]}, 'splitting was "mixed" and is now "zh"'),
    ],
)
def test_changes_never_mix_with_old_records(copy, change, message):
    before = copy.rounds()
    copy.write(**STUDY | change)
    assert message in copy.fails("run")
    assert copy.rounds() == before


def test_a_changed_metric_never_mixes_with_old_records(copy):
    (copy.folder / "mine.py").write_text(MINE.replace("/ len(outputs)", ""))
    assert "the metric's code was" in copy.fails("run")


def test_the_verdicts_settings_may_change_after_the_run(copy):
    before = copy.rounds()
    copy.write(**STUDY, margin=0.5, anytime_valid=True)
    copy.succeeds("run")
    settings = json.loads((copy.out / "results/study.json").read_text())["settings"]
    assert (settings["margin"], settings["anytime_valid"], copy.rounds()) == (0.5, True, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"strategies": ["random", {"name": "mine.py:pick", "strat": 1}]}, "has no parameter 'strat'"),
        ({"strategies": ["random", {"name": "oracle", "alpha": 1}]}, "has no parameter 'alpha'"),
        (
            {"datasets": [ESSAYS | {"metric": "mine.py:silent"}]},
            "mine.py:silent must return one finite number",
        ),
        ({"datasets": [ESSAYS | {"metric": "chrff"}]}, "did you mean 'chrf'"),
        ({"datasets": [ESSAYS | {"language": "German language"}]}, "unknown language"),
    ],
)
def test_what_cannot_work_is_refused_before_training(bench, change, message):
    (bench.folder / "mine.py").write_text(MINE + "def silent(outputs, references, inputs): pass")
    bench.write(**STUDY | change)
    assert message in bench.fails("run")
    assert not list(bench.out.rglob("round-*"))


def test_a_metric_that_cannot_score_the_inputs_leaves_only_the_baseline_out(bench):
    (bench.folder / "mine.py").write_text("def length(outputs, _, inputs): return 1 / (outputs != inputs)")
    bench.write([ESSAYS], strategies=["random"], schedule=[1], analysis_batch=0)
    assert "has no copy baseline" in bench.succeeds("run")
    assert (len(bench.table("scores.csv")), bench.table("baselines.csv")) == (2, [])


def test_the_library_takes_a_plain_function_and_notices_when_it_changes(bench):
    def first(state, n, skip=0):
        return range(skip, skip + n)

    def run(entry):
        study = library.load_study(bench.study, strategies=["random"], schedule=[2], analysis_batch=0)
        return library.run(study, bench.out, device="cpu", strategies=[entry])

    assert (run(first).done, run(first).jobs) == (1, 2)
    assert len(picks(bench, "first", 1)) == 2
    with pytest.raises(library.StudyError, match="the code of the Python function first was"):
        run({"name": first_again(), "label": "first"})


def first_again():
    def first(state, n):
        return range(1, n + 1)

    return first


def test_the_datasets_settings_reach_the_engine_the_metric_and_the_strategy(bench, monkeypatch):
    seen, beams = [], note_calls(monkeypatch, FastLearner, "beam_search")

    def watcher(state, n):
        seen.append(state.settings.splitting)
        return range(n)

    dataset = {"metric": "bleu", "language": "zh", "clean_up_spaces": False}
    bench.write([dataset], schedule=[2], analysis_batch=0, num_beams=2)
    library.run(bench.study, bench.out, device="cpu", strategies=[watcher])
    assert seen == ["zh"]
    assert [(learner.settings.clean_up_spaces, width) for learner, _, width in beams] == [(False, 2)] * 2
    assert all(
        "tok:zh" in row["signature"] for name in ("rounds.csv", "baselines.csv") for row in bench.table(name)
    )


def test_text_that_the_model_cannot_read_is_refused(bench):
    rows = [{"input": f"кошка сидит {n}", "target": f"кошка {n}"} for n in range(40)]
    (bench.folder / "pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "multilingual" in bench.fails("run")
    assert not list(bench.out.rglob("round-*"))


def test_the_default_analysis_batch_shrinks_to_a_small_pool(bench):
    bench.write(strategies=["random"], schedule=[2], pool_size=None, analysis_batch=None)
    bench.succeeds("run")
    record = json.loads((bench.out / "records/words/random/repetition-1/first-batch.jsonl").read_text())
    recorded = json.loads((bench.out / "results/study.json").read_text())
    assert len(record["ids"]) == recorded["settings"]["analysis_batch"] == 32 // 4
