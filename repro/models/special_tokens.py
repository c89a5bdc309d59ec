"""Keeping a user's `</s>` or `<filename>` from being read as the model's special token of that name."""

import json
from dataclasses import replace
from typing import Any

from tokenizers import pre_tokenizers

from data_prep.tasks import Prompt

_BREAK = "\ufdd0"  # a code point that Unicode reserves for a program's own use


class SpecialTokens:
    """Puts a break into each lookalike, and makes the tokenizer drop the break after it has missed the token.

    The tokenizer's own switch for this is newer than the paper's stack, and would hit a chat template too.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._names: list[str] = []
        if not tokenizer.is_fast:  # it has no steps to extend
            return
        backend = tokenizer.backend_tokenizer
        added = json.loads(backend.to_str())["added_tokens"]
        self._names = [token["content"] for token in added if token["special"]]
        steps, drop = [*filter(None, [backend.pre_tokenizer])], pre_tokenizers.Split(_BREAK, "removed")
        # A byte-level step would disguise the break, and SentencePiece's would begin a word after it.
        survives = all(_BREAK in step.pre_tokenize_str(_BREAK)[-1][0] for step in steps)
        backend.pre_tokenizer = pre_tokenizers.Sequence([*steps, drop] if survives else [drop, *steps])

    def as_text(self, text: str, unless_in: str = "") -> str:
        for name in self._names:
            if name in text and name not in unless_in:
                text = text.replace(name, name[0] + _BREAK + name[1:])
        return text

    def in_prompt(self, prompt: Prompt, template: str) -> Prompt:
        """A special token that the prompt's author wrote into the template is meant as one."""
        start, end = (len(self.as_text(prompt.body[:at])) for at in prompt.keep)
        before, after = self.as_text(prompt.before, template), self.as_text(prompt.after, template)
        return replace(prompt, before=before, body=self.as_text(prompt.body), after=after, keep=(start, end))
