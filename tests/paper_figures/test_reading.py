import json

import pandas as pd
import pytest

from paper_figures.markup import to_csv
from paper_figures.results import read_results
from repro.errors import ResultsError
from tests.support.made_up import NINE, make, scores_alone

HEADER = "dataset,strategy,repetition,round,labeled,metric,score\n"
CLEAN = HEADER + "NA,007,0,0,0,chrf,-1.5\nNA,007,0,1,20,chrf,2e1\n"


def read_scores(out):
    return read_results(out).scores


def saved(out, content):
    (out / "results").mkdir()
    (out / "results/scores.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return out


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(HEADER, HEADER.title()),
        CLEAN.replace("\n", ",note\n"),
        CLEAN.replace(",20,", ",20.0,"),
        f"My scores\n\n{CLEAN},,,,,,\n",
    ],
)
def test_files_as_people_save_them_give_the_same_rows(tmp_path, content):
    assert read_scores(saved(tmp_path, content)).to_numpy().tolist() == [
        ["NA", "007", 0, 0, 0, "chrf", -1.5],
        ["NA", "007", 0, 1, 20, "chrf", 20.0],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "holds no scores"),
        (
            CLEAN.replace("labeled", "n"),
            "no column 'labeled'; the columns found are 'dataset', 'strategy', .*, 'n', 'metric'",
        ),
        (CLEAN.replace("\n", ",score\n"), "'score' and 'score' could each be"),
        *(
            (CLEAN.replace("2e1", bad), "line 3: score must be a finite")
            for bad in ("nan", "-inf", "", '"1,5"')
        ),
        (CLEAN.replace("2e1", "1,5"), "line 3: 8 cells"),
        (CLEAN + "NA,007,0,2", "line 4: 4 cells"),
        (HEADER.replace("\n", ",labeled_words\n") + "NA,007,0,0,0,chrf,2", "line 2: 7 cells"),
        (CLEAN.replace(",1,20", ",1.5,20"), "line 3: round must be a whole number"),
        (CLEAN.replace("007", ""), "line 2: strategy must be a name"),
        (CLEAN + "\nNA,007,0,1,20,chrf,3\n", "line 5: a second row for dataset NA, strategy 007"),
        (CLEAN + "NA,007,0,1,20,bleu,3\n", "line 4: dataset NA has metric bleu here and chrf above"),
        (CLEAN + "NA,mte,0,1,40,chrf,3\n", "line 4: dataset NA, round 1 has labeled 40 here and 20 above"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(ResultsError, match=f"scores.csv.*{message}"):
        read_results(saved(tmp_path, content))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_words_written_are_read_where_they_are_counted(tmp_path, delimiter):
    content = (
        "\ufeff"
        + HEADER.replace("\n", ",Labeled_Words\r\n")
        + "a,b,1,0,0,chrf,1,\r\na,b,1,1,20,chrf,2,310.5\r\n"
    )
    words = read_scores(saved(tmp_path, content.replace(",", delimiter)))["labeled_words"]
    assert words.fillna(-1).tolist() == [-1, 310.5]


def test_a_folder_without_scores_says_so(tmp_path):
    with pytest.raises(ResultsError, match=r"there is no .*scores\.csv"):
        read_scores(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda study: json.dumps({"format": 2}), "format: 2 is newer"),
        (lambda study: study.replace('"record": {"format": 1', '"record": {"format": 3'), "3 is newer"),
        (lambda study: study.replace('"schedule"', '"plan"'), "settings.schedule"),
        (lambda study: study[:40], "cannot read"),
        (lambda study: "[]", "top level"),
    ],
)
def test_a_study_file_that_cannot_be_understood_is_refused(tmp_path, change, message):
    path = make(tmp_path) / "results/study.json"
    path.write_text(change(path.read_text()))
    with pytest.raises(ResultsError, match=message):
        read_results(tmp_path)


def test_scores_alone_imply_the_plan(tmp_path):
    datasets = {"b": ("", "", "bleu"), "mlqa": NINE["mlqa"], "tldr": NINE["tldr"]}
    results = read_results(scores_alone(make(tmp_path, datasets, ("oracle", "z.py:f", "mte", "random"))))
    assert [dataset.task for dataset in results.by_task] == ["summarization", "question_generation", "other"]
    assert results.strategies == ("random", "mte", "z.py:f", "oracle")
    assert results.compared == ["mte", "z.py:f"]
    assert results.stamp == "Study and model unknown (no study.json); 2 repetitions."
    assert not results.shortfall


def test_space_around_a_name_makes_no_second_dataset_or_strategy(tmp_path):
    results = read_results(make(tmp_path, {"b ": ("b ", "paraphrase", "ibleu")}, ("random", " z.py:f")))
    assert [dataset.name for dataset in results.datasets] == ["b"]
    assert results.strategies == ("random", "z.py:f")
    assert not results.shortfall


def test_names_that_begin_like_a_formula_are_disarmed_and_read_back(tmp_path):
    names = ["=a", "+b", "-c", "@d", "\t=e", "'=a", "'tis"]
    rows = [(name, name, 0, 0, 0, "chrf", 1.0) for name in names]
    content = to_csv(pd.DataFrame(rows, columns=HEADER.strip().split(",")))
    assert all(line.startswith(b"'") for line in content.splitlines()[1:])
    scores = read_scores(saved(tmp_path, content))
    assert list(scores["dataset"]) == list(scores["strategy"]) == names


def test_a_figures_csv_holds_no_nul():
    assert to_csv(pd.DataFrame({"prompt": ["\0=a\0b"]})) == b"prompt\n'=ab\n"
