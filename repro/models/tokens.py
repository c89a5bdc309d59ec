"""Text to token ids and back, within the limits of the settings and of the model's positions."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from heapq import nlargest
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from data_prep.tasks import Prompt
from repro.errors import ModelError
from repro.models.alphabet import Alphabet
from repro.models.batches import progress_bar
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineSettings, Output
from repro.models.positions import positions_of
from repro.models.pretrained import (
    has_chat_template,
    load_config,
    load_tokenizer,
    quiet_transformers,
    save_generator,
    saved_decoding,
)
from repro.models.special_tokens import SpecialTokens

TokenIds = list[int]
_Span = tuple[int, int]  # of characters
_Text = TypeVar("_Text", str, Prompt)

_KEPT_PROMPTS = 30_000  # or twice as many as the largest call had
_PIECE_CHARACTERS = 250_000  # tokenized at once, which takes up to 100 times the text's size in memory
_HEADROOM = 1.5  # the output limit, as a multiple of the longest label's tokens
_MEASURED = 1_000  # labels, which are those with the most characters


class TextLoss(NamedTuple):
    """What the model does not see of a text."""

    shortened: bool
    unknown: bool  # whether it reads some of it as <unk>


class Codec:
    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self.checkpoint, self.settings = checkpoint, settings
        self.max_input_tokens = settings.max_input_tokens
        self._config, self.tokenizer = load_config(checkpoint), load_tokenizer(checkpoint)
        self.causal = not self._config.is_encoder_decoder
        room = positions_of(self._config).decoder - (self.max_input_tokens if self.causal else 0)
        self.max_target_tokens = int(min(self.max_input_tokens, room))
        has_template = bool(getattr(self.tokenizer, "chat_template", None))
        self.chat = has_template and (self.causal or settings.verbatim)
        if self.causal or settings.verbatim:
            self.check_chat_template()
        self._specials = SpecialTokens(self.tokenizer) if settings.verbatim else None
        self.alphabet = Alphabet.needed_for([], self.tokenizer, self._config)
        self._encoded: dict[Prompt, TokenIds] = {}  # every round reads the same pool and test set
        self._capacity = _KEPT_PROMPTS
        self._ints: dict[int, int] = {}  # one object for each id: a token then takes 8 bytes instead of 40

    def check_chat_template(self) -> None:
        """Refuse a model that would not get the prompts in the form that it was trained on."""
        if self.chat or not has_chat_template(self.checkpoint, self.tokenizer):
            return
        is_readable = getattr(self.tokenizer, "chat_template", None)
        needs = "`verbatim = true` in each dataset" if is_readable else "STACK=current"
        raise ModelError(f"{self.checkpoint.name!r} has a chat template, which needs {needs}")

    def learn(self, targets: Sequence[str]) -> None:
        """Take the characters that these targets need, in place of those that earlier ones needed."""
        needy = [*map(_composed, targets)] if self.settings.verbatim else []
        alphabet = Alphabet.needed_for(needy, self.alphabet.original, self._config)
        if alphabet.characters != self.alphabet.characters:
            self.alphabet, self.tokenizer = alphabet, alphabet.tokenizer()
            self._encoded.clear()

    def follow(self, labels: Sequence[str], *, keep_limit: bool) -> None:
        """Learn these labels, and change the `settings` so that the model may write each as it stands.

        A model that was fine-tuned before may also still write its earlier labels.
        """
        if not self.settings.verbatim:
            return
        self.learn(labels)
        limit, clean_up = self.settings.max_new_tokens, self.tokenizer.clean_up_tokenization
        earlier_limit, cleaned_earlier = saved_decoding(self.checkpoint)
        if not keep_limit:
            longest = max(map(len, self.encode_targets(nlargest(_MEASURED, labels, key=len))), default=0)
            needed = max(earlier_limit, math.ceil(_HEADROOM * longest))
            limit = max(limit, min(needed, self.max_target_tokens))
        cleans = self.settings.clean_up_spaces and cleaned_earlier
        cleans = cleans and all(clean_up(label) == label for label in labels)
        self.settings = replace(self.settings, max_new_tokens=limit, clean_up_spaces=cleans)

    def training_ids(
        self, prompts: Sequence[Prompt], targets: Sequence[str]
    ) -> tuple[list[TokenIds], list[TokenIds]]:
        """The prompts and targets to train on, after `learn`. A target that would be damaged is left out."""
        self.learn(targets)
        damaged = self.damaged(targets)
        kept = [pair for pair in zip(prompts, targets, strict=True) if pair[1] not in damaged]
        return self.encode_prompts([p for p, _ in kept]), self.encode_targets([t for _, t in kept])

    def damaged(self, targets: Sequence[str]) -> dict[str, str]:
        """Each target that does not survive encoding and decoding, with what becomes of it.

        Without `verbatim` there is none, because the paper's recipe trains on whatever is left.
        """
        if not self.settings.verbatim:
            return {}
        back = (text for piece in _pieces(targets) for text in self._texts(self._targets(piece)))
        pairs = zip(targets, back, strict=True)
        return {
            target: text for target, text in pairs if _composed(text.strip()) != _composed(target.strip())
        }

    def encode_prompts(self, prompts: Sequence[Prompt]) -> list[TokenIds]:
        self._capacity = max(self._capacity, 2 * len(prompts))
        if len(self._encoded) > self._capacity:  # a stream of new prompts must not fill the memory
            self._encoded.clear()
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._encoded]
        with progress_bar("tokenizing", len(new), self.settings.show_progress) as bar:
            for piece in _pieces(new):
                for prompt, ids in zip(piece, self._fitting_prompts(piece), strict=True):
                    self._encoded[prompt] = list(map(self._ints.setdefault, ids, ids))
                bar.update(len(piece))
        return [self._encoded[prompt] for prompt in prompts]

    def encode_targets(self, targets: Sequence[str]) -> list[TokenIds]:
        """A long target is cut to `max_input_tokens`, or to the decoder's positions.

        With `verbatim` it loses its EOS too, which would teach the model to stop in mid-sentence.
        """
        limit = self.max_target_tokens
        if self.settings.verbatim:
            return [ids[:limit] for piece in _pieces(targets) for ids in self._targets(piece)]
        return [ids for piece in _pieces(targets) for ids in self._targets(piece, limit)]

    def decode(self, outputs: Sequence[TokenIds]) -> list[str]:
        texts = self._texts(outputs)
        if self.settings.clean_up_spaces:  # not left to `decode`: Transformers 5 skips it for BPE tokenizers
            texts = [self.tokenizer.clean_up_tokenization(text) for text in texts]
        return [text.strip() for text in texts]

    def outputs(self, tokens: Sequence[TokenIds]) -> list[Output]:
        """Each output's text, and whether the limit cut it off. The tokens are without EOS."""
        pairs = zip(self.decode(tokens), tokens, strict=True)
        return [Output(text, hit_limit=len(ids) == self.settings.max_new_tokens) for text, ids in pairs]

    def stop_tokens(self, generation_config: Any) -> list[int]:
        """The tokenizer's EOS, and any others that a checkpoint's generation settings name."""
        named, own = generation_config.eos_token_id, self.tokenizer.eos_token_id
        own = self.tokenizer.sep_token_id if own is None else own  # BERT ends a text with [SEP]
        return sorted({*(named if isinstance(named, list) else [named]), own} - {None})

    def save(self, model: Any, folder: Path) -> None:
        """Save a model that was fine-tuned with this codec, so that plain Transformers gives its outputs."""
        tokenizer = replace(self.alphabet, original=load_tokenizer(self.checkpoint)).tokenizer()
        save_generator(model, tokenizer, self.checkpoint, folder, self.settings.clean_up_spaces)

    def prompt_losses(self, prompts: Sequence[Prompt]) -> list[TextLoss]:
        whole = (self._tokenize([self._as_turn(p) for p in piece]).input_ids for piece in _pieces(prompts))
        return self._losses(whole, self.max_input_tokens)

    def target_losses(self, targets: Sequence[str]) -> list[TextLoss]:
        return self._losses(map(self._targets, _pieces(targets)), self.max_target_tokens)

    def _losses(self, pieces: Iterator[list[TokenIds]], limit: int) -> list[TextLoss]:
        # Byte-level vocabularies can spell anything, and give their EOS the name of the unknown token.
        unknown = {self.tokenizer.unk_token_id} - {self.tokenizer.eos_token_id}
        return [TextLoss(len(ids) > limit, not unknown.isdisjoint(ids)) for piece in pieces for ids in piece]

    def _texts(self, outputs: Sequence[TokenIds]) -> list[str]:
        if self.tokenizer.is_fast:
            backend = self.tokenizer.backend_tokenizer
            return list(backend.decode_batch(list(outputs), skip_special_tokens=True))
        with quiet_transformers():
            options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
            return [self.tokenizer.decode(ids, **options) for ids in outputs]

    def _targets(self, targets: list[str], limit: int | None = None) -> list[TokenIds]:
        targets = [self._specials.as_text(_composed(each)) for each in targets] if self._specials else targets
        if not self.causal:  # `text_target` selects the target side's vocabulary and language code
            cut = {"truncation": True, "max_length": limit} if limit else {}
            return list(self.tokenizer(text_target=targets, verbose=False, **cut).input_ids)
        answers = [target if self.chat else f" {target}" for target in targets]
        whole = self.tokenizer(answers, add_special_tokens=False, verbose=False).input_ids
        return [[*ids[: limit and limit - 1], self.tokenizer.eos_token_id] for ids in whole]

    def _tokenize(self, turns: list[Prompt]) -> Any:
        return self.tokenizer([turn.text for turn in turns], add_special_tokens=not self.chat, verbose=False)

    def _as_turn(self, prompt: Prompt) -> Prompt:
        """Wrap the prompt in the model's chat template, if it has one."""
        prompt = self._specials.in_prompt(prompt, self.settings.template) if self._specials else prompt
        if not self.chat:
            return prompt
        marker = "\0"  # stands for the body, so that its place in the rendered text is known
        turn = [{"role": "user", "content": prompt.before + marker + prompt.after}]
        rendered = self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        before, _, after = rendered.partition(marker)
        return replace(prompt, before=before, after=after)

    def _fitting_prompts(self, prompts: list[Prompt]) -> Iterator[TokenIds]:
        turns = [self._as_turn(prompt) for prompt in prompts]
        whole = self._tokenize(turns)
        for row, (turn, ids) in enumerate(zip(turns, whole.input_ids, strict=True)):
            if len(ids) <= self.max_input_tokens:
                yield ids
            elif self.tokenizer.is_fast:
                yield self._shorten(turn, ids, partial(_locate_by_offsets, whole.encodings[row].offsets))
            else:
                yield self._shorten(turn, ids, partial(_locate_by_prefixes, self.tokenizer, turn.text, ids))

    def _shorten(self, prompt: Prompt, ids: TokenIds, locate: Callable[[_Span], range]) -> TokenIds:
        """Drop tokens of the body alone: from its end, or on both sides of the span to keep."""

        def tokens_in(start: int, end: int) -> range:
            # The space before a span counts too, because the two stacks put its token on different sides.
            first = len((prompt.before + prompt.body[:start]).rstrip())
            return locate((first, len(prompt.before) + end)) if end > start else range(0)

        body = tokens_in(0, len(prompt.body))
        keep = tokens_in(*prompt.keep) or range(body.start, body.start)
        room = max(self.max_input_tokens - (len(ids) - len(body)), len(keep))
        if room < 1:
            raise ModelError(
                f"max_input_tokens = {self.max_input_tokens} leaves no room for the input: raise it above "
                f"{len(ids) - len(body)}, which the rest of the prompt takes"
            )
        centred = keep.start - (room - len(keep)) // 2
        start = max(body.start, min(centred, body.stop - room))
        return ids[: body.start] + ids[start : start + room] + ids[body.stop :]


def _composed(text: str) -> str:
    """Unicode counts ñ, and n with a combining tilde, as one text. Models know the first form better."""
    return unicodedata.normalize("NFC", text)


def _pieces(texts: Sequence[_Text]) -> Iterator[list[_Text]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text if isinstance(text, str) else text.text)
        if size >= _PIECE_CHARACTERS or end == len(texts):
            yield list(texts[start:end])
            start, size = end, 0


def _locate_by_offsets(offsets: list[_Span], span: _Span) -> range:
    """The positions of the tokens that overlap a span."""
    found = [position for position, (left, right) in enumerate(offsets) if right > span[0] and left < span[1]]
    return range(found[0], found[-1] + 1) if found else range(0)


def _locate_by_prefixes(tokenizer: Any, text: str, ids: TokenIds, span: _Span) -> range:
    """The same for a tokenizer that gives no offsets: count the tokens of the text before each end."""
    parts = [text, text[: span[0]], text[: span[1]]]
    bare, *prefixes = tokenizer(parts, add_special_tokens=False, verbose=False).input_ids
    marks = next(count for count in range(len(ids)) if ids[count : count + len(bare)] == bare)
    start, stop = (marks + sum(takewhile(bool, map(eq, bare, prefix))) for prefix in prefixes)
    return range(start, stop)
