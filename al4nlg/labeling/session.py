"""Real labeling in one object, which keeps the model loaded. The commands are thin calls of it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from al4nlg.labeling.batch_files import check_sheet, write_batch
from al4nlg.labeling.commands import python_call, shell_command
from al4nlg.labeling.defaults import SMALL
from al4nlg.labeling.evaluation import Evaluator, KeptOutputs, default_metric
from al4nlg.labeling.evaluation_folder import EvaluationFolder
from al4nlg.labeling.files import Rows, check_writable, paths_in, texts_of
from al4nlg.labeling.findings import Evaluation
from al4nlg.labeling.ledger import Ledger
from al4nlg.labeling.model import SessionModel
from al4nlg.labeling.picking import BatchRow, Drafter, Picker
from al4nlg.labeling.prediction import Prediction
from al4nlg.labeling.project import arguments_of, files_of, is_project, next_sheet, recording
from al4nlg.labeling.saved import (
    RECIPE,
    check_model_folder,
    is_saved,
    read_recipe,
    recipe_of,
    refuse_trained_on,
    save_model,
)
from al4nlg.labeling.state import LabelingState
from al4nlg.labeling.systems import GivenOutputs, Outputs
from al4nlg.labeling.verdict import Step, Supply
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.files import home_expanded
from data_prep.tables.columns import Columns
from data_prep.tasks import TABLE_VERSION, make_task
from repro.errors import SettingsError
from repro.strategies.variants import StrategyEntry
from repro.study import Study, make_study

log = logging.getLogger(__name__)

POINTS = 4

Files = str | Path | Sequence[str | Path]


class Session:
    """Ask for a batch, hand back its labels, and evaluate, use or save the model. See docs/labeling.md.

    `pool` holds the rows to choose from, and `settings` are keys of a study file, such as `learning_rate`.
    """

    def __init__(
        self,
        pool: Rows | None = None,
        *,
        task: str | None = None,
        prompt: str | None = None,
        model: str | Path | None = None,
        labeled: Rows = (),
        columns: Columns | None = None,
        metric: str | None = None,
        max_new_tokens: int | None = None,
        language: str | None = None,
        clean_up_spaces: bool = True,
        table_version: int = TABLE_VERSION,
        device: str | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        model = model or (SMALL if settings.get("revision") else None)  # a revision fits only one model
        self._settings = settings | ({"model": str(model)} if model else {})
        study = self._study_of("random", 1)
        if study.num_beams > 1:
            raise SettingsError("num_beams is for studies only: labeling decodes greedily")
        if max_new_tokens is not None:
            _check_count("max_new_tokens", max_new_tokens, 1)
        try:
            self.task = make_task(
                task, prompt=prompt or None, max_new_tokens=max_new_tokens, language=language,
                clean_up_spaces=clean_up_spaces, table_version=table_version,
            )  # fmt: skip
        except DataError as error:
            if prompt:
                raise
            raise SettingsError(str(error)) from None
        self._ledger = Ledger(pool, self.task, columns or {})
        self._model = SessionModel(
            study, self.task, lambda: self.labeled, device, keep_limit=bool(max_new_tokens), progress=progress
        )
        self._picker, self._progress = Picker(self._model, self._ledger.overlap), progress
        self._metric, self._device = metric, device
        self._kept_outputs: KeptOutputs = {}
        self.project: Path | None = None  # the folder, once the session has read or begun one
        self._is_opened = False
        given = {
            "task": task, "prompt": prompt, "columns": columns or {}, "model": model and str(model),
            "metric": metric, "language": language, "max_new_tokens": max_new_tokens,
            "clean_up_spaces": None if clean_up_spaces else False, "table_version": table_version, **settings,
            "device": None if model else device,  # where it chooses the model, the next command repeats it
        }  # fmt: skip
        self._given = {key: value for key, value in given.items() if value is not None}  # for the project
        self.label(labeled)

    @classmethod
    def open(cls, folder: str | Path, *, leave_out: Sequence[str | Path] = (), **changes: Any) -> "Session":
        """The session of a project, apart from the files in `leave_out`. `labeled` adds further files."""
        arguments, labeled = arguments_of(home_expanded(folder), changes)
        further, session = _listed(arguments.pop("labeled", ())), cls(**arguments)
        session._is_opened = True
        session.label([*labeled, *further], leave_out=leave_out)
        return session

    @classmethod
    def load(cls, folder: str | Path, **changes: Any) -> "Session":
        """A session whose base model is a saved one, with its prompt, columns and limits."""
        recipe = read_recipe(home_expanded(folder))
        if recipe is None and not {"task", "prompt"} & changes.keys():
            problem = f"has no {RECIPE}" if home_expanded(folder).is_dir() else "is not a folder"
            raise SettingsError(
                f"{folder} {problem}. For a model that `train` did not save, pass --task or --prompt"
            )
        saved = recipe.model_dump(exclude={"format", "trained", "trained_on"}) if recipe else {}
        if saved.get("metric") == "g_score":  # earlier releases stored it for formality, and scored with chrF
            del saved["metric"]
        if {"task", "prompt"} & changes.keys():  # the saved columns belong to the saved prompt
            saved = {key: saved[key] for key in saved.keys() - {"task", "prompt", "table_version", "columns"}}
        columns = {**saved.get("columns", {}), **(changes.get("columns") or {})}
        settings: dict[str, Any] = saved | changes | {"columns": columns}
        session = cls(model=folder, **settings)
        session._model.keep_limit = bool(changes.get("max_new_tokens"))  # a saved limit grows with new labels
        return session

    @property
    def labeled(self) -> list[Example]:
        """The rows that are trained on."""
        return self._ledger.state.labeled

    @property
    def held_out(self) -> list[Example]:
        return self._ledger.state.held_out

    @property
    def unlabeled(self) -> list[Example]:
        return self._ledger.state.unlabeled

    @property
    def summary(self) -> str:
        return self._ledger.state.summary

    def select(
        self,
        n: int,
        strategy: StrategyEntry = "random",
        *,
        holdout: int = 0,
        drafts: bool = False,
        drafts_from: Outputs | None = None,
        output: str | Path | None = None,
        save_model: str | Path | None = None,
    ) -> list[BatchRow]:
        """Draw `holdout` test rows uniformly, and let the strategy pick n more rows, best first.

        `output` is a sheet to write them to, a .json file of tasks for Label Studio, or a project's folder.
        With `save_model`, the model is saved too, and fewer than n rows may be left: a last round's model is
        still wanted.
        """
        _check_count("holdout", holdout, 0)
        _check_count("n", n, 0 if holdout or save_model else 1)
        study, ledger = self._study_of(strategy, max(n, 1)), self._ledger
        drafter = self._drafter(drafts, drafts_from)
        if ledger.pool.sheet is None:
            raise SettingsError(
                "there is no pool to select from: pass one first, or with --pool for a project"
            )
        if save_model:
            self._check_save(save_model)
        with self._handing_out(home_expanded(output) if output else None) as (state, sheets):
            batch = self._picker.batch(state, study, n, holdout, drafter, or_fewer=bool(save_model))
            for sheet in sheets if batch else ():
                write_batch(sheet, ledger, batch)
        for row in batch:
            self._ledger.offer(row.id, row.selected_by, row.draft)
        if save_model:
            self.save(save_model)
            log.info("The fine-tuned model is in %s.", save_model)
        return batch

    def label(self, labels: Rows | Mapping[Any, Any], *, leave_out: Sequence[str | Path] = ()) -> None:
        """Take labels: a dict from id to text, a DataFrame or dicts with a `target`, or files and folders.

        Files of a folder that are in `leave_out` are not read.
        """
        self._ledger.add(labels, [home_expanded(path) for path in leave_out])
        self.project = self.project or next(filter(is_project, self._ledger.label_paths), None)

    def keep_apart(self, test: Rows) -> None:
        """From now on, no row that overlaps these labeled test rows is offered or trained on."""
        self._ledger.keep_apart(test)

    def write_labels(self, path: str | Path) -> None:
        """Write all labels and marks to a .jsonl file, which a later session takes as `labeled`."""
        self._ledger.write(home_expanded(path))

    def evaluate(
        self,
        test: Rows | None = None,
        *,
        out: str | Path | None = None,
        points: int = POINTS,
        metric: str | Sequence[str] = (),
        outputs: Files | Mapping[str, Outputs] = (),
    ) -> Evaluation:
        """Score the untouched model, and then models trained on 1/8, 1/4, 1/2 and all of the labels.

        The test rows are those of `test`, or else the held-out ones. `out` gets the curve, the outputs and a
        page. `outputs` are those of other systems: tables or saved models, alone or in a dict by their names.
        """
        _check_count("points", points, 2)
        if not isinstance(outputs, Mapping):
            outputs = {str(path): path for path in _listed(outputs)}
        state, rows = self._ledger.split(test)
        if not (outputs or is_saved(self._model)):
            _check_labels(state.labeled, "evaluate")
        refuse_trained_on(self._model, rows)
        files = [path for given in outputs.values() for path in paths_in(given) or ()]
        folder = EvaluationFolder(home_expanded(out), [*self._ledger.files, *files]) if out else None
        metrics = [metric] if isinstance(metric, str) else [*metric]
        evaluator = Evaluator(self._model, rows, metrics or [self._metric_for(rows)])
        for name, given in outputs.items():
            evaluator.compare_with(name, self._outputs_of(name, given, rows))
        kept = self._kept_outputs | (folder.kept_outputs if folder else {})
        self._kept_outputs = evaluator.measure(state.labeled, points, kept)
        if folder:
            folder.keep(self._kept_outputs)
        evaluation = evaluator.evaluation(self._supply(state, is_held_out=test is None))
        if evaluation.step:
            scoring = {"out": out, "points": None if points == POINTS else points, "metric": metrics}
            evaluation = replace(evaluation, step=self._with_command(evaluation.step, test, scoring))
        if folder:
            folder.write(evaluation)
        return evaluation

    def predict(self, rows: Rows) -> list[str]:
        """The output for each row, from the model that is fine-tuned on all labels so far."""
        return self._prediction().texts(rows)

    def predict_file(self, file: Files, output: str | Path) -> int:
        """Write the file's rows with the columns `output` and `output_note`, and return their number."""
        files = [home_expanded(path) for path in _listed(file)]
        check_writable(home_expanded(output), [*files, *self._ledger.files])
        return self._prediction().write(files, home_expanded(output), progress=self._progress)

    def save(self, folder: str | Path) -> None:
        """Save the model, fine-tuned on all labels so far, with its prompt, columns and limits."""
        self._check_save(folder)
        self._model.audit("The labeled rows", self.labeled)
        self._model.train(self.labeled)
        learner, metric = self._model.fitted(), self._metric_for(self.labeled)
        recipe = recipe_of(self._model, self._ledger.names, self.labeled, metric)
        save_model(learner, recipe, home_expanded(folder))

    @contextmanager
    def _handing_out(self, output: Path | None) -> Iterator[tuple[LabelingState, list[Path]]]:
        """What may be offered, and the sheets to write. Afterwards, the project knows of them."""
        if output is None:
            yield self._ledger.state, []
            return
        sheets = [next_sheet(output) if is_project(output) else output]
        folder = self.project or sheets[0].parent
        if folder.resolve() != sheets[0].parent.resolve():  # without a copy, its rows would be offered again
            sheets = [next_sheet(folder).with_suffix(output.suffix), output]
        for sheet in reversed(sheets):
            check_sheet(sheet, self._ledger)
        state = self._ledger.state_beside(sheets[0], files_of(sheets[0].parent, "labeled"))
        with recording(sheets[0], self._ledger, self._given):
            yield state, sheets
        self.project = folder if is_project(folder) else None

    def _supply(self, state: LabelingState, *, is_held_out: bool) -> Supply:
        waiting = sum(not example.references for example in state.held_out)
        if self._ledger.pool.sheet is None:
            return Supply(is_held_out, waiting)
        testable = state.testable(state.unlabeled, self._ledger.overlap) if is_held_out else ()
        return Supply(is_held_out, waiting, len(state.unlabeled), len(testable))

    def _with_command(self, step: Step, test: Rows | None, scoring: Mapping[str, object]) -> Step:
        tests = None if test is None else paths_in(test)
        if not self._ledger.is_in_files or (test is not None and not tests):
            return step._replace(command=python_call(step, has_test=test is not None))
        project = self.project if self._is_opened else None
        return step._replace(command=shell_command(step, project, self._ledger, self._given, tests, scoring))

    def _metric_for(self, labeled: Sequence[Example]) -> str:
        return self._metric or default_metric(self.task, labeled)

    def _drafter(self, drafts: bool, given: Outputs | None) -> Drafter | None:
        if given is None:
            return self._model.outputs if drafts else None
        if drafts:
            raise SettingsError("a row gets one draft: choose between --drafts and --drafts-from")
        return GivenOutputs(given, "the drafts", self.task, self._ledger.names).drafts

    def _outputs_of(self, name: str, given: Outputs, test: Sequence[Example]) -> list[str]:
        if not (isinstance(given, str | PathLike) and home_expanded(given).is_dir()):
            return GivenOutputs(given, name, self.task, self._ledger.names).of_all(test)
        saved = Session.load(Path(given), device=self._device, progress=self._progress)
        refuse_trained_on(saved._model, test)
        return saved.predict([texts_of(example, self.task) for example in test])

    def _check_save(self, folder: str | Path) -> None:
        """Refuse before any time is spent on the model."""
        _check_labels(self.labeled, "save")
        check_model_folder(home_expanded(folder))

    def _study_of(self, strategy: StrategyEntry, n: int) -> Study:
        """Settings are checked as those of a study of one round."""
        keys = {
            "name": "labeling",
            "strategies": [strategy],
            "schedule": [n],
            "pool_size": n,
            "analysis_batch": 0,
        }
        return make_study(self._settings | keys, Path.cwd(), origin="settings")

    def _prediction(self) -> Prediction:
        self._model.train(self.labeled)
        return Prediction(self._model, self._ledger.names)


class Selected(NamedTuple):
    id: str
    input: str
    selection_score: float | None


def select(
    file: Rows,
    *,
    n: int,
    strategy: StrategyEntry = "random",
    labeled: Files = (),
    holdout: int = 0,
    drafts: bool = False,
    output: str | Path | None = None,
    save_model: str | Path | None = None,
    **settings: Any,
) -> list[Selected]:
    """Return the n rows of `file` to label next, best first, and write them as a sheet to `output`.

    `labeled` are the sheets filled in so far, and `settings` are arguments of `Session`, such as `task`.
    Held-out rows and drafts are only in the sheet. `Session.select` returns them too.
    """
    session = Session(file, **settings)
    session.label(labeled, leave_out=[output] if output else [])
    log.info("%s", session.summary)
    batch = session.select(n, strategy, holdout=holdout, drafts=drafts, output=output, save_model=save_model)
    return [Selected(row.id, row.input, row.selection_score) for row in batch[holdout:]]


def _listed(files: Files) -> Sequence[str | Path]:
    return [files] if isinstance(files, str | Path) else files


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise SettingsError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _check_labels(labeled: Sequence[Example], verb: str) -> None:
    if not labeled:
        raise SettingsError(
            f"there is no model to {verb}, because no row has a label yet, apart from any test rows"
        )
