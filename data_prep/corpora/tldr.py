"""Reddit TL;DR (Völske et al., 2017; Stiennon et al., 2020), as CarperAI's Parquet or OpenAI's JSONL."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from data_prep.corpora.corpus import Corpus, hub_file
from data_prep.corpora.rows import CorpusRow, Tally, json_object, numbered_lines, parsed, plain_example, text
from data_prep.files import Member
from data_prep.hashing import wording
from data_prep.tasks import TASKS

_EXPECTED = "prompt and label, or subreddit, title, post and summary"


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        if member.path.suffix.lower() == ".parquet":
            rows = enumerate(_parquet_rows(member), 1)
            yield from parsed(member, rows, _post, tally, expected=_EXPECTED, place="row")
        else:
            lines = numbered_lines(member)
            yield from parsed(member, lines, lambda line: _post(json_object(line)), tally, expected=_EXPECTED)


def _parquet_rows(member: Member) -> Iterator[dict[str, Any]]:
    with member.parquet() as file:
        for batch in file.iter_batches(batch_size=1000, use_threads=False):
            yield from batch.to_pylist()


def _post(fields: dict[str, Any]) -> CorpusRow:
    """The input stops before "TL;DR:", which the task's template adds, so that shortening cannot cut it."""
    if "prompt" in fields:
        source, summary = text(fields["prompt"]).strip().removesuffix("TL;DR:"), fields["label"]
        _, marker, post = source.partition("\nPOST:")
        post = post if marker else source
    else:
        subreddit, title, post = (text(fields[key]).strip() for key in ("subreddit", "title", "post"))
        source = f"SUBREDDIT: r/{subreddit.removeprefix('r/')}\nTITLE: {title}\nPOST: {post}"
        summary = fields["summary"]
    example = plain_example(source if post.strip() else "", text(summary), name=fields.get("id"))
    return CorpusRow(example, wording(post))  # people post one text to several subreddits


_REPOSITORY = "CarperAI/openai_summarize_tldr"
CORPORA = [
    Corpus(
        "tldr",
        "Reddit TL;DR",
        replace(TASKS["summarization"], template="{input}\nTL;DR:"),
        licence="CC BY 4.0",
        unit="posts",
        paper_count="more than 123K",
        releases=(
            hub_file(_REPOSITORY, "data/train-00000-of-00001-e8c59e5cf7bce1c0.parquet"),
            hub_file(_REPOSITORY, "data/test-00000-of-00001-59ffb27399371eac.parquet", "test"),
        ),
        rows=116_722 + 6_553,
        read=read,
        download_mb=120,
        prepared_mb=190,
        sentences=(25, 3),
    )
]
