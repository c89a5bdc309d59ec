"""How the metrics split text into words: by one of sacrebleu's tokenizers, or by each character's script."""

import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import regex

from data_prep.examples import Example
from repro.errors import SettingsError

ENGLISH = "13a"
MIXED = "mixed"  # for any script. It splits ASCII text as ENGLISH does.
SPLITTINGS = (MIXED, ENGLISH, "intl", "zh", "char")

# ISO 15924 codes of the scripts whose characters count as words. All but Korean's are written without spaces,
# and Korean attaches its particles to the word, so that whole words seldom match.
_CHINESE = ("Hani",)
_BY_CHARACTER = (
    "Hira", "Kana", "Hang", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii", "Lana", "Java", "Bali",
)  # fmt: skip
_SPLITTING_OF_SCRIPT = dict.fromkeys((*_CHINESE, "Hans", "Hant"), "zh") | dict.fromkeys(
    (*_BY_CHARACTER, "Jpan", "Kore"), "char"
)
_OTHER_UNSPACED = "".join(rf"\p{{Script={script}}}" for script in _BY_CHARACTER)
_UNSPACED = rf"[[\p{{Script=Hani}}{_OTHER_UNSPACED}]&&[\p{{L}}\p{{Nl}}]]"
_SPACED = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_ATTACHED = r"\p{M}\p{Join_Control}"  # vowel signs, accents and joiners belong to the letter before them
_SPACED_WORD = rf"{_SPACED}[{_SPACED}{_ATTACHED}]*"
_ANY_WORD = rf"(?V1)[\p{{L}}\p{{N}}][\p{{L}}\p{{N}}{_ATTACHED}]*"
_CHARACTER_OR_WORD = rf"(?V1){_UNSPACED}[{_ATTACHED}]*|{_SPACED_WORD}"
_ABOUT_ONE_WORD = rf"(?V1)(?:{_UNSPACED}[{_ATTACHED}]*){{1,2}}|{_SPACED_WORD}"
# 13a sets ASCII punctuation apart by itself. It leaves an apostrophe in its word, and so do we a curly one.
_OWN_TOKEN = rf"(?V1)(?:{_UNSPACED}|[[\p{{P}}\p{{S}}]--[\p{{ASCII}}\u2019]])[{_ATTACHED}]*"

_COMMON_ENGLISH = r"\b(?:the|and|of|to|is|are|was|with|that|this|for|from|at|it|you|what|who|which|how)\b"
_STRAY_TEXTS = 0.05  # English data may hold this share of texts in another script,
_STRAY_WORDS = 0.02  # and this share of words with letters beyond a to z
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 2_000, 1_000


def splitting_for(language: str | None) -> str:
    """The splitting for a code such as de or zh-TW, or of that name. No text has a say in it."""
    if language is None:
        return MIXED
    return language if language in SPLITTINGS else _splitting_of_language(language)


def is_english(examples: Iterable[Example]) -> bool:
    """Whether the references are, by and large."""
    references = sample_of(reference for example in examples for reference in example.references)
    lowered = [unicodedata.normalize("NFKC", text).lower() for text in references]
    beyond_ascii = [text for text in lowered if not text.isascii()]
    if sum(not _is_mostly_latin(text) for text in beyond_ascii) > _STRAY_TEXTS * len(lowered):
        return False
    # The Latin alphabet is left. Foreign words must be too many, and outnumber the commonest English ones.
    foreign = sum(not word.isascii() for text in beyond_ascii for word in regex.findall(_ANY_WORD, text))
    if foreign <= _STRAY_WORDS * sum(len(text.split()) for text in lowered):
        return True
    return foreign <= sum(len(regex.findall(_COMMON_ENGLISH, text)) for text in lowered)


def sample_of(texts: Iterable[str]) -> list[str]:
    """Enough text to tell its script, however large the pool is and in whatever order it comes."""
    beginnings = sorted(text[:_SAMPLE_CHARACTERS] for text in texts)
    return beginnings[:: 1 + len(beginnings) // _SAMPLE_TEXTS]


@cache
def splitter(name: str) -> Callable[[str], list[str]]:
    """Text -> the tokens that BLEU counts, punctuation included."""
    from sacrebleu.metrics import BLEU

    tokenizer = ENGLISH if name == MIXED else name
    tokenize = BLEU(tokenize=tokenizer).tokenizer

    def split(text: str) -> list[str]:
        text = _for_tokenizer(text, name).rstrip()
        # No rule of 13a looks past a space. sacrebleu keeps its answers, and words recur where texts do not.
        return " ".join(map(tokenize, text.split(" ") if tokenizer == ENGLISH else [text])).split()

    return split


def _for_tokenizer(text: str, splitting: str) -> str:
    if splitting == ENGLISH or text.isascii():
        return text
    composed = unicodedata.normalize("NFC", text)  # Unicode can write é or 한 as one character or in parts
    return regex.sub(_OWN_TOKEN, r" \g<0> ", composed) if splitting == MIXED else composed


def plain_words(text: str, splitting: str) -> list[str]:
    """The words without punctuation, letter case or variants such as full-width digits."""
    pattern = _CHARACTER_OR_WORD if splitting in (MIXED, "zh", "char") else _ANY_WORD
    return regex.findall(pattern, unicodedata.normalize("NFKC", text).casefold())


def count_words(text: str, splitting: str) -> int:
    """Words are separated by spaces, except in scripts such as Chinese, where each character counts."""
    if splitting == MIXED:
        parts = ((part, regex.search(f"(?V1){_UNSPACED}", part)) for part in text.split())
        return sum(len(plain_words(part, MIXED)) if unspaced else 1 for part, unspaced in parts)
    return len(plain_words(text, splitting) if splitting in ("zh", "char") else text.split())


def _is_mostly_latin(text: str) -> bool:
    words = [word for word in regex.findall(_ABOUT_ONE_WORD, text) if word[0].isalpha()]
    return 2 * sum(regex.match(r"\p{Script=Latin}", word) is not None for word in words) >= len(words)


def _splitting_of_language(code: str) -> str:
    from langcodes import Language, tag_is_valid

    if not tag_is_valid(code):
        raise SettingsError(
            f"unknown language {code!r}: give an ISO 639 code such as en, de, ru, zh or ja, "
            f"or the name of a word splitting ({', '.join(SPLITTINGS)})"
        )
    language = Language.get(code)
    if language.language == "en":
        return ENGLISH
    return _SPLITTING_OF_SCRIPT.get(language.maximize().script or "", "intl")
