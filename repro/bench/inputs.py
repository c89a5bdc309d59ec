"""Short and long inputs: real captions and MLQA, or random words of the same lengths."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from data_prep.tasks import Prompt

if TYPE_CHECKING:
    from data_prep.prepared import PreparedDataset
    from data_prep.spec import DatasetSpec

CORPUS = {"short": "mscoco", "long": "mlqa"}
SMALL_FILES = {
    "mscoco": "mscoco/annotations/captions_val2017.json",
    "mlqa": "mlqa/MLQA_V1/dev/dev-context-en-question-en.json",
}
MEDIANS_AND_SPREADS = {"short": (28, 0.1), "long": (190, 0.6), "target": (13, 0.2)}  # log-normal, in tokens


@dataclass(frozen=True)
class Inputs:
    prompts: list[Prompt]
    targets: list[str]


def real_inputs(length: str, count: int, raw: Path | None, scratch: Path) -> Inputs:
    """A seeded sample, with repeats only if the corpus is smaller."""
    spec = dataset_spec(CORPUS[length], raw)
    train = prepared(spec, raw, scratch / spec.name, test_size=1).train
    examples = [train[index] for index in np.resize(np.random.default_rng(0).permutation(len(train)), count)]
    return Inputs(
        [spec.resolved_task.prompt(one) for one in examples], [one.references[0] for one in examples]
    )


def random_inputs(length: str, count: int, words: list[str]) -> Inputs:
    rng = np.random.default_rng(0)

    def texts(median: int, spread: float) -> list[str]:
        sizes = rng.lognormal(np.log(median), spread, count).clip(1, 511).round().astype(int)
        return [" ".join(words[index] for index in rng.integers(len(words), size=size)) for size in sizes]

    prompts = [Prompt("", text, "") for text in texts(*MEDIANS_AND_SPREADS[length])]
    return Inputs(prompts, texts(*MEDIANS_AND_SPREADS["target"]))


def dataset_spec(name: str, raw: Path | None) -> "DatasetSpec":
    """One small file of a corpus will do. Captions skip the BERTScore filter, which would take hours."""
    from data_prep.spec import DatasetSpec

    files = (raw / SMALL_FILES[name],) if raw and (raw / SMALL_FILES[name]).is_file() else ()
    return DatasetSpec(name=name, files=files, filter=name != "mscoco")


def prepared(spec: "DatasetSpec", raw: Path | None, folder: Path, test_size: int) -> "PreparedDataset":
    from data_prep.prepare import prepare
    from data_prep.prepared import load_prepared

    prepare(spec, folder, test_size=test_size, raw=raw, score_clusters=_no_filter)
    return load_prepared(folder)


def _no_filter(*_: object) -> NoReturn:
    raise AssertionError("the benchmark's datasets are not filtered")
