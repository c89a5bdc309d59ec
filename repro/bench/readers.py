"""How preparation scales: each corpus at two sizes, on generated text, each run in a process of its own.

    python -m repro.bench.readers [CORPUS...] [--scale X]

The filter gets a scorer that takes no time, so the figures leave out BERTScore.
"""

import csv
import gzip
import json
import os
import random
import string
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import click

from data_prep.csv_writing import write_delimited
from data_prep.prepare import prepare
from data_prep.spec import DatasetSpec
from repro.bench.measuring import Cells, Usage, Work, table, timed_alone

Text = Callable[[int], str]  # gives that many characters of made-up words
MAX_PAIRS = 2000  # ParaBank's cap, scaled down with the files


def write_zip(path: Path, members: dict[str, Iterable[str]]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, lines in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.writelines(f"{line}\n".encode() for line in lines)


def mscoco(path: Path, rows: int, text: Text) -> None:
    captions = [{"image_id": n % rows, "id": n, "caption": text(52)} for n in range(5 * rows)]
    path.write_text(json.dumps({"annotations": captions}))


def parabank1(path: Path, rows: int, text: Text) -> None:
    write_zip(path, {"parabank.5m.tsv": (f"{text(75)}\t{text(75)}" for _ in range(rows))})


def parabank2(path: Path, rows: int, text: Text) -> None:
    lines = ("\t".join([f"{1 - n / rows:.6f}", *(text(75) for _ in range(6))]) for n in range(rows))
    write_zip(path, {"parabank2.tsv": lines})


def debatesum(path: Path, rows: int, text: Text) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Full-Document", "Extract", "Abstract"])
        writer.writerows([f"{text(1900)}\n{text(1900)}", text(1100), text(100)] for _ in range(rows))


def tldr(path: Path, rows: int, text: Text) -> None:
    import pyarrow.parquet

    prompts = [f"SUBREDDIT: r/a\nTITLE: {text(60)}\nPOST: {text(1300)}\nTL;DR: " for _ in range(rows)]
    pyarrow.parquet.write_table(
        pyarrow.table({"prompt": prompts, "label": [text(140) for _ in prompts]}), path
    )


def newsqa(path: Path, rows: int, text: Text) -> None:
    with gzip.open(path, "wt", compresslevel=1) as file:
        for first in range(0, rows, 8):
            context = text(3000)
            answers = [{"text": context[:20], "char_spans": [[0, 19]]}]
            qas = [{"qid": first + n, "question": text(40), "detected_answers": answers} for n in range(8)]
            file.write(json.dumps({"context": context, "qas": qas}) + "\n")


def mlqa(path: Path, rows: int, text: Text) -> None:
    def article(n: int) -> dict[str, Any]:
        context = text(900)
        qa = {"id": n, "question": text(40), "answers": [{"text": context[:20], "answer_start": 0}]}
        return {"title": str(n), "paragraphs": [{"context": context, "qas": [qa]}]}

    path.write_text(json.dumps({"data": [article(n) for n in range(rows)]}))


def gyafc(path: Path, rows: int, text: Text) -> None:
    names = ("Entertainment_Music/train/informal", "Entertainment_Music/train/formal")
    write_zip(path, {name: (text(55) for _ in range(rows)) for name in names})


def own_table(path: Path, rows: int, text: Text) -> None:
    write_delimited(path, chain([("input", "target")], ((text(3000), text(60)) for _ in range(rows))), ",")


def own_mails(path: Path, rows: int, text: Text) -> None:
    """A quarter each: one form letter, one text, mails above one disclaimer, and their forwarded copies."""
    form, same, disclaimer = text(400), text(200), text(300)

    def four(number: int) -> list[str]:
        mail = f"{text(200)}\n{disclaimer}"
        return [f"{form} Order {number}.", same, mail, f"See below.\n{mail}"]

    mails = enumerate(chain.from_iterable(map(four, range(rows // 4))))
    write_delimited(path, chain([("id", "input", "target")], ((*mail, text(60)) for mail in mails)), ",")


CASES = {  # the generator, the file's name, and the smaller number of rows
    "mscoco": (mscoco, "captions.json", 3000),
    "parabank1": (parabank1, "parabank.zip", 80_000),
    "parabank2": (parabank2, "parabank.zip", 40_000),
    "debatesum": (debatesum, "cards.csv", 1500),
    "tldr": (tldr, "posts.parquet", 2000),
    "newsqa": (newsqa, "questions.jsonl.gz", 2400),
    "mlqa": (mlqa, "questions.json", 1200),
    "gyafc_em": (gyafc, "corpus.zip", 5000),
    "table": (own_table, "pool.csv", 10_000),  # a user's own, with rows of 3 kB
    "mails": (own_mails, "pool.csv", 10_000),  # a user's own, full of templates and near copies
}


def generate(name: str, path: Path, rows: int) -> None:
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(5000)]
    prose = " ".join(generator.choices(words, k=2_000_000))

    def text(length: int) -> str:
        start = int(generator.random() * (len(prose) - length))
        return prose[start : start + length]

    CASES[name][0](path, rows, text)


def preparation(name: str, path: Path, max_pairs: int) -> Work:
    def half_pass(clusters: Any, pairs: Any) -> list[list[float]]:
        return [[ord(texts[0][-1]) % 2] * len(some) for texts, some in zip(clusters, pairs, strict=True)]

    for library in ("filelock", "pyarrow.parquet") if name == "tldr" else ("filelock",):
        import_module(library)  # before the clock starts
    os.environ["AL4NLG_CACHE"] = str(path.parent / "cache")
    if name in ("table", "mails"):
        import_module("data_prep.near_copies")
        spec = DatasetSpec(name=name, task="summarization", pool=path)
    else:
        spec = DatasetSpec(name=name, files=(path,), max_pairs=max_pairs if "parabank" in name else None)
    return partial(prepare, spec, path.parent / "out", test_size=1500, raw=None, score_clusters=half_pass)


def measure(name: str, rows: int, max_pairs: int) -> tuple[Usage, int]:
    """What the preparation takes, and the bytes of the examples that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        generate(name, path := Path(folder, CASES[name][1]), rows)
        usage = timed_alone(partial(preparation, name, path, max_pairs), f"{name}, {rows:,} rows")
        return usage, sum(file.stat().st_size for file in path.parent.glob("out/*.jsonl"))


def corpus_cells(name: str, scale: float) -> Cells:
    rows, max_pairs = round(CASES[name][2] * scale), round(MAX_PAIRS * scale)
    (small, small_bytes), (large, large_bytes) = (measure(name, n, max_pairs) for n in (rows, 10 * rows))
    return {
        "corpus": f"`{name}`",
        "rows": f"{rows:,} → {10 * rows:,}",
        "CPU seconds": f"{small.cpu_seconds:.2f} → {large.cpu_seconds:.2f}",
        "time ratio": f"{large.cpu_seconds / small.cpu_seconds:.1f}",
        "added peak memory, MB": " → ".join(f"{one.added_bytes / 1e6:.0f}" for one in (small, large)),
        "examples written, MB": f"{small_bytes / 1e6:.1f} → {large_bytes / 1e6:.1f}",
    }


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--scale", default=1.0, help="Multiply the rows and ParaBank's cap.")
def main(names: tuple[str, ...], scale: float) -> None:
    for line in table(corpus_cells(name, scale) for name in names or CASES):
        click.echo(line)


if __name__ == "__main__":
    main()
