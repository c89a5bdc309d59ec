"""How preparation scales: each corpus at two sizes, on generated text, each run in a process of its own.

    python -m repro.bench.readers [CORPUS...] [--scale X]

The filter gets a scorer that takes no time, so the figures leave out BERTScore.
"""

import csv
import gzip
import json
import multiprocessing
import os
import random
import string
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import click

from data_prep.csv_writing import write_delimited
from data_prep.prepare import prepare
from data_prep.spec import DatasetSpec
from repro.run.memory import peak_main_memory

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


def table(path: Path, rows: int, text: Text) -> None:
    write_delimited(path, chain([("input", "target")], ((text(3000), text(60)) for _ in range(rows))), ",")


CASES = {  # the generator, the file's name, and the smaller number of rows
    "mscoco": (mscoco, "captions.json", 3000),
    "parabank1": (parabank1, "parabank.zip", 80_000),
    "parabank2": (parabank2, "parabank.zip", 40_000),
    "debatesum": (debatesum, "cards.csv", 1500),
    "tldr": (tldr, "posts.parquet", 2000),
    "newsqa": (newsqa, "questions.jsonl.gz", 2400),
    "mlqa": (mlqa, "questions.json", 1200),
    "gyafc_em": (gyafc, "corpus.zip", 5000),
    "table": (table, "pool.csv", 10_000),  # a user's own, with rows of 3 kB
}


def generate(name: str, path: Path, rows: int) -> None:
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(5000)]
    prose = " ".join(generator.choices(words, k=2_000_000))

    def text(length: int) -> str:
        start = int(generator.random() * (len(prose) - length))
        return prose[start : start + length]

    CASES[name][0](path, rows, text)


def measure(name: str, path: Path, max_pairs: int) -> tuple[float, float, float]:
    """CPU seconds, the megabytes by which the peak grew, and the megabytes of examples written."""
    import filelock  # noqa: F401  (libraries are loaded before the clock starts)

    if name == "tldr":
        import pyarrow.parquet  # noqa: F401

    def half_pass(clusters: Any, pairs: Any) -> list[list[float]]:
        return [[ord(texts[0][-1]) % 2] * len(some) for texts, some in zip(clusters, pairs, strict=True)]

    os.environ["AL4NLG_CACHE"] = str(path.parent / "cache")
    if name == "table":
        spec = DatasetSpec(name=name, task="summarization", pool=path)
    else:
        spec = DatasetSpec(name=name, files=(path,), max_pairs=max_pairs if "parabank" in name else None)
    before, started = peak_main_memory(), time.process_time()
    prepare(spec, path.parent / "out", test_size=1500, raw=None, score_clusters=half_pass)
    seconds, grown = time.process_time() - started, (peak_main_memory() - before) / 1e6
    return seconds, grown, sum(file.stat().st_size for file in path.parent.glob("out/*.jsonl")) / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run(name: str, rows: int, max_pairs: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, CASES[name][1])
        in_new_process(generate, name, path, rows)
        return in_new_process(measure, name, path, max_pairs)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--scale", default=1.0, help="Multiply the rows and ParaBank's cap.")
def main(names: tuple[str, ...], scale: float) -> None:
    click.echo("| corpus | rows | CPU seconds | time ratio | added peak memory, MB | examples written, MB |")
    click.echo("|---|---|---|---|---|---|")
    for name in names or CASES:
        rows = round(CASES[name][2] * scale)
        small, large = (run(name, n, round(MAX_PAIRS * scale)) for n in (rows, 10 * rows))
        click.echo(
            f"| `{name}` | {rows:,} → {10 * rows:,} | {small[0]:.2f} → {large[0]:.2f} "
            f"| {large[0] / small[0]:.1f} | {small[1]:.0f} → {large[1]:.0f} "
            f"| {small[2]:.1f} → {large[2]:.1f} |"
        )


if __name__ == "__main__":
    main()
