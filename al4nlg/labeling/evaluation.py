"""Training models on more and more of the labels, and scoring them and other systems on the test rows."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from al4nlg.labeling.curve import JackknifeScore, jackknife, label_counts
from al4nlg.labeling.edits import are_mostly_edits, is_needless_copy
from al4nlg.labeling.findings import Evaluation, ScoredOutput
from al4nlg.labeling.model import SessionModel
from al4nlg.labeling.picking import shuffled
from al4nlg.labeling.systems import nearest_labels
from al4nlg.labeling.verdict import NEAREST, Evidence, Supply, next_step
from data_prep.examples import Example
from data_prep.overlap import Overlap
from data_prep.tasks import Task
from repro.errors import SettingsError
from repro.metrics import check_metric, make_metric
from repro.metrics.metric import Metric, main_texts
from repro.metrics.top_score import require_top_score
from repro.metrics.words import splitting_for

log = logging.getLogger(__name__)

KeptOutputs = dict[str, list[str]]  # by `SessionModel.outputs_key`


def default_metric(task: Task, labeled: Sequence[Example]) -> str:
    """The paper's metric for its tasks. Formality's needs a classifier that only a study trains."""
    if task.metric not in ("chrf", "g_score"):
        return task.metric
    return "sari" if _are_edits(task, labeled) else "chrf"


class Evaluator:
    """It refuses test rows and metrics that cannot work when it is made, before any model runs."""

    def __init__(self, model: SessionModel, test: Sequence[Example], metrics: Sequence[str]) -> None:
        self._model, self._test, self._inputs = model, test, main_texts(test, model.task)
        overlapping = Overlap(model.task).groups(test).values()
        if len(overlapping) < 2:
            raise SettingsError(
                "there are too few test rows to give a score an interval: "
                "label 50 or more with different texts"
            )
        group_of = {example: number for number, group in enumerate(overlapping) for example in group}
        self._groups = [group_of[example] for example in test]
        self._metrics = {name: self._checked(name) for name in metrics}
        self._systems: dict[str, Sequence[str]] = {}
        self._curve: dict[int, list[str]] = {}

    def compare_with(self, name: str, outputs: Sequence[str]) -> None:
        self._systems[name] = outputs

    def measure(self, labeled: Sequence[Example], points: int, kept: Mapping[str, list[str]]) -> KeptOutputs:
        """Each point's labels are a random part of the next one's. The last model is the one to save."""
        model, prompts, made = self._model, [*map(self._model.task.prompt, self._test)], {}
        model.audit("The labeled rows", [*labeled, *self._test])
        counts, order = label_counts(len(labeled), points), shuffled(labeled, model.study.seed)
        for number, count in enumerate(counts, 1):
            subset = {example.id for example in order[:count]}
            model.train([example for example in labeled if example.id in subset])
            is_kept = len(kept.get(key := model.outputs_key(prompts), ())) == len(prompts)
            log.info("Point %d of %d: %d labels%s.", number, len(counts), count, ", as before" * is_kept)
            made[key] = kept[key] if is_kept else [each.text for each in model.generate(prompts)]
            self._curve[count] = made[key]
        if labeled:
            self._systems = {NEAREST: nearest_labels(labeled, self._test), **self._systems}
        return made

    def evaluation(self, supply: Supply) -> Evaluation:
        """The first metric decides the next step."""
        systems = {
            metric: {name: self._score(metric, outputs) for name, outputs in self._systems.items()}
            for metric in self._metrics
        }
        evidence = [self._evidence(metric, scores.get(NEAREST)) for metric, scores in systems.items()]
        first, *others = (Evaluation.of(each, systems[each.metric]) for each in evidence)
        step = next_step(first.verdict, evidence[0], supply)
        return replace(first, step=step, outputs=self._worst_first(first.metric), others=others)

    @property
    def _outputs(self) -> list[str]:
        return self._curve[max(self._curve)]

    def _checked(self, name: str) -> Metric:
        task, folder = self._model.task, self._model.study.folder
        if name == "g_score":
            raise SettingsError(
                "g_score needs the formality classifier that only a study trains: "
                "choose a metric such as chrf"
            )
        check_metric(name, folder, self._test, task=task)
        splitting = splitting_for(task.language)
        require_top_score("The test rows", name, self._test, splitting, task, folder)
        return make_metric(name, "cpu", splitting=splitting, folder=folder, task=task)

    def _score(self, metric: str, outputs: Sequence[str]) -> JackknifeScore:
        return jackknife(metric, self._metrics[metric], outputs, self._test, self._groups)

    def _evidence(self, metric: str, nearest: JackknifeScore | None) -> Evidence:
        references = (example.references for example in self._test)
        copies = map(is_needless_copy, self._inputs, self._outputs, references)
        needing_change = [is_copy for is_copy in copies if is_copy is not None]
        return Evidence(
            metric,
            len(self._test),
            {count: self._score(metric, outputs) for count, outputs in self._curve.items()},
            self._score(metric, self._inputs),
            copied=sum(needing_change) / max(len(needing_change), 1),
            sari_is_missing="sari" not in self._metrics and _are_edits(self._model.task, self._test),
            nearest=nearest,
        )

    def _worst_first(self, metric: str) -> list[ScoredOutput]:
        try:
            scores = self._metrics[metric].each(self._outputs, self._test).tolist()
        except SettingsError:  # a user's metric may need a whole test set
            scores = [None] * len(self._test)
        columns = zip(self._test, self._inputs, self._curve[0], self._outputs, scores, strict=True)
        rows = (ScoredOutput._make((e.id, text, e.references[0], *rest)) for e, text, *rest in columns)
        return sorted(rows, key=lambda row: math.inf if row.score is None else row.score)


def _are_edits(task: Task, labeled: Sequence[Example]) -> bool:
    return are_mostly_edits(main_texts(labeled, task), [example.references[0] for example in labeled])
