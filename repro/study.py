"""A study: its settings and datasets, checked together, and reading them from a file."""

from collections.abc import Iterable
from dataclasses import fields
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli
from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from data_prep.corpora import CORPORA
from data_prep.files import home_expanded
from data_prep.spec import DatasetSpec
from data_prep.tasks import Task
from repro.errors import SettingsError
from repro.models.engines import ENGINES
from repro.models.learner import EngineName, EngineSettings, Precision, Training
from repro.settings import StudySettings
from repro.strategies import BUILT_IN
from repro.strategies.state import StrategySettings
from repro.strategies.variants import StrategyEntry, Variant, read_entry

DERIVED_KEYS = ("folder", "variants")  # fields of a Study that a file cannot set
TRAINING_KEYS = tuple(key.name for key in fields(Training))
PAPER_DATASETS = (
    "mscoco",
    "parabank1",
    "parabank2",
    "debatesum",
    "tldr",
    "newsqa",
    "mlqa",
    "gyafc_em",
    "gyafc_fr",
)
PAPER_TASKS = {name: CORPORA[name].task.name for name in PAPER_DATASETS}


class Study(StudySettings):
    model_config = ConfigDict(frozen=True, extra="forbid")

    folder: Path = Field(default_factory=Path.cwd, exclude=True)  # what the file's paths are relative to
    datasets: tuple[DatasetSpec, ...] = Field(
        default_factory=lambda: tuple(DatasetSpec(name=name) for name in PAPER_DATASETS), min_length=1
    )

    @property
    def strategy_settings(self) -> StrategySettings:
        return StrategySettings(self.idds_weight, self.mc_passes, self.mc_candidates)

    def engine_settings(
        self, device: str, precision: Precision, task: Task, *, verbatim: bool = False
    ) -> EngineSettings:
        return EngineSettings(
            device,
            precision,
            self.max_input_tokens,
            task.max_new_tokens,
            self.batch_tokens,
            Training(**self.model_dump(include=set(TRAINING_KEYS))),
            clean_up_spaces=task.clean_up_spaces,
            verbatim=verbatim,
            template=task.template,
        )

    def dataset(self, name: str) -> DatasetSpec:
        return next(spec for spec in self.datasets if spec.name == name)

    def including(self, entries: Iterable[StrategyEntry]) -> "Study":
        """The study with these strategies too. One that has a label of the study takes its place."""
        added = {read_entry(entry)[0]: entry for entry in entries}
        keys = {key: getattr(self, key) for key in self.model_fields_set}
        keys["variants"] = {label: v for label, v in self.variants.items() if label not in added}
        keys["strategies"] = list(({label: label for label in self.strategies} | added).values())
        return make_study(keys, self.folder, origin=self.name)

    def locate(self, model: str) -> str:
        """A model folder is relative to the study file; any other name belongs to the Hub."""
        path = self.folder / home_expanded(model)
        return str(path) if path.is_dir() else model

    def analysis_size(self, examples: int) -> int:
        """The analyzed batch, on a dataset of this many examples. A default that does not fit shrinks."""
        unlabeled = self._unlabeled_after_warm_start(examples)
        if "analysis_batch" in self.model_fields_set or self.analysis_batch <= unlabeled:
            return self.analysis_batch
        return max(1, unlabeled // 4)  # in the whole pool, all strategies would pick the same batch

    def pool_shortage(self, pool_size: int) -> str | None:
        """Why a pool of this size is too small, if it is."""
        if sum(self.schedule) > pool_size:
            return f"the schedule's {sum(self.schedule)} labels would exhaust a pool of {pool_size}"
        size, unlabeled = self.analysis_size(pool_size), self._unlabeled_after_warm_start(pool_size)
        if size > unlabeled or (size and unlabeled < 2):
            after = " after the warm start" if self.warm_start else ""
            return f"analysis_batch = {size} exhausts a pool of {unlabeled}{after} (0 turns it off)"
        return None

    def _unlabeled_after_warm_start(self, examples: int) -> int:
        return min(examples, self.pool_size) - sum(self.schedule[: self.warm_start])

    @field_validator("engine")
    @classmethod
    def _refuse_unknown_engine(cls, engine: EngineName | None) -> EngineName | None:
        if engine is not None and engine not in ENGINES:
            raise ValueError(f"unknown engine {engine!r}: use {' or '.join(ENGINES)}")
        return engine

    @field_validator("precision", mode="before")
    @classmethod
    def _refuse_fp16(cls, precision: object) -> object:
        if precision in ("fp16", "float16"):
            raise ValueError("fp16 is refused, because T5 overflows in it: use bf16 or fp32")
        return precision

    @model_validator(mode="before")
    @classmethod
    def _label_strategies(cls, keys: Any) -> Any:
        if not (isinstance(keys, dict) and isinstance(keys.get("strategies"), list | tuple)):
            return keys
        try:
            entries = [read_entry(entry) for entry in keys["strategies"]]
        except SettingsError as error:
            raise ValueError(f"strategies: {error}") from None
        variants = {label: variant for label, variant in entries if variant != Variant(name=label)}
        labels = [label for label, _ in entries]
        return keys | {"strategies": labels, "variants": keys.get("variants", {}) | variants}

    @model_validator(mode="after")
    def _check_strategies(self) -> "Study":
        for label in self.strategies:
            variant = self.variant(label)
            if variant.name not in BUILT_IN and ":" not in variant.name and not variant.function:
                raise ValueError(
                    f"strategies: unknown strategy {variant.name!r}{suggestion(variant.name, BUILT_IN)}. "
                    f"There are {', '.join(BUILT_IN)}, and your own as file.py:function"
                )
            if label.casefold() in BUILT_IN and label != variant.name:
                raise ValueError(
                    f"strategies: {label!r} is the name of a built-in strategy, so give {variant.name} "
                    "a table with its `name` and another `label`"
                )
        return self

    @model_validator(mode="after")
    def _check_together(self) -> "Study":
        # Letter case is ignored, because the names become folders.
        for key, names in (
            ("strategies", self.strategies),
            ("datasets", [spec.name for spec in self.datasets]),
        ):
            folded = [name.casefold() for name in names]
            if repeated := next((name for name in names if folded.count(name.casefold()) > 1), None):
                raise ValueError(f"{key}: {repeated!r} is listed twice")
        for spec in self.datasets:
            if spec.title != spec.name and sum(other.title == spec.title for other in self.datasets) > 1:
                raise ValueError(f"datasets: two have the title {spec.title!r}, so give one another `title`")
        if self.warm_start >= len(self.schedule):
            raise ValueError(
                f"warm_start: {self.warm_start} leaves none of the schedule's {len(self.schedule)} rounds "
                "to the strategies"
            )
        if shortage := self.pool_shortage(self.pool_size):
            raise ValueError(f"pool_size: {shortage}")
        largest = max(*self.schedule, self.analysis_size(self.pool_size))
        own = [variant.parameters for variant in self.variants.values() if variant.name in BUILT_IN]
        for candidates in (self.mc_candidates, *(parameters.get("mc_candidates") for parameters in own)):
            if isinstance(candidates, int) and candidates < largest:
                raise ValueError(f"mc_candidates: {candidates} is less than the largest batch, {largest}")
        return self


def load_study(source: str | Path, **changes: Any) -> Study:
    """Read a TOML file, or a preset by its name. `changes` replace its keys."""
    presets = {path.stem: path for path in sorted(Path(str(files("repro") / "studies")).glob("*.toml"))}
    path = presets.get(str(source), home_expanded(source))
    if not path.is_file():
        raise SettingsError(f"{source} is neither a study file nor a preset ({', '.join(presets)})")
    keys = read_toml(path)
    if derived := next((key for key in DERIVED_KEYS if key in keys), None):
        raise SettingsError(f"{path}: unknown key {derived!r}")
    return make_study({"name": path.stem, **keys, **changes}, path.resolve().parent, origin=str(path))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}") from error


def make_study(keys: dict[str, Any], folder: Path, origin: str) -> Study:
    try:
        return Study.model_validate({**keys, "folder": folder}, context={"folder": folder})
    except ValidationError as error:
        # A list whose only entry is invalid is also reported as too short, which would mislead.
        faults = [fault for fault in error.errors() if fault["type"] != "too_short" or not fault["input"]]
        raise SettingsError(f"{origin}: " + "; ".join(dict.fromkeys(map(_explain, faults)))) from error


def suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean {near!r}?)" for near in get_close_matches(name.lower(), list(known), n=1))


def _explain(fault: ErrorDetails) -> str:
    location = [part for part in fault["loc"] if part != "str" and "[" not in str(part)]  # no type names
    *parents, key = location or [""]
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if fault["type"] == "extra_forbidden":
        if parents and key in Study.model_fields:
            return f"{key!r} is a key of the study, so it must stand above the first [[datasets]]"
        model = DatasetSpec if parents else Study
        return f"unknown key {place!r}{suggestion(str(key), model.model_fields.keys() - DERIVED_KEYS)}"
    message = fault["msg"].removeprefix("Value error, ").replace("tuple", "list").replace("Tuple", "List")
    if fault["type"] == "model_type":
        message = "Input should be a table of keys, such as the one under a [[datasets]] line"
    if fault["type"] not in ("value_error", "missing"):
        message += f", not {fault['input']!r}"
    return f"{place}: {message}" if place else message
