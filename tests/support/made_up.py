"""Results folders with made-up numbers, which show nothing about active learning."""

import csv
import json
import zlib
from itertools import accumulate, product

import numpy as np

SIX = ("random", "coreset", "idds", "mte", "mc_dropout", "oracle")
PAPER_SCHEDULE = (20,) * 10 + (100,) * 8
NINE = {
    "mscoco": ("MSCOCO", "paraphrase", "ibleu"),
    "parabank1": ("ParaBank 1", "paraphrase", "ibleu"),
    "parabank2": ("ParaBank 2", "paraphrase", "ibleu"),
    "debatesum": ("DebateSum", "summarization", "rouge_l"),
    "tldr": ("Reddit TL;DR", "summarization", "rouge_l"),
    "newsqa": ("NewsQA", "question_generation", "bleu"),
    "mlqa": ("MLQA", "question_generation", "bleu"),
    "gyafc_em": ("GYAFC E&M", "formality", "g_score"),
    "gyafc_fr": ("GYAFC F&R", "formality", "g_score"),
}
ONE = {"mlqa": NINE["mlqa"]}
THREE = {name: NINE[name] for name in ("mscoco", "tldr", "mlqa")}
# Diversity, outlier score and relative performance, as the paper describes them.
ORDINARY = (1, 1, 0)
AS_IN_THE_PAPER = {
    "random": ORDINARY,
    "coreset": (2, 2, 0),
    "idds": (0.5, 0.5, 0),
    "mte": (1.1, 1.1, -0.4),
    ("mlqa", "mte"): (1.1, 1.1, 0),
    "mc_dropout": (1.1, 1.1, -0.6),
    "oracle": (1.1, 1.1, -1),
}
AWKWARD = "$x^2$ & 50%_of <b>#1</b> {a|b} \\input ~[*]"
RECORD = {
    "format": 1,
    "upstream": True,
    "licence": "CC BY 4.0",
    "sources": [
        {
            "name": "made_up_trainval2017.zip",
            "address": "https://example.org/a.zip",
            "sha256": "ab" * 32,
            "pinned": True,
        }
    ],
    "unit": "clusters",
    "rows_read": 19_700_000,
    "dropped": {"no pair passes the filter": 19_649_000, "empty text": 1000},
    "kept": 50_000,
    "train": 48_500,
    "test": 1500,
    "paper_count": "more than 13K",
    "sha256": {"train.jsonl": "cd" * 32, "test.jsonl": "ef" * 32},
}
SCORES_HEADER = ("dataset", "strategy", "repetition", "round", "labeled", "metric", "score")
BATCHES_HEADER = ("dataset", "strategy", "repetition", "diversity", "outlier_score", "relative_performance")


def noise(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode())).normal()


def rising(dataset, strategy, repetition, labeled):
    effect = -2 if strategy == "oracle" else 0 if strategy == "random" else 0.4 * noise(dataset, strategy)
    luck = 0.4 * noise(dataset, strategy, repetition) + 0.4 * noise(dataset, strategy, repetition, labeled)
    return 15 + 15 * noise(dataset) + labeled / (labeled + 50) * (6 + effect + luck)


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def make(
    out,
    datasets=ONE,
    strategies=SIX,
    schedule=(20, 20, 20),
    repetitions=2,
    score=rising,
    done=lambda dataset, strategy, repetition, index: True,
    words=None,
    **settings,
):
    """Write all three files. `done` says which rounds have been run, and `words` is like `score`."""
    scores, batches = [], []
    for run in product(datasets, strategies, range(1, repetitions + 1)):
        for index, labeled in enumerate(accumulate(schedule, initial=0)):
            if done(*run, index):
                scores.append((*run, index, labeled, datasets[run[0]][2], score(*run, labeled)))
                scores[-1] += (words(*run, labeled),) if words else ()
        if done(*run, 0):
            size = 1 + 0.1 * noise(run[0]) + 0.15 * noise(run[1]) + 0.03 * noise(*run)
            batches.append((*run, size, 0.7 * size, 0.4 * noise(run[1], 1) + 0.2 * noise(*run, 1)))
    write_csv(out / "results/scores.csv", SCORES_HEADER + ("labeled_words",) * bool(words), scores)
    write_csv(out / "results/batches.csv", BATCHES_HEADER, batches)
    entries = [
        {
            "name": name,
            "title": title,
            "task": task,
            "metric": metric,
            "prompt": "{input}" if name == "tldr" else f"Here is a text: {{input}}\nDo {task}:",
            "record": RECORD if any(row[0] == name for row in scores) else None,
        }
        for name, (title, task, metric) in datasets.items()
    ]
    defaults = {
        "name": "made-up",
        "model": "no/model",
        "pool_size": 500,
        "test_size": 200,
        "analysis_batch": 100,
    }
    plan = {"strategies": strategies, "schedule": schedule, "repetitions": repetitions}
    revisions = {"no/model": "0123456789abcdef"}
    study = {
        "format": 1,
        "settings": defaults | plan | settings,
        "model_revisions": revisions,
        "datasets": entries,
    }
    (out / "results/study.json").write_text(json.dumps(study))
    return out


def with_copy(out, **scores):
    """Add the score of copying the input, by dataset."""
    metrics = {row["dataset"]: row["metric"] for row in read_csv(out / "results/scores.csv")}
    rows = [(dataset, "copy", metrics[dataset], score) for dataset, score in scores.items()]
    write_csv(out / "results/baselines.csv", ("dataset", "baseline", "metric", "score"), rows)
    return out


def scores_alone(out):
    (out / "results/study.json").unlink()
    (out / "results/batches.csv").unlink()
    return out


def full_size(out, **changes):
    return make(out, NINE, schedule=PAPER_SCHEDULE, repetitions=5, **changes)


def planted(out, effects=None, batches=None, curve=(0, 8, 9, 9.5, 10), datasets=THREE, **study):
    """Almost no noise. `effects` and `batches` are by strategy, or by dataset and strategy.

    A tuple of effects has one for each repetition. Strategies without an effect trail random a little.
    """
    effects, batches = {"oracle": -3} | (effects or {}), AS_IN_THE_PAPER | (batches or {})

    def score(dataset, strategy, repetition, labeled):
        effect = effects.get((dataset, strategy), effects.get(strategy, 0 if strategy == "random" else -0.1))
        effect = effect[repetition - 1] if isinstance(effect, tuple) else effect
        luck = 0.02 * noise(dataset, strategy, repetition, labeled)
        return 20 + (curve[labeled // 20] + effect + luck if labeled else 0)

    study = {"schedule": (20,) * (len(curve) - 1), "repetitions": 5, "strategies": SIX} | study
    make(out, datasets, score=score, **study)
    rows = [
        (
            *run,
            *(
                x + 0.01 * noise(*run, n)
                for n, x in enumerate(batches.get(run[:2], batches.get(run[1], ORDINARY)))
            ),
        )
        for run in product(datasets, study["strategies"], range(1, study["repetitions"] + 1))
    ]
    write_csv(out / "results/batches.csv", BATCHES_HEADER, rows)
    return out


def with_holes(out):
    def done(dataset, strategy, repetition, index):
        if dataset.startswith("gyafc") or strategy == "mc_dropout" or (dataset, strategy) == ("tldr", "idds"):
            return False
        return dataset != "mlqa" or (repetition < 3 and index < 14 - 4 * repetition)

    return full_size(out, done=done)


def with_fifteen_strategies(out):
    """A researcher's study: an own task and metric, a sweep, a warm start, and the words counted."""
    newer = ("random_again", "longest", "facility_location", "uherding", "huds", "dual")
    sweep = {
        f"pick alpha={alpha}": {"name": "a.py:pick", "parameters": {"alpha": alpha}} for alpha in (0, 0.5, 1)
    }
    make(
        out,
        {"essays": ("Essays", "grammar correction", "mine.py:score")},
        (*SIX, *newer, *sweep),
        schedule=(20,) * 5,
        repetitions=4,
        score=lambda dataset, name, run, labeled: rising(
            dataset, name if labeled > 20 else "random", run, labeled
        ),
        words=lambda dataset, name, run, labeled: labeled * (8 + len(name)) + run * bool(labeled),
        warm_start=1,
        variants=sweep,
    )
    return with_copy(out, essays=rising("essays", "random", 1, 0) + 3)


def with_long_names(out):
    datasets = {
        "NA": (AWKWARD, "summarization", "rouge_l"),
        "007": (
            "support_tickets_2023_WITH_MANUAL_SUMMARIES_deduplicated_v2",
            "paraphrase",
            "my $metric$ " * 4,
        ),
        "=1+1": ("Тикеты 日本語", "formality", "g_score"),
    }
    own = ("_mine.py:$a$", "experiments/strategies/typical_of_each_cluster.py:most_typical_unlabeled_example")
    return make(out, datasets, (*SIX, *own), name=AWKWARD, model="/scratch/models" + "/checkpoint-12000" * 9)
