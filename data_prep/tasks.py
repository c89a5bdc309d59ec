"""A task is a name, a prompt and a metric. The paper's four are in its Tables 1 and 2."""

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property

from data_prep.errors import DataError
from data_prep.examples import Example

TABLE_VERSION = 3  # of the rules by which a table's cells fill a prompt

_PLAIN_NAME = r"[^\W\d](?:[\w .-]*\w)?"
# It has a letter, no space at its ends, and none of the punctuation of JSON, code and sets.
_ANY_NAME = r"""(?![\s'])(?=[^{}]*[^\W\d])[^{}\n":;,|=<>\\]+(?<!\s)"""
_BRACED = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the model reads. It holds no reference, so strategies cannot see one."""

    before: str
    body: str  # the longest column, or a question's context: the only part that may be shortened
    after: str
    keep: tuple[int, int] = (0, 0)  # the span of `body` that shortening must keep

    @property
    def text(self) -> str:
        return self.before + self.body + self.after


@dataclass(frozen=True)
class Task:
    name: str
    template: str
    metric: str
    max_new_tokens: int = 64
    language: str | None = None  # decides how the metrics split words; by default each character's script
    clean_up_spaces: bool = True  # whether decoding removes the space before punctuation
    # Prepared data and saved models keep the version that made them. Cache keys are made of the repr.
    table_version: int = field(default=TABLE_VERSION, repr=False)

    def __post_init__(self) -> None:
        if any(self.placeholders.count(name) != 1 for name in self.fields):
            wanted = " and ".join(f"{{{name}}}" for name in self.fields)
            raise DataError(f"a {self.name} prompt must hold {wanted} once, but it is {self.template!r}")
        if {"target", "references"} & {name.casefold() for name in self.placeholders}:
            raise DataError(f"the prompt {self.template!r} would show the model its target")

    @cached_property
    def _placeholder(self) -> re.Pattern[str]:
        """A column's name in single braces."""
        name = _ANY_NAME if self.table_version >= 3 else _PLAIN_NAME
        return re.compile(rf"\{{(?:input|context|answer)\}}|(?<!\{{)\{{{name}\}}")

    @cached_property
    def placeholders(self) -> tuple[str, ...]:
        return tuple(found[1:-1] for found in self._placeholder.findall(self.template))

    @cached_property
    def braced_texts(self) -> tuple[str, ...]:
        """What stands in the other braces, such as those of JSON. It stays as it is."""
        return tuple(_BRACED.findall(self._placeholder.sub("{}", self.template)))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The columns of an example's input and, for questions, its answer."""
        names = self.placeholders
        if self.name == "question_generation" or ("input" not in names and {"context", "answer"} <= {*names}):
            return ("context", "answer")
        if "input" in names or not names:
            return ("input",)
        # A plain name goes first, so that examples fit the prompt whichever `table_version` made them.
        return tuple(name for name in names if re.fullmatch(_PLAIN_NAME, name))[-1:] or names[-1:]

    @cached_property
    def extra_fields(self) -> tuple[str, ...]:
        """The prompt's further columns."""
        return tuple(name for name in dict.fromkeys(self.placeholders) if name not in self.fields)

    def prompt(self, example: Example) -> Prompt:
        values, answer, keep = {self.fields[0]: example.input, **dict(example.extras)}, example.answer, (0, 0)
        if answer is None:
            body = max(
                (name for name in values if self.placeholders.count(name) == 1),
                key=lambda name: len(values[name]),
            )
        else:
            body, values["answer"] = self.fields[0], answer
            start = example.input.find(answer) if example.answer_start is None else example.answer_start
            keep = (start, start + len(answer)) if start >= 0 else keep

        def filled(text: str) -> str:
            return self._placeholder.sub(lambda found: values.get(found[0][1:-1], found[0]), text)

        slot = next(found for found in self._placeholder.finditer(self.template) if found[0][1:-1] == body)
        before, after = self.template[: slot.start()], self.template[slot.end() :]
        return Prompt(filled(before), values[body], filled(after), keep)


TASKS: dict[str, Task] = {
    task.name: task
    for task in (
        Task("paraphrase", "Here is a text: {input}\nWrite a paraphrase for this text:", "ibleu"),
        Task(
            "summarization",
            "Here is a text: {input}\nWrite a short summary for this text:",
            "rouge_l",
            max_new_tokens=128,
        ),
        Task(
            "question_generation",
            "Here is some context: {context}\nAnd an answer: {answer}\n"
            "Given the context, write a question that leads to this answer:",
            "bleu",
        ),
        Task(
            "formality", "Here is an informal text: {input}\nWrite this text in a formal manner:", "g_score"
        ),
    )
}


def make_task(
    name: str | None = None,
    *,
    prompt: str | None = None,
    metric: str | None = None,
    max_new_tokens: int | None = None,
    language: str | None = None,
    clean_up_spaces: bool = True,
    table_version: int = TABLE_VERSION,
) -> Task:
    """One of the paper's tasks with the given changes or, under any other name, the task of a prompt."""
    if name in TASKS:
        task = TASKS[name]
    elif prompt is not None:
        task = Task((name or "").strip() or "text generation", "{input}", "chrf", max_new_tokens=128)
    else:
        nearest = get_close_matches((name or "").lower(), TASKS, n=1)
        problem = (
            f"the task {name!r} is not built in, so it needs a prompt" if name else "give a task or a prompt"
        )
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The built-in tasks are {', '.join(TASKS)}"
        raise DataError(f"{problem}. {hint}")
    return replace(
        task,
        template=task.template if prompt is None else prompt,
        metric=metric or task.metric,
        max_new_tokens=max_new_tokens or task.max_new_tokens,
        language=language,
        clean_up_spaces=clean_up_spaces,
        table_version=table_version,
    )
