"""How often each claim and strategy gets each verdict, on made-up grids of the paper's size.

Run this file with `pytest -s` to see the rates.
"""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from paper_figures.claims import CLAIMS
from paper_figures.results import read_results
from paper_figures.stats import comparisons
from paper_figures.stats.outcomes import BETTER, NO_USEFUL_GAIN, WORSE, overall_verdicts
from tests.support.made_up import BATCHES_HEADER, NINE, SIX, full_size, write_csv

pytestmark = pytest.mark.slow

GRIDS = 100
GAIN = 8  # of training, on every dataset
CORRELATION = 0.2  # between the rounds of one run
WIN = 0.4  # of that gain
RUNS = list(product(NINE, SIX, range(1, 6)))

# A world has the share of the gain that each number of labels brings, each strategy's effect as a share of
# the gain, and its first batch's diversity, outlier score and relative performance.
PAPER = {
    "curve": lambda labeled: labeled / (labeled + 20) * 1.02,
    "effects": {("tldr", "mc_dropout"): WIN, ("newsqa", "mte"): WIN, ("mlqa", "idds"): WIN, "oracle": -WIN},
    "batches": {
        "coreset": (1, 1, 0),
        "idds": (-0.6, -0.6, 0),
        "mc_dropout": (0.1, 0.1, -0.6),
        **{(dataset, "mte"): (0.1, 0.1, -0.4) for dataset in list(NINE)[::2]},
    },
}
# Claims 1 to 9 are false here.
CONTRARY = {
    "curve": lambda labeled: (labeled / 1000) ** 0.5,
    "effects": {"coreset": WIN, "oracle": WIN},
    "batches": {"idds": (0.6, 0.6, 0), "mte": (1, 1, -0.4), "mc_dropout": (0, 0, -0.6)},
}
# Claim 10 is false here, and claims 1 to 3 are true.
NO_EFFECT = PAPER | {"effects": {"oracle": -WIN}}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return read_results(full_size(tmp_path_factory.mktemp("grid"), score=lambda *_: 0))


@pytest.fixture(autouse=True)
def _the_papers_test_always_fires(monkeypatch):
    """That must change no verdict, and it saves half of the time."""
    monkeypatch.setattr(comparisons, "wilcoxon_p", lambda _: 0.0)


def grids(template, world, noise, count=GRIDS):
    """At `noise` 1, a round's difference from random varies by gain / 8, and a batch measure by 0.1."""

    def of(part, default):
        return np.array([world[part].get(run[:2], world[part].get(run[1], default)) for run in RUNS], float)

    labeled = template.scores["labeled"].to_numpy().reshape(len(RUNS), -1)
    truth = GAIN * (world["curve"](labeled) + of("effects", 0)[:, None])
    for seed in range(count):
        rng = np.random.default_rng(seed)
        luck = rng.normal(0, CORRELATION**0.5, (len(RUNS), 1)) + rng.normal(
            0, (1 - CORRELATION) ** 0.5, truth.shape
        )
        scores = 20 + (labeled > 0) * (
            truth + noise * GAIN / 8 * luck / 2**0.5
        )  # both sides of a difference vary
        batches = of("batches", (0, 0, 0)) + noise * rng.normal(0, 0.1, (len(RUNS), 3))
        write_csv(
            template.out / "results/batches.csv",
            BATCHES_HEADER,
            map(tuple.__add__, RUNS, map(tuple, batches)),
        )
        yield replace(template, scores=template.scores.assign(score=scores.ravel()))


def rates(template, world, numbers, noise=1):
    counts = Counter()
    for results in grids(template, world, noise):
        counts.update((number, CLAIMS[number - 1].judge(results).verdict) for number in numbers)
    found = {n: (counts[n, "supported"] / GRIDS, counts[n, "not supported"] / GRIDS) for n in numbers}
    print("supported and refuted, by claim:", found)
    return found


@pytest.mark.parametrize(
    ("world", "true", "false"),
    [(PAPER, range(1, 11), ()), (NO_EFFECT, (1, 2, 3), (10,)), (CONTRARY, (), range(1, 10))],
)
def test_a_true_claim_is_supported_and_a_false_one_refuted(template, world, true, false):
    for number, (supported, refuted) in rates(template, world, [*true, *false]).items():
        right, wrong = (supported, refuted) if number in true else (refuted, supported)
        assert right >= 0.85, number
        assert wrong <= 0.05, number


def test_eight_times_the_noise_does_not_pass_for_no_gain(template):
    """Claims 4 to 9 are true here, and noise leaves a little power to show them."""
    supported, refuted = np.transpose([*rates(template, NO_EFFECT, range(1, 11), noise=8).values()])
    assert supported[:3].max() <= 0.01
    assert supported.max() <= 0.1
    assert refuted.max() <= 0.05


def overall_rates(template, effects, noise, grid_count=400):
    """The share of grids with each outcome, by strategy. That of None is for a win on any one dataset."""
    counts = Counter()
    for results in grids(template, PAPER | {"effects": effects}, noise, grid_count):
        for each in overall_verdicts(results):
            counts[each.strategy, each.outcome] += 1
            counts[each.strategy, None] += any(cell.outcome == BETTER for cell in each.cells)
    print("overall outcomes:", sorted(counts.items(), key=str))
    return Counter({key: count / grid_count for key, count in counts.items()})


def test_the_overall_verdict_finds_a_small_gain_that_no_single_dataset_shows(template):
    found = overall_rates(template, {"coreset": 0.05, "idds": -0.05}, noise=1)
    assert min(found["coreset", BETTER], found["idds", WORSE], found["mte", NO_USEFUL_GAIN]) >= 0.9
    assert found["coreset", None] <= 0.25


def test_eight_times_the_noise_gives_few_false_overall_verdicts(template):
    found = overall_rates(template, {"coreset": 0.2}, noise=8)  # just the margin
    # The level is 1.25%. Random's luck enters a difference and the gain that divides it, which adds a little.
    assert sum(found[name, outcome] for name in SIX[2:5] for outcome in (BETTER, WORSE)) / 3 <= 0.025
    assert found["coreset", NO_USEFUL_GAIN] <= 0.05
