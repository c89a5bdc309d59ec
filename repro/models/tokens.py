"""Text to token ids and back, with the rule for prompts that are too long."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from data_prep.tasks import Prompt
from repro.errors import ModelError
from repro.models.checkpoints import Checkpoint
from repro.models.pretrained import load_config, load_tokenizer, quiet_transformers

TokenIds = list[int]


class TextLoss(NamedTuple):
    """How many texts the model does not see as they are."""

    shortened: int
    with_unknown_tokens: int


class Codec:
    def __init__(self, checkpoint: Checkpoint, max_input_tokens: int) -> None:
        self.tokenizer = load_tokenizer(checkpoint)
        self.max_input_tokens = max_input_tokens
        self.causal = not load_config(checkpoint).is_encoder_decoder
        self.chat = self.causal and bool(getattr(self.tokenizer, "chat_template", None))
        if self.causal and not self.chat and self.tokenizer.init_kwargs.get("chat_template"):
            raise ModelError(f"{checkpoint.name!r} has a chat template, which needs STACK=current")
        self._encoded: dict[Prompt, TokenIds] = {}  # every round reads the same pool and test set

    def encode_prompts(self, prompts: Sequence[Prompt]) -> list[TokenIds]:
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._encoded]
        for prompt, ids in zip(new, self._whole_prompts(new), strict=True):
            self._encoded[prompt] = ids if len(ids) <= self.max_input_tokens else self._shorten(prompt)
        return [self._encoded[prompt] for prompt in prompts]

    def encode_targets(self, targets: Sequence[str]) -> list[TokenIds]:
        """Each ends in EOS, and is cut to `max_input_tokens` like a prompt."""
        return [[*ids[:-1][: self.max_input_tokens - 1], ids[-1]] for ids in self._whole_targets(targets)]

    def decode(self, outputs: Sequence[TokenIds]) -> list[str]:
        with quiet_transformers():
            return [
                self.tokenizer.decode(
                    ids, skip_special_tokens=True, clean_up_tokenization_spaces=True
                ).strip()
                for ids in outputs
            ]

    def stop_tokens(self, generation_config: Any) -> list[int]:
        """The tokenizer's EOS, and any others that a checkpoint's generation settings name."""
        named = generation_config.eos_token_id
        stops = {*(named if isinstance(named, list) else [named]), self.tokenizer.eos_token_id}
        return sorted(stops - {None})

    def prompt_loss(self, prompts: Sequence[Prompt]) -> TextLoss:
        return self._loss(self._whole_prompts(prompts))

    def target_loss(self, targets: Sequence[str]) -> TextLoss:
        return self._loss(self._whole_targets(targets))

    def _loss(self, texts: list[TokenIds]) -> TextLoss:
        # Byte-level vocabularies can spell anything, and give their EOS the name of the unknown token.
        unknown = {self.tokenizer.unk_token_id} - {self.tokenizer.eos_token_id}
        return TextLoss(
            shortened=sum(len(ids) > self.max_input_tokens for ids in texts),
            with_unknown_tokens=sum(not unknown.isdisjoint(ids) for ids in texts),
        )

    def _whole_prompts(self, prompts: Sequence[Prompt]) -> list[TokenIds]:
        return self._tokenize([self._as_turn(prompt).text for prompt in prompts], special=not self.chat)

    def _whole_targets(self, targets: Sequence[str]) -> list[TokenIds]:
        if not self.causal:
            return self._tokenize(list(targets), special=True)
        answers = [target if self.chat else f" {target}" for target in targets]
        return [[*ids, self.tokenizer.eos_token_id] for ids in self._tokenize(answers, special=False)]

    def _tokenize(self, texts: list[str], *, special: bool) -> list[TokenIds]:
        return (
            list(self.tokenizer(texts, add_special_tokens=special, verbose=False).input_ids) if texts else []
        )

    def _as_turn(self, prompt: Prompt) -> Prompt:
        """Wrap the prompt in the model's chat template, if it has one."""
        if not self.chat:
            return prompt
        marker = "\0"  # stands for the body, so that its place in the rendered text is known
        turn = [{"role": "user", "content": prompt.before + marker + prompt.after}]
        rendered = self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        before, _, after = rendered.partition(marker)
        return replace(prompt, before=before, after=after)

    def _shorten(self, prompt: Prompt) -> TokenIds:
        """Drop tokens of the body alone: from its end, or on both sides of the span to keep."""
        if not self.tokenizer.is_fast:
            raise ModelError("this model's tokenizer gives no offsets to shorten by: raise max_input_tokens")
        prompt = self._as_turn(prompt)
        encoding = self.tokenizer(
            prompt.text, add_special_tokens=not self.chat, return_offsets_mapping=True, verbose=False
        )
        ids: TokenIds = encoding.input_ids
        body = _tokens_in(encoding, prompt, (0, len(prompt.body)))
        keep = _tokens_in(encoding, prompt, prompt.keep) or range(body.start, body.start)
        room = max(self.max_input_tokens - (len(ids) - len(body)), len(keep))
        if room < 1:
            raise ModelError(
                f"max_input_tokens = {self.max_input_tokens} leaves no room beside the instruction"
            )
        centred = keep.start - (room - len(keep)) // 2
        start = max(body.start, min(centred, body.stop - room))
        return ids[: body.start] + ids[start : start + room] + ids[body.stop :]


def _tokens_in(encoding: Any, prompt: Prompt, span: tuple[int, int]) -> range:
    """The positions of the tokens that overlap a span of the body."""
    # The space before it counts too: the two stacks put a token for that space on either side of it.
    start, end = len((prompt.before + prompt.body[: span[0]]).rstrip()), len(prompt.before) + span[1]
    found = [i for i, (left, right) in enumerate(encoding.offset_mapping) if right > start and left < end]
    return range(found[0], found[-1] + 1) if found and span[1] > span[0] else range(0)
