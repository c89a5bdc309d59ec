"""What a learning curve says about the labels so far, and the step that follows from it."""

from dataclasses import dataclass
from sys import maxsize
from typing import Literal, NamedTuple

from al4nlg.labeling.curve import JackknifeScore
from paper_figures.names import counted, metric_title

Verdict = Literal[
    "no labels", "too few test rows", "copying", "falling", "wrong metric", "not helped", "rising", "flat"
]

NEAREST, _A_COPY = "the label of the nearest example", "a copy of the input"
BATCH, TEST_ROWS = 20, 50  # the sizes that we suggest
FEWEST_TEST_ROWS = 20
USEFUL_GAIN = 0.2  # as a share of the better baseline's score. A gain this large must be ruled out.
STILL_RISING = 0.05  # the last doubling of the labels must bring this share of the whole gain,
FLATTENED = 0.25  # or be shown to change the score by less than this share


@dataclass(frozen=True)
class Evidence:
    metric: str
    test_rows: int
    curve: dict[int, JackknifeScore]  # by the number of labels, from 0
    copy: JackknifeScore
    copied: float = 0.0  # the share of needless copies among the last model's outputs
    sari_is_missing: bool = False  # the labels are edits, and SARI is not among the metrics
    nearest: JackknifeScore | None = None  # the score of the nearest example's label

    @property
    def baselines(self) -> dict[str, JackknifeScore]:
        """What the model has to beat.

        Equaling the nearest example is no fault, except under SARI, where it shows what any text earns by
        its deletions.
        """
        baselines = {"the untouched one": self.curve[0], _A_COPY: self.copy}
        if self.nearest and (self.metric == "sari" or (self.last - self.nearest).interval[1] < 0):
            baselines[NEAREST] = self.nearest
        return baselines

    @property
    def last(self) -> JackknifeScore:
        return self.curve[max(self.curve)]


class Supply(NamedTuple):
    """Where more labels can come from. A pool that is not known sets no limit."""

    is_held_out: bool  # whether the test rows are, as opposed to those of a file
    waiting: int = 0  # held-out rows with no label yet
    unlabeled: int = maxsize
    testable: int = maxsize  # those of them that can be held out


class Step(NamedTuple):
    advice: str
    action: Literal["select", "evaluate", "train"]
    n: int = 0  # the arguments of `Session.select`
    holdout: int = 0
    drafts: bool = False
    sari: bool = False  # whether to evaluate with it
    command: str = ""

    def __str__(self) -> str:
        return f"{self.advice}:\n  {self.command}"


def verdict_on(evidence: Evidence) -> tuple[Verdict, str]:
    """With a sentence that gives its reason."""
    curve, most = evidence.curve, max(evidence.curve)
    if not most:
        return "no labels", "There are no labels to train on, so this is the model as it is."
    if evidence.test_rows < FEWEST_TEST_ROWS:
        return _too_few(evidence, "whether the labels have helped")
    if evidence.copied > 0.5:
        return "copying", "The model has not learned the task yet: it mostly returns its input unchanged."
    peak = max(curve.keys() - {most}, key=lambda labels: curve[labels].value)
    if (curve[most] - curve[peak]).interval[1] < 0:
        doubt = "Check whether some labels are wrong, or differ in style from the others."
        return "falling", f"The score has fallen: {_change(curve, peak)}. {doubt}"
    return _without_help(evidence) or _trend(evidence, peak)


def next_step(verdict: Verdict, evidence: Evidence, supply: Supply) -> Step | None:
    labeled, test_rows = max(evidence.curve), evidence.test_rows
    saving = f"save the model of these {counted(labeled, 'label')}"
    if verdict == "no labels":
        return None
    if verdict == "wrong metric":
        advice = f"Next, score the same {test_rows} outputs by their edits, which takes no training"
        return Step(advice, "evaluate", sari=True)
    if verdict == "flat":
        return Step(f"Next, {saving}", "train")

    is_unclear = verdict == "too few test rows"
    if is_unclear and supply.is_held_out and supply.waiting:
        advice = f"Next, label the {counted(supply.waiting, 'held-out row')} that you left open, and run"
        return Step(advice, "evaluate")
    if is_unclear and test_rows < max(labeled, FEWEST_TEST_ROWS):
        wanted = max(test_rows, TEST_ROWS - test_rows)
        if not supply.is_held_out:
            return Step(f"Next, add {counted(wanted, 'labeled row')} to your test rows, and run", "evaluate")
        if count := min(wanted, supply.testable):
            return Step(f"Next, label {counted(count, 'more test row')}", "select", holdout=count)
        return Step(f"The pool has no row left to hold out. Give `select` a larger one, or {saving}", "train")
    if count := min(max(labeled, BATCH), supply.unlabeled):
        reason = " to train on, which also makes a gain easier to see" * is_unclear
        return Step(
            f"Next, label {counted(count, 'more row')}{reason}", "select", count, drafts=verdict == "rising"
        )
    return Step(f"The pool has no row left. Give `select` a larger one, or {saving}", "train")


def _without_help(evidence: Evidence) -> tuple[Verdict, str] | None:
    baselines, last = evidence.baselines, evidence.last
    unbeaten = [name for name, score in baselines.items() if (last - score).interval[0] <= 0]
    if not unbeaten:
        return None
    is_blind = evidence.sari_is_missing and _A_COPY in unbeaten
    against = _A_COPY if is_blind else max(unbeaten, key=lambda name: baselines[name].value)
    gain = last - baselines[against]
    found = f"the model of {counted(max(evidence.curve), 'label')} differs from {against} by {gain}"
    if is_blind:
        doubt = (
            f"{metric_title(evidence.metric)} may not see what the labels have taught, since they are edits"
        )
        return "wrong metric", f"{doubt}: {found}."
    if gain.interval[1] > USEFUL_GAIN * abs(baselines[against].value):
        return _too_few(evidence, f"whether the labels have helped: {found}")
    return "not helped", f"The labels have not helped yet, or only a little: {found}."


def _trend(evidence: Evidence, peak: int) -> tuple[Verdict, str]:
    curve = evidence.curve
    *_, fewer, most = curve
    gain = curve[most] - max(evidence.baselines.values(), key=lambda score: score.value)
    recent, lately = curve[most] - curve[fewer], _change(curve, fewer)
    if recent.interval[0] > 0 and recent.value >= STILL_RISING * gain.value:
        return "rising", f"The curve is still rising: {lately}. More labels should help."
    if max(recent.interval[1], (curve[peak] - curve[most]).interval[1]) < FLATTENED * gain.value:
        return "flat", f"The curve has flattened: {lately}. More labels are unlikely to help much."
    return _too_few(
        evidence, f"whether the curve is still rising: the labels have helped ({gain}), but {lately}"
    )


def _change(curve: dict[int, JackknifeScore], start: int) -> str:
    most = max(curve)
    return f"going from {start} to {most} labels changed the score by {curve[most] - curve[start]}"


def _too_few(evidence: Evidence, question: str) -> tuple[Verdict, str]:
    return "too few test rows", f"There are too few test rows ({evidence.test_rows}) to tell {question}."
