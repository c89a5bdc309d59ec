"""Giving a T5 the characters that its labels need, such as braces, line breaks and ñ.

Each becomes one more piece of the vocabulary. The result is an ordinary `tokenizer.json`, which tokenizes
text without these characters as before.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models
from torch import Tensor

from repro.models.engines import T5_FAMILY

_EXTRA_SPACE = r"(?<=\s) | (?=\s)"  # in the alphabet, " " stands for a space beside other white space
_PRIVATE_USE = range(0xF0000, 0xFFFFE)
_MIXED_ROWS = 256
_HEAD_NOISE = 0.25  # of the spread among a model's own rows


@dataclass(frozen=True)
class Alphabet:
    """A model's tokenizer, and the characters whose ids follow the model's own `rows`."""

    original: Any
    rows: int  # 0 for a model that cannot be given any
    characters: tuple[str, ...] = ()

    @classmethod
    def needed_for(cls, labels: Sequence[str], tokenizer: Any, config: Any) -> "Alphabet":
        """It stays empty for other kinds of model. Most of them spell in bytes, and lack nothing."""
        is_extensible = config.model_type in T5_FAMILY and tokenizer.is_fast
        if not (is_extensible and isinstance((backend := tokenizer.backend_tokenizer).model, models.Unigram)):
            return cls(tokenizer, 0)
        used = {character for label in labels for character in label} - {" "}
        if any(re.search(_EXTRA_SPACE, label) for label in labels):
            used.add(" ")

        def survives(text: str) -> bool:
            return bool(backend.decode(backend.encode(text).ids) == text)

        # Each character is tried inside a word. A vocabulary for another script may have no "a".
        side = next(filter(survives, ["a", *sorted(filter(str.isalpha, used))]), "a")
        lacking = (c for c in sorted(used) if not survives(side + ("  " if c == " " else c) + side))
        return cls(tokenizer, config.vocab_size, tuple(lacking))

    def tokenizer(self) -> Any:
        if not self.characters:
            return self.original
        original, spec = self.original, json.loads(self.original.backend_tokenizer.to_str())
        stand_ins, vocabulary = self._stand_ins(), spec["model"]["vocab"]
        gap = range(len(vocabulary), self.rows)  # T5 has more rows than tokens
        pieces = [original.backend_tokenizer.id_to_token(row) or f"<unused {row}>" for row in gap]
        pieces += [stand_ins.get(character, character) for character in self.characters]
        rarest = min(score for _, score in vocabulary)
        vocabulary += [[piece, rarest] for piece in pieces]

        hiding, restoring = _replacements(stand_ins)
        spec["normalizer"] = {
            "type": "Sequence",
            "normalizers": [*hiding, *filter(None, [spec["normalizer"]])],
        }
        spec["decoder"] = {"type": "Sequence", "decoders": [spec["decoder"], {"type": "Fuse"}, *restoring]}
        # The generic class takes the file as it is, whereas T5's own builds its steps anew.
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer.from_str(json.dumps(spec)),
            model_input_names=["input_ids", "attention_mask"],
            model_max_length=original.model_max_length,
            **original.special_tokens_map,
            **({"chat_template": template} if (template := getattr(original, "chat_template", None)) else {}),
        )

    def resize(self, model: Any) -> None:
        """Give the embedding and the head a row for each character, in place of any that they had gained.

        Transformers' own resizing would tie FLAN-T5's head to its embedding.
        """
        size = self.rows + len(self.characters)
        if not self.rows or size == self.rows == model.config.vocab_size:
            return
        embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
        own, is_tied = embedding.weight.data[: self.rows], head.weight is embedding.weight
        embedding.weight.data = torch.cat([own, self._first_embeddings(own, is_tied=is_tied)])
        if not is_tied:  # the model has learned to write <unk> in their places
            own = head.weight.data[: self.rows]
            unknown = own[[self.original.unk_token_id] * len(self.characters)]
            head.weight.data = torch.cat([own, unknown])
        model.config.vocab_size = head.out_features = size

    def _first_embeddings(self, table: Tensor, *, is_tied: bool) -> Tensor:
        """Between <unk> and the plain letter, as n is for ñ.

        Fine-tuning hardly moves an embedding, so without the noise the model could not tell < from ^.
        """
        rows: Tensor = table.new_empty(len(self.characters), table.shape[1])
        spread = table.std()
        for row, character in zip(rows, self.characters, strict=True):
            plain = "▁" if character.isspace() else unicodedata.normalize("NFKD", character)[0]
            alike = [self.original.unk_token_id, self.original.convert_tokens_to_ids(plain)]
            generator = torch.Generator().manual_seed(ord(character))
            if is_tied:
                noise = _noise_for_a_head(table, generator)
            else:
                noise = spread * torch.randn(len(row), generator=generator).to(table.device)
            row.copy_(table[alike].mean(0) + noise)
        return rows

    def _stand_ins(self) -> dict[str, str]:
        """A private character for each one that the tokenizer would change before it looks it up."""
        normalizer = self.original.backend_tokenizer.normalizer

        def is_changed(character: str) -> bool:
            probe = f"a{character}a"
            is_normal = normalizer is None or normalizer.normalize_str(probe) == probe
            return not is_normal or character.isspace() or character == "▁" or _is_mark(character)

        return {
            character: chr(_PRIVATE_USE[row % len(_PRIVATE_USE)])
            for row, character in enumerate(self.characters, self.rows)
            if is_changed(character)
        }


def _noise_for_a_head(table: Tensor, generator: torch.Generator) -> Tensor:
    """Weak, and mixed from other rows. With any other, T5 writes new characters in place of its words."""
    others = table[torch.randint(len(table), (_MIXED_ROWS,), generator=generator)]
    shares = torch.randn(_MIXED_ROWS, generator=generator).to(table.device) / _MIXED_ROWS**0.5
    return torch.matmul(_HEAD_NOISE * shares, others - others.mean(0))


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _replacements(stand_ins: dict[str, str]) -> tuple[list[Any], list[Any]]:
    """The steps that put the stand-ins in, and those that take them out again.

    White space is followed by a plain space, so that the next word has the pieces that the model knows.
    """

    def replace(kind: str, pattern: str, content: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {kind: pattern}, "content": content}

    blanks = "".join(stand_in for character, stand_in in stand_ins.items() if character.isspace())
    hiding, restoring = list[Any](), list[Any]()
    for character, stand_in in sorted(stand_ins.items(), key=lambda pair: pair[0] != " "):
        kind, pattern = ("Regex", _EXTRA_SPACE) if character == " " else ("String", character)
        hiding.append(replace(kind, pattern, stand_in))
        restoring.insert(0, replace("Regex", stand_in + " ?" * character.isspace(), character))
    hiding += [replace("Regex", f"{blank}(?![{blanks}])", f"{blank} ") for blank in blanks]
    return hiding, restoring
