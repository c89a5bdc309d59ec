"""What the engines run on: real captions and MLQA, or random words and weights, which need no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors  # type: ignore[import-untyped, unused-ignore]

from data_prep.tasks import Prompt
from repro.models.checkpoints import Checkpoint
from repro.models.devices import seeded
from repro.models.pretrained import quiet_transformers

if TYPE_CHECKING:
    from data_prep.prepared import PreparedDataset
    from data_prep.spec import DatasetSpec

CORPUS = {"short": "mscoco", "long": "mlqa"}
SMALL_FILES = {
    "mscoco": "mscoco/annotations/captions_val2017.json",
    "mlqa": "mlqa/MLQA_V1/dev/dev-context-en-question-en.json",
}
MEDIANS_AND_SPREADS = {"short": (28, 0.1), "long": (190, 0.6), "target": (13, 0.2)}  # log-normal, in tokens
SPECIAL = ("<pad>", "</s>", "<unk>")
LONGEST_OUTPUT = 40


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


def random_t5(folder: Path, shape: dict[str, int], words: list[str]) -> Checkpoint:
    """Save a model with FLAN-T5's structure and random weights, whose vocabulary is `words` and `SPECIAL`."""
    config = flan_config(shape, len(SPECIAL) + len(words))
    with seeded(0, "cpu"), quiet_transformers(), torch.no_grad():
        model = transformers.T5ForConditionalGeneration(config)
        model.encoder.embed_tokens.weight = model.decoder.embed_tokens.weight = model.shared.weight
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / config.d_model**0.5)
        _count_down(model)
        config.save_pretrained(folder)
        _tokenizer(words).save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return Checkpoint("random weights", "seed 0", folder)


def flan_config(shape: dict[str, int], vocabulary: int) -> Any:
    config = transformers.T5Config(
        vocab_size=vocabulary,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        decoder_start_token_id=0,
        architectures=["T5ForConditionalGeneration"],
        **shape,
    )
    config.tie_word_embeddings = False  # Transformers 5 overrides the argument
    return config


def _count_down(model: Any) -> None:
    """Random weights would never stop. So each word carries the length of the output that is left.

    A word's embedding gets its number's code, and the head prefers the words whose number is one less.
    EOS has 0. The first word is left to chance, so lengths follow the numbers: log-normal, with median 13.
    """
    embeddings, head = model.shared.weight, model.lm_head.weight
    drawn = np.random.default_rng(0).lognormal(np.log(13), 0.3, len(head)).round().clip(1, LONGEST_OUTPUT)
    left = torch.from_numpy(drawn).long()
    left[-LONGEST_OUTPUT:], left[: len(SPECIAL)] = torch.arange(1, LONGEST_OUTPUT + 1), 0
    codes = torch.randn(LONGEST_OUTPUT + 2, head.shape[1]).sign()
    embeddings += 8 * codes[left]
    head += 10 * codes[left + 1] / head.shape[1]
    embeddings[: len(SPECIAL)], head[[0, 2]] = 0, 0


def _tokenizer(words: list[str]) -> Any:
    vocabulary = {word: index for index, word in enumerate([*SPECIAL, *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )
