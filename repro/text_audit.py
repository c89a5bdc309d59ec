"""Text that the model or the metric cannot read in full: a little is reported, and much is refused."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from data_prep.examples import Example
from data_prep.tasks import Prompt, Task
from repro.errors import ModelError
from repro.metrics.words import ENGLISH, sample_of
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineSettings

log = logging.getLogger(__name__)

MAX_LOST_LETTERS = 0.05  # at five letters to a word, about every fourth word is then damaged
FEW_LETTERS = 10  # so that a name such as Łódź in the first few labels does not stop the work


def refuse_unreadable(title: str, examples: Sequence[Example], task: Task, checkpoint: Checkpoint) -> None:
    """Raise an error if the tokenizer turns too many of the inputs' or the targets' letters into <unk>."""
    inputs = sample_of(task.prompt(example).body for example in examples)
    targets = sample_of(example.references[0] for example in examples if example.references)
    if all(text.isascii() for text in (*inputs, *targets)):
        return
    from repro.models.tokens import Codec

    codec = Codec(checkpoint, EngineSettings(max_input_tokens=1))

    def input_has_unknown(text: str) -> bool:
        return codec.shortened_prompts([Prompt("", text, "")]).with_unknown_tokens > 0

    def target_has_unknown(text: str) -> bool:
        return codec.shortened_targets([text]).with_unknown_tokens > 0

    for side, texts, has_unknown in (
        ("inputs", inputs, input_has_unknown),
        ("targets", targets, target_has_unknown),
    ):
        letters = _letters(texts)
        lost = _lost_letters(letters, texts, has_unknown)
        if lost.total() > max(FEW_LETTERS, MAX_LOST_LETTERS * letters.total()):
            share, commonest = lost.total() / letters.total(), [letter for letter, _ in lost.most_common(3)]
            raise ModelError(
                f"{title}: the model {checkpoint.name} reads {share:.0%} of the letters in the {side} as "
                f"<unk>, such as {', '.join(commonest)}, so it cannot learn this text. Choose a multilingual "
                "model, such as bigscience/mt0-small or google/byt5-small."
            )


def _lost_letters(
    letters: Iterable[str], texts: Sequence[str], has_unknown: Callable[[str], bool]
) -> Counter[str]:
    """Letters are counted rather than tokens, because a whole Chinese sentence becomes a single <unk>."""
    lost = {letter for letter in letters if not letter.isascii() and has_unknown(letter)}
    # A vocabulary can hold a word and lack its single letters.
    damaged = [text for text in texts if not lost.isdisjoint(_composed(text)) and has_unknown(text)]
    return Counter({letter: count for letter, count in _letters(damaged).items() if letter in lost})


def _letters(texts: Sequence[str]) -> Counter[str]:
    return Counter(filter(str.isalpha, _composed(" ".join(texts))))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def audit_text(
    examples: Sequence[Example], task: Task, checkpoint: Checkpoint, limit: int, splitting: str = ENGLISH
) -> dict[str, int]:
    """Count the texts that are shortened, that hold an unknown token, or that ROUGE reads only in part."""
    from repro.models.tokens import Codec

    codec = Codec(checkpoint, EngineSettings(max_input_tokens=limit))
    codec.encode_prompts([task.prompt(example) for example in examples[:1]])  # fails if the limit is too low
    counts: Counter[str] = Counter(examples=len(examples))
    for start in range(0, len(examples), 1000):  # whole documents make long lists of ids
        chunk = examples[start : start + 1000]
        prompts = codec.shortened_prompts([task.prompt(example) for example in chunk])
        targets = codec.shortened_targets([example.references[0] for example in chunk if example.references])
        counts.update(
            prompts_shortened=prompts.shortened,
            targets_shortened=targets.shortened,
            prompts_with_unknown_tokens=prompts.with_unknown_tokens,
            targets_with_unknown_tokens=targets.with_unknown_tokens,
        )
    if task.metric == "rouge_l" and splitting == ENGLISH:
        references = ("".join(example.references) for example in examples)
        counts["references_beyond_rouge"] = sum(
            any(c.isalnum() and not c.isascii() for c in r) for r in references
        )
    return dict(counts)


def report_audit(title: str, counts: dict[str, int], limit: int) -> None:
    shortened, unknown = f"shortened to {limit} tokens", "with characters that the model reads as <unk>"
    kinds = {
        "prompts_shortened": ("prompt", shortened),
        "targets_shortened": ("target", shortened),
        "prompts_with_unknown_tokens": ("prompt", unknown),
        "targets_with_unknown_tokens": ("target", unknown),
        "references_beyond_rouge": ("reference", "with letters that ROUGE ignores (it keeps a-z and 0-9)"),
    }
    found = [
        f"{count:,} {noun}{'' if count == 1 else 's'} {loss}"
        for key, (noun, loss) in kinds.items()
        if (count := counts.get(key))
    ]
    if found:
        log.warning("%s, of %s examples: %s", title, f"{counts['examples']:,}", "; ".join(found))
