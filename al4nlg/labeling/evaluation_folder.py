"""The files of an evaluation. A hidden one keeps all outputs, and the hashes that show the others as ours."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from al4nlg.labeling.evaluation import KeptOutputs
from al4nlg.labeling.files import check_writable, is_replaceable
from al4nlg.labeling.findings import Evaluation, ScoredOutput
from al4nlg.labeling.folders import PAGE
from data_prep.atomic import replacing, write_text
from data_prep.csv_writing import csv_text, write_delimited
from data_prep.errors import DataError
from data_prep.hashing import sha256_of

_TABLE, _PLOT, _OUTPUTS, _KEPT = "curve.csv", "curve.png", "outputs.csv", ".evaluation.json"
_HEADER = ["labeled", "score", "low", "high", "copy", "metric"]


class _Kept(BaseModel):
    format: Literal[1] = 1
    hashes: list[str] = []
    outputs: KeptOutputs = {}


class EvaluationFolder:
    def __init__(self, folder: Path, inputs: Collection[Path]) -> None:
        """Refuse before any time is spent on the model. `inputs` are files that must not be replaced."""
        self._folder = folder
        for name in (_TABLE, _PLOT, _OUTPUTS, PAGE):
            check_writable(folder / name, inputs)
        try:
            self._kept = _Kept.model_validate_json((folder / _KEPT).read_bytes())
        except (FileNotFoundError, ValidationError):  # all of it can be computed again
            self._kept = _Kept()
        self._refuse_changed()

    @property
    def kept_outputs(self) -> KeptOutputs:
        return self._kept.outputs

    def keep(self, outputs: KeptOutputs) -> None:
        self._kept.outputs = outputs
        self._store()

    def write(self, evaluation: Evaluation) -> None:
        from al4nlg.labeling.page import curve_picture, page_of

        curves = (evaluation, *evaluation.others)
        points = [(*point, each.copy.score, each.metric) for each in curves for point in each.curve]
        picture = curve_picture(evaluation)
        contents = {
            _TABLE: csv_text(_HEADER, points).encode(),
            _PLOT: picture,
            PAGE: page_of(evaluation, picture).encode(errors="replace"),
        }
        rows = [(*row[:-1], row.score and round(row.score, 6)) for row in evaluation.outputs]
        self._refuse_changed()  # somebody may have typed in one while the models ran
        for name in (*contents, _OUTPUTS):
            with replacing(self._folder / name) as scratch:
                if name == _OUTPUTS:
                    write_delimited(scratch, [ScoredOutput._fields, *rows], ",")
                else:
                    scratch.write_bytes(contents[name])
                self._kept.hashes.append(sha256_of(scratch))
                self._store()  # first, so that an interruption leaves no file that looks foreign
        del self._kept.hashes[: -len(contents) - 1]
        self._store()

    def _store(self) -> None:
        write_text(self._folder / _KEPT, self._kept.model_dump_json())

    def _refuse_changed(self) -> None:
        for path in (self._folder / name for name in (_TABLE, _PLOT, _OUTPUTS, PAGE)):
            if not (is_replaceable(path) or sha256_of(path) in self._kept.hashes):
                raise DataError(
                    f"{path} will not be overwritten, because it is not known to be just as al4nlg wrote it. "
                    "Choose another folder, or move the file away"
                )
