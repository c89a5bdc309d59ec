"""The four tasks with their prompts (the paper's Table 2) and metrics (Table 1)."""

import re
from dataclasses import dataclass
from typing import Literal

from data_prep.errors import DataError
from data_prep.examples import Example

TaskName = Literal["paraphrase", "summarization", "question_generation", "formality"]
MetricName = Literal["bleu", "ibleu", "rouge_l", "g_score"]


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the model reads. It holds no reference, so strategies cannot see one."""

    before: str
    body: str  # the document or context: the only part that may be shortened
    after: str
    keep: tuple[int, int] = (0, 0)  # the span of `body` that shortening must keep

    @property
    def text(self) -> str:
        return self.before + self.body + self.after


@dataclass(frozen=True)
class Task:
    name: TaskName
    template: str
    metric: MetricName
    max_new_tokens: int = 64

    def __post_init__(self) -> None:
        found = re.findall(r"\{(input|context|answer)\}", self.template)
        if sorted(found) != sorted(self.fields):
            wanted = " and ".join(f"{{{field}}}" for field in self.fields)
            raise DataError(f"a {self.name} prompt must hold {wanted} once, but it is {self.template!r}")

    @property
    def fields(self) -> tuple[str, ...]:
        """The template's placeholders, which are also a table's columns."""
        return ("context", "answer") if self.name == "question_generation" else ("input",)

    def prompt(self, example: Example) -> Prompt:
        before, after = self.template.split(f"{{{self.fields[0]}}}")
        answer = example.answer
        if answer is None:
            return Prompt(before, example.input, after)
        start = example.input.find(answer) if example.answer_start is None else example.answer_start
        keep = (start, start + len(answer)) if start >= 0 else (0, 0)
        before, after = (part.replace("{answer}", answer) for part in (before, after))
        return Prompt(before, example.input, after, keep)


TASKS: dict[TaskName, Task] = {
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
