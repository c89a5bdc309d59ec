"""Text that the model cannot read or write in full: a little is reported, and much is refused."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING

from data_prep.examples import Example
from data_prep.tasks import Prompt, Task
from repro.errors import ModelError
from repro.metrics.words import sample_of

if TYPE_CHECKING:
    from repro.models.tokens import Codec

log = logging.getLogger(__name__)

MAX_LOST_LETTERS = 0.05  # at five letters to a word, about every fourth word is then damaged
FEW_LETTERS = 10  # so that a name such as Łódź in the first few labels does not stop the work
MAX_LEFT_OUT = 0.05  # of the labels
_NAMED = 5


def refuse_unreadable(title: str, examples: Sequence[Example], task: Task, codec: "Codec") -> None:
    """Raise an error if the model does not know too many of the inputs' or the targets' letters."""
    inputs = sample_of(task.prompt(example).body for example in examples)
    targets = sample_of(example.references[0] for example in examples if example.references)
    # A few labels can teach a model some more accents, but not another script.
    foreign = {c for c in codec.alphabet.characters if c.isalpha() and "LATIN" not in unicodedata.name(c, "")}

    def input_has_unknown(text: str) -> bool:
        return not foreign.isdisjoint(text) or codec.prompt_losses([Prompt("", text, "")])[0].unknown

    def target_has_unknown(text: str) -> bool:
        return not foreign.isdisjoint(text) or codec.target_losses([text])[0].unknown

    for side, texts, has_unknown in (
        ("inputs", inputs, input_has_unknown),
        ("targets", targets, target_has_unknown),
    ):
        letters = _letters(texts)
        lost = _lost_letters(letters, texts, has_unknown)
        if lost.total() > max(FEW_LETTERS, MAX_LOST_LETTERS * letters.total()):
            share, commonest = lost.total() / letters.total(), [letter for letter, _ in lost.most_common(3)]
            raise ModelError(
                f"{title}: the model {codec.checkpoint.name} reads {share:.0%} of the letters in the {side} "
                f"as <unk>, such as {', '.join(commonest)}, so it cannot learn this text. Choose a "
                "multilingual model, such as bigscience/mt0-small or google/byt5-small."
            )


def refuse_unwritable(title: str, examples: Sequence[Example], codec: "Codec") -> None:
    """Name the labels that training will leave out, or raise an error if they are not rare."""
    labeled = [example for example in examples if example.references]
    damaged = codec.damaged([example.references[0] for example in labeled])
    lost = [(example.id, example.references[0]) for example in labeled if example.references[0] in damaged]
    if not lost:
        return
    named = "; ".join(f"in {row}, {_change(label, damaged[label])}" for row, label in lost[:_NAMED])
    problem = (
        f"{title}: the model {codec.checkpoint.name} cannot write {len(lost):,} of {len(labeled):,} labels"
    )
    if len(lost) > MAX_LEFT_OUT * len(labeled):
        raise ModelError(
            f"{problem} ({named}). Choose a model that can, such as google/flan-t5-base or "
            "bigscience/mt0-small, or correct those labels."
        )
    log.warning("%s, which are not trained on (%s)", problem, named)


def _change(label: str, written: str) -> str:
    label, written = _composed(label), _composed(written.strip())
    start = max(0, sum(takewhile(bool, map(eq, label, written))) - 10)
    return f"{label[start : start + 24]!r} becomes {written[start : start + 24]!r}"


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


def audit_text(examples: Sequence[Example], task: Task, codec: "Codec") -> dict[str, int]:
    """Count the texts that are shortened, that hold an unknown token, or that are left out."""
    prompts = [task.prompt(example) for example in examples]
    targets = [example.references[0] for example in examples if example.references]
    codec.encode_prompts(prompts[:1])  # fails if the limit is too low
    left_out = codec.damaged(targets)
    of_prompts = codec.prompt_losses(prompts)
    of_targets = codec.target_losses([target for target in targets if target not in left_out])
    counts = {
        "examples": len(examples),
        "prompts_shortened": sum(loss.shortened for loss in of_prompts),
        "targets_shortened": sum(loss.shortened for loss in of_targets),
        "prompts_with_unknown_tokens": sum(loss.unknown for loss in of_prompts),
        "targets_with_unknown_tokens": sum(loss.unknown for loss in of_targets),
    }
    if left_out:
        counts["targets_left_out"] = len(targets) - len(of_targets)
    return counts


def report_audit(title: str, counts: dict[str, int], limit: int) -> None:
    shortened, unknown = f"shortened to {limit} tokens", "with characters that the model reads as <unk>"
    kinds = {
        "prompts_shortened": ("prompt", shortened),
        "targets_shortened": ("target", shortened),
        "prompts_with_unknown_tokens": ("prompt", unknown),
        "targets_with_unknown_tokens": ("target", unknown),
    }
    found = [
        f"{count:,} {noun}{'' if count == 1 else 's'} {loss}"
        for key, (noun, loss) in kinds.items()
        if (count := counts.get(key))
    ]
    if found:
        log.warning("%s, of %s examples: %s", title, f"{counts['examples']:,}", "; ".join(found))
