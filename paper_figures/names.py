"""What things are called, in files and in print."""

from collections.abc import Sequence

from repro.strategies import ORACLE

REPORT = "report"
DRAWN_WITH = "figures/drawn_with.txt"
NAMES = (
    "verdicts",
    "overall",
    *(f"fig{number}" for number in range(1, 8)),
    "words",
    "table1",
    "table2",
    "claims",
    "baselines",
    "costs",
    "chance",
    REPORT,
)

RANDOM = "random"
RANDOM_AGAIN = "random_again"
NOT_RUN = "not run"

STRATEGY_TITLES = {
    RANDOM: "Random",
    "coreset": "Core-Set",
    "idds": "IDDS",
    "mte": "MTE",
    "mc_dropout": "MC Dropout",
    RANDOM_AGAIN: "Random again",
    "longest": "Longest",
    "facility_location": "Facility location",
    "uherding": "UHerding",
    "huds": "HUDS",
    "dual": "DUAL",
    ORACLE: "Oracle",
}
UNKNOWN_TASK = "other"
# In the order of the paper's Table 1.
TASK_TITLES = {
    "paraphrase": "Paraphrase generation",
    "summarization": "Summarization",
    "question_generation": "Question generation",
    "formality": "Formality",
}
METRIC_TITLES = {
    "ibleu": "iBLEU",
    "rouge_l": "ROUGE-L",
    "bleu": "BLEU",
    "chrf": "chrF",
    "sari": "SARI",
    "g_score": "G-Score",
}


def strategy_title(strategy: str) -> str:
    return STRATEGY_TITLES.get(strategy, strategy)


def metric_title(metric: str) -> str:
    return METRIC_TITLES.get(metric, metric)


def axis_title(title: str) -> str:
    """A panel's heading has room for a name that its axis has not."""
    return title if title.isascii() and len(title) <= 14 else "Score"


def task_title(task: str) -> str:
    return TASK_TITLES.get(task, "Task unknown" if task == UNKNOWN_TASK else task)


def code_point(character: str) -> str:
    """What is printed for a character that the font lacks."""
    return f"U+{ord(character):04X}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
