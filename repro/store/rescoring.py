"""A run's stored test outputs under another metric, as a folder of tables. Nothing is trained."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from data_prep.atomic import creating_folder
from data_prep.corpora import CORPORA
from data_prep.examples import Example, read_examples
from data_prep.hashing import sha256_of
from data_prep.prepared import TEST
from data_prep.tasks import Task, make_task
from repro.copying import copy_baseline
from repro.errors import SettingsError, StudyError
from repro.jobs import Job
from repro.metrics import check_metric, make_metric, metric_source, needs_main_text
from repro.metrics.g_score import require_english
from repro.metrics.metric import Metric
from repro.metrics.top_score import require_top_score
from repro.metrics.words import ENGLISH, splitter
from repro.store.as_made import new_splitting
from repro.store.checksums import verify_results
from repro.store.layout import ROWS, Layout
from repro.store.provenance import INPUT_COLUMN, MAIN_TEXT, RecordedDataset, RecordedStudy, read_study
from repro.store.records import RoundRecord, read_outputs, read_record
from repro.store.setup import metric_parts
from repro.store.tables import publish
from repro.store.tidy import BASELINES, BATCHES, ROUNDS, SCORES, SELECTIONS, Cells, score_cells

log = logging.getLogger(__name__)

RoundKey = tuple[str, str, int, int]


@dataclass(frozen=True)
class Rescoring:
    metric: str
    language: str | None = None  # in place of each dataset's own
    classifier: Path | None = None
    device: str = "cpu"

    def run(self, source: Layout, target: Layout) -> None:
        """`target` gets no records, so that no run can mix its scores with those of another metric."""
        check_metric(self.metric)
        study, is_new = _read_study(source), _check_target(target)
        scores, rounds = (list(table.read(source).values()) for table in (SCORES, ROUNDS))
        if not scores:
            raise StudyError(f"{source.out} has no finished round: run the study first")
        found: dict[RoundKey, Cells] = {}
        baselines = []
        for dataset in study.datasets:
            rows = [row for row in scores if row["dataset"] == dataset.name.strip()]
            test = _read_test(source, dataset) if rows else []
            task = make_task(dataset.task, prompt=dataset.prompt, metric=self.metric)
            scored_by = _scored_by(dataset)
            splitting = self._describe(dataset, test, task)
            if rows:
                if self.metric == "g_score":
                    require_english(test, splitting)
                if _scored_by(dataset) != scored_by:
                    require_top_score(dataset.title, self.metric, test, splitting, task)
                metric = make_metric(
                    self.metric, self.device, self.classifier, splitting=splitting, task=task
                )
                found |= self._rescored(source, dataset, rows, metric, test)
                baselines += self._baselines(dataset, metric, test, task)
        texts = {
            SCORES.path(source): SCORES.as_csv([row | found[_key(row)] for row in scores]),
            ROUNDS.path(source): ROUNDS.as_csv([row | found[_key(row)] for row in rounds]),
            BASELINES.path(source): BASELINES.as_csv(baselines),
            source.study: study.as_json(),
        }
        for path in (SELECTIONS.path(source), BATCHES.path(source), source.samples):
            texts[path] = path.read_bytes().decode()
        with creating_folder(target.out) if is_new else nullcontext(target.out) as folder:
            publish(Layout(folder), {folder / path.relative_to(source.out): texts[path] for path in texts})

    def _describe(self, dataset: RecordedDataset, test: Sequence[Example], task: Task) -> str:
        """Make the dataset's entry say how it is scored now, and return how its words are split."""
        language, earlier = self.language or dataset.language, dataset.splitting or ENGLISH
        splitting = new_splitting(language, test, as_in_paper=dataset.name in CORPORA and earlier == ENGLISH)
        if any(splitter(splitting)(text) != splitter(earlier)(text) for e in test for text in e.references):
            log.warning(
                "%s: words are now split by %s, but strategies that compare outputs, such as MC Dropout, "
                "chose their examples by %s",
                *(dataset.title, splitting, earlier),
            )
        before = dataset.metric
        dataset.rescored_from = f"{before} as the study ran it" if before == self.metric else before
        if before != self.metric:
            dataset.metric_title = None
        dataset.metric, dataset.metric_code = self.metric, metric_source(self.metric)
        dataset.metric_parts = metric_parts(self.metric, Path.cwd())
        dataset.metric_input = MAIN_TEXT if needs_main_text(task) else INPUT_COLUMN
        dataset.language, dataset.splitting = language, splitting
        dataset.overrides = list(dict.fromkeys([*dataset.overrides, "metric"]))
        dataset.formality_classifier = {}
        if (self.metric, splitting) != ("rouge_l", ENGLISH):
            dataset.text.pop("references_beyond_rouge", None)
        return splitting

    def _rescored(
        self,
        source: Layout,
        dataset: RecordedDataset,
        rows: Sequence[Cells],
        metric: Metric,
        test: Sequence[Example],
    ) -> dict[RoundKey, Cells]:
        paths = {_key(row): _record(source, dataset.name, row) for row in rows}
        records = {paths[_key(row)]: row for row in rows}  # jobs share the zero-shot round
        scores = {
            path: metric.corpus(_outputs(path, row, test), test)
            for path, row in tqdm(records.items(), dataset.title, unit="round", leave=False, disable=None)
        }
        return {key: score_cells(self.metric, scores[path]) for key, path in paths.items()}

    def _baselines(
        self, dataset: RecordedDataset, metric: Metric, test: Sequence[Example], task: Task
    ) -> list[Cells]:
        try:
            score = copy_baseline(metric, test, task)
        except SettingsError as error:
            log.warning("%s has no copy baseline: %s", dataset.title, error)
            return []
        return [{"dataset": dataset.name, "baseline": "copy"} | score_cells(self.metric, score)]


def _scored_by(dataset: RecordedDataset) -> tuple[str, str | None, str | None]:
    return dataset.metric, dataset.metric_code, dataset.splitting


def _read_study(source: Layout) -> RecordedStudy:
    study = read_study(source)
    zero_shots = (source.zero_shot(dataset.name) for dataset in study.datasets)
    if not any(path.is_file() and read_outputs(path) for path in zero_shots):
        raise StudyError(
            f"{source.out} holds no test outputs. Exported and rescored folders keep none, nor does a merge "
            "of an export, so name the folder of the run itself."
        )
    verify_results(source)
    return study


def _check_target(target: Layout) -> bool:
    """Whether the folder is yet to be made. Only an earlier rescoring may be replaced."""
    is_new = not (target.out.exists() and any(target.out.iterdir()))
    if not (is_new or _is_rescored(target)):
        raise StudyError(f"{target.out} is not empty: give the rescored tables a folder of their own")
    return is_new


def _is_rescored(layout: Layout) -> bool:
    return layout.study.is_file() and any(dataset.rescored_from for dataset in read_study(layout).datasets)


def _read_test(source: Layout, dataset: RecordedDataset) -> list[Example]:
    path = source.data(dataset.name) / TEST
    if not (path.is_file() and dataset.record and sha256_of(path) == dataset.record.sha256[TEST]):
        raise StudyError(
            f"the study's references are no longer in {path}: `al4nlg data` makes that file again"
        )
    return read_examples(path)


def _key(row: Cells) -> RoundKey:
    return row["dataset"], row["strategy"], row["repetition"], row["round"]


def _record(source: Layout, dataset: str, row: Cells) -> Path:
    job = Job(dataset, row["strategy"], row["repetition"])
    return source.round(job, row["round"]) if row["round"] else source.zero_shot_of(job)


def _outputs(path: Path, row: Cells, test: Sequence[Example]) -> list[str]:
    record = read_record(path, RoundRecord)
    if record is None and path.with_name(ROWS).exists():
        raise StudyError(
            f"{path.parent} was merged without its records: delete it, and run the study to compute it again"
        )
    if record is None or round(record.score, 6) != row["score"]:
        raise StudyError(
            f"{path} is missing, damaged or newer than the tables: run the study again, and then rescore it"
        )
    outputs = read_outputs(path)
    if outputs.keys() != {example.id for example in test}:
        raise StudyError(f"{path} lacks its test outputs: delete it, and run the study to compute it again")
    return [outputs[example.id] for example in test]
