"""What things are called, in files and in print."""

REPORT = "report"
DRAWN_WITH = "figures/drawn_with.txt"
NAMES = (
    "fig1",
    "fig2",
    "fig3",
    "fig4",
    "fig5",
    "fig6",
    "fig7",
    "table1",
    "table2",
    "claims",
    "costs",
    REPORT,
)

RANDOM = "random"
ORACLE = "oracle"
NOT_RUN = "not run"

STRATEGY_TITLES = {
    RANDOM: "Random",
    "coreset": "Core-Set",
    "idds": "IDDS",
    "mte": "MTE",
    "mc_dropout": "MC Dropout",
    ORACLE: "Oracle",
}
# In the order of the paper's Table 1.
TASK_TITLES = {
    "paraphrase": "Paraphrase generation",
    "summarization": "Summarization",
    "question_generation": "Question generation",
    "formality": "Formality",
    "other": "Other task",
}
METRIC_TITLES = {"ibleu": "iBLEU", "rouge_l": "ROUGE-L", "bleu": "BLEU", "g_score": "G-Score"}
TASK_OF_METRIC = {
    "ibleu": "paraphrase",
    "rouge_l": "summarization",
    "bleu": "question_generation",
    "g_score": "formality",
}


def strategy_title(strategy: str) -> str:
    return STRATEGY_TITLES.get(strategy, strategy)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
