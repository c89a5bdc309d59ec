"""A task is a name, a prompt and a metric. The paper's four are in its Tables 1 and 2."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from data_prep.errors import DataError
from data_prep.examples import Example

# A column's name in single braces. Other braces, such as those of JSON, are text.
_PLACEHOLDER = re.compile(r"\{(?:input|context|answer)\}|(?<!\{)\{[^\W\d](?:[\w .-]*\w)?\}")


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
    language: str | None = None  # decides how the metrics split words; by default the references' script does
    clean_up_spaces: bool = True  # whether decoding removes the space before punctuation

    def __post_init__(self) -> None:
        if any(self.placeholders.count(field) != 1 for field in self.fields):
            wanted = " and ".join(f"{{{field}}}" for field in self.fields)
            raise DataError(f"a {self.name} prompt must hold {wanted} once, but it is {self.template!r}")
        if {"target", "references"} & {name.casefold() for name in self.placeholders}:
            raise DataError(f"the prompt {self.template!r} would show the model its target")

    @cached_property
    def placeholders(self) -> tuple[str, ...]:
        return tuple(found[1:-1] for found in _PLACEHOLDER.findall(self.template))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The columns that every row must fill: an example's input and, for questions, its answer."""
        names = self.placeholders
        if self.name == "question_generation" or ("input" not in names and {"context", "answer"} <= {*names}):
            return ("context", "answer")
        return ("input",) if "input" in names or not names else names[-1:]

    @cached_property
    def extra_fields(self) -> tuple[str, ...]:
        """The prompt's further columns, which may be empty."""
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
            return _PLACEHOLDER.sub(lambda found: values.get(found[0][1:-1], found[0]), text)

        slot = next(found for found in _PLACEHOLDER.finditer(self.template) if found[0] == f"{{{body}}}")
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
) -> Task:
    """One of the paper's tasks with the given changes or, under any other name, the task of a prompt."""
    if name in TASKS:
        task = TASKS[name]
    elif prompt is not None:
        task = Task((name or "").strip() or "text generation", prompt, "chrf", max_new_tokens=128)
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
    )
