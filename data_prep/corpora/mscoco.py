"""MSCOCO (Lin et al., 2014): the captions of one image are a cluster of paraphrases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.corpora.corpus import Corpus, ReleasePart, archive
from data_prep.corpora.rows import SentenceCluster, Tally, json_list, parsed, text
from data_prep.files import Member
from data_prep.hashing import short_hash
from data_prep.tasks import TASKS


def read(members: Sequence[Member], tally: Tally, **_: object) -> Iterator[SentenceCluster]:
    """The images in seeded order. An image's captions are scattered, so all are gathered first."""
    captions = defaultdict(list)
    annotations = Tally()
    for member in members:
        rows = enumerate(json_list(member, "annotations", _without_image_details), 1)
        expected = "image_id, id and caption"
        for image, number, caption in parsed(
            member, rows, _caption, annotations, expected=expected, place="annotation"
        ):
            captions[image].append((number, caption))
    # A malformed annotation belongs to no image, so it counts as a row of its own.
    tally.read += len(captions) + annotations.dropped.total()
    tally.dropped += annotations.dropped
    for image in sorted(captions, key=lambda image: short_hash("mscoco", image)):
        sentences = dict.fromkeys(caption for _, caption in sorted(captions.pop(image)) if caption)
        yield SentenceCluster(image, tuple(sentences))


def _without_image_details(fields: dict[str, Any]) -> dict[str, Any] | None:
    return None if "file_name" in fields and "caption" not in fields else fields


def _caption(fields: dict[str, Any]) -> tuple[str, int, str]:
    return str(int(fields["image_id"])), int(fields["id"]), " ".join(text(fields["caption"]).split())


CORPORA = [
    Corpus(
        "mscoco",
        "MSCOCO",
        TASKS["paraphrase"],
        licence="CC BY 4.0",
        unit="images",
        paper_count="more than 13K",
        releases=(
            archive(
                "http://images.cocodataset.org/annotations/annotations_trainval2017.zip",
                ReleasePart("captions_train2017.json", "annotations"),
                ReleasePart("captions_val2017.json", "annotations"),
            ),
        ),
        filtered=True,
        read=read,
        download_mb=250,
        prepared_mb=3,
    )
]
