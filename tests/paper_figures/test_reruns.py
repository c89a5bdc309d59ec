import math

import numpy as np
import pytest

from paper_figures.reruns import accept_rerun, accept_round, compare_round, compare_runs
from paper_figures.results import read_results
from repro.errors import StudyError
from repro.store.identity import differences
from repro.store.layout import Layout
from repro.store.provenance import read_study
from tests.support.made_up import make, noise, with_copy


def run(out, machine, gain=6, strategies=("random", "mte", "idds"), repetitions=5, **study):
    """Each machine's luck is its own, which is the worst that a true rerun can be."""

    def score(dataset, strategy, repetition, labeled):
        luck = 0.3 * noise(machine, strategy, repetition) + 0.3 * noise(
            machine, strategy, repetition, labeled
        )
        return 10 + (gain * labeled / (labeled + 20) + luck if labeled else 0)

    return read_results(
        make(out / str(machine), strategies=strategies, repetitions=repetitions, score=score, **study)
    )


@pytest.mark.slow
def test_independent_reruns_are_accepted_and_untrained_or_inflated_ones_are_not(tmp_path):
    def rejected(machine, gain):
        comparisons = compare_runs(run(tmp_path, machine, gain), run(tmp_path, f"record {machine}"))
        return any(each.is_outside for each in comparisons)

    assert sum(rejected(machine, gain=6) for machine in range(30)) <= 1
    assert all(rejected(machine, gain) for machine in range(3) for gain in (0, 3, 9))


def test_a_part_is_compared_with_the_same_part_and_more_loosely(tmp_path):
    record = run(tmp_path, "record")
    whole = compare_runs(run(tmp_path, "whole"), record)
    part = compare_runs(
        run(tmp_path, "record", strategies=("mte",), repetitions=1, schedule=(20, 20)), record
    )
    assert [(each.strategy, each.measure, each.is_equal) for each in part] == [
        ("mte", "mean of the rounds", True),
        ("mte", "round 2", True),
    ]
    assert part[0].tolerance > max(each.tolerance for each in whole if each.measure == "mean of the rounds")


def test_the_tolerance_of_one_round_is_the_prediction_interval(tmp_path):
    scores = {1: 10, 2: 12, 3: 14}  # a standard deviation of 2
    out = make(tmp_path, strategies=("random",), repetitions=3, score=lambda *run: run[3] and scores[run[2]])
    comparison = compare_round(read_results(out), ("mlqa", "random", 2), 1, score=13)
    assert (comparison.recorded, comparison.untrained) == (12, 0)
    assert comparison.tolerance == pytest.approx(9.925 * 2 * np.sqrt(2), rel=1e-3)  # t(0.995, 2) = 9.925
    assert not comparison.detects_training


def test_a_check_that_a_copy_would_pass_accepts_only_an_equal_score(tmp_path):
    record, rerun = run(tmp_path, "record"), run(tmp_path, "rerun")
    job = ("mlqa", "mte", 1)
    recorded = compare_round(record, job, 2, math.nan).recorded
    accept_round(compare_round(record, job, 2, recorded + 0.01))
    assert "Accepted: 6 of 6" in accept_rerun(rerun.out, record.out, compare_runs(rerun, record))

    for copy, passes in ((recorded - 0.1, [recorded]), (recorded, [])):
        record = read_results(with_copy(record.out, mlqa=copy))
        for score in (recorded, recorded + 0.01, copy):
            if score in passes:
                accept_round(compare_round(record, job, 2, score))
            else:
                with pytest.raises(StudyError):
                    accept_round(compare_round(record, job, 2, score))
    with pytest.raises(StudyError, match="a copy of the input would pass as well"):
        accept_rerun(rerun.out, record.out, compare_runs(rerun, record))


def test_one_repetition_gives_no_tolerance(tmp_path):
    comparisons = compare_runs(run(tmp_path, "rerun"), run(tmp_path, "record", repetitions=1))
    assert len(comparisons) == 6
    assert all(math.isnan(each.tolerance) and not each.detects_training for each in comparisons)


@pytest.mark.parametrize(
    ("older", "newer", "said"),
    [
        ({"mine.py": "a"}, {"mine.py": "a"}, 0),  # the narrower hashes differ, but are moot
        ({"mine.py": "a"}, {"mine.py": "b"}, 1),
        (None, {"mine.py": "a"}, 2),
    ],
)
def test_python_s_version_is_named_only_for_a_hash_that_depends_on_it(tmp_path, older, newer, said):
    studies = [read_study(Layout(make(tmp_path / name))) for name in "ab"]
    for study, python, parts in zip(studies, ("3.10.1", "3.12.1"), (older, newer), strict=True):
        study.libraries = {"python": python}
        study.datasets[0].metric_code, study.datasets[0].metric_parts = python, parts
    found = differences(*studies, ["mlqa"])
    assert (len(found), any("versions of Python" in each for each in found)) == (said, said == 2)
