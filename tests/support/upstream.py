"""Small releases of all nine corpora in their upstream layout, and a loopback server to fetch them from.

Import the `upstream` fixture into a test module or conftest.py. In that process, downloads then come
from the server and pass the hash check, and the cache is empty. GYAFC's archive lies in `upstream.raw`.
"""

import csv
import gzip
import hashlib
import io
import json
import threading
import zipfile
from collections import defaultdict
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from data_prep import hashing
from data_prep.corpora import CORPORA
from repro.study import PAPER_DATASETS

NINE = list(PAPER_DATASETS)
TRAIN, TEST = range(30), range(30, 40)

_PEOPLE = ("baker", "pilot", "farmer", "doctor", "singer", "tailor", "miner", "judge")
_THINGS = ("ladder", "basket", "lamp", "map", "kettle", "drum", "rope")
_PLACES = ("river", "market", "station", "harbour", "bridge")


def words(n):
    """A person, a thing and a place; no two of the first 280 are alike."""
    return _PEOPLE[n % 8], _THINGS[n % 7], _PLACES[n % 5]


def sentence(n, verb="carries"):
    person, thing, place = words(n)
    return f"The old {person} {verb} a heavy {thing} down to the {place} every morning."


def story(n):
    person, thing, place = words(n)
    return f"{sentence(n)} Nobody at the {place} knows why. The {person} says that the {thing} was a gift."


def word_overlap(clusters, pairs):
    """A cheap stand-in for BERTScore: the share of a sentence's words that the other has too."""
    sets = [[set(text.split()) for text in cluster] for cluster in clusters]
    return [[len(s[i] & s[j]) / len(s[i]) for i, j in some] for s, some in zip(sets, pairs, strict=True)]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


def captions(numbers):
    """Each image has one close pair, and its captions are not adjacent."""
    texts = (sentence, lambda n: f"Someone with a {words(n)[1]}.\n", lambda n: sentence(n, "takes"))
    annotations = [
        {"image_id": n, "id": 3 * n + k, "caption": text(n)} for k, text in enumerate(texts) for n in numbers
    ]
    return json.dumps(
        {"images": [{"id": n, "file_name": f"{n}.jpg"} for n in numbers], "annotations": annotations}
    )


def cards(rows):
    """DebateSum V3, from (document, extract, abstract)."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["", "Full-Document", "Citation", "Extract", "Abstract", "Tag", "DebateCamp", "Year"])
    writer.writerows(
        [n, document, "Nobody", *texts, "", "", 2020] for n, (document, *texts) in enumerate(rows)
    )
    return buffer.getvalue()


def posts(numbers):
    import pyarrow
    import pyarrow.parquet

    prompts = [f"SUBREDDIT: r/town\nTITLE: About a {words(n)[1]}\nPOST: {story(n)}\nTL;DR: " for n in numbers]
    table = pyarrow.table({"prompt": prompts, "label": [f"A {words(n)[0]} has a habit." for n in numbers]})
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table, buffer)
    return buffer.getvalue()


def questions(n):
    """Two of (id, question, answer, its offset) about `story(n)`."""
    person, thing, _ = words(n)
    asked = {person: f"Who carries a {thing}?", thing: f"What does the {person} carry?"}
    return [
        (f"q{n}-{answer}", question, answer, story(n).index(answer)) for answer, question in asked.items()
    ]


def mrqa(numbers):
    def qa(name, question, answer, start):
        detected = [{"text": answer, "char_spans": [[start, start + len(answer) - 1]]}]
        return {"qid": name, "question": question, "answers": [answer], "detected_answers": detected}

    articles = [{"context": story(n), "qas": [qa(*fields) for fields in questions(n)]} for n in numbers]
    return lines(map(json.dumps, [{"header": {"dataset": "NewsQA"}}, *articles]))


def squad(numbers):
    def qa(name, question, answer, start):
        return {"id": name, "question": question, "answers": [{"text": answer, "answer_start": start}]}

    def article(n):
        paragraph = {"context": story(n), "qas": [qa(*fields) for fields in questions(n)]}
        return {"title": f"Story {n}", "paragraphs": [paragraph]}

    return json.dumps({"version": 1.0, "data": [article(n) for n in numbers]})


def gyafc():
    def informal(n):
        return "omg that {} is lugging a {} 2 the {} lol".format(*words(n))

    members = {}
    for domain, shift in (("Entertainment_Music", 0), ("Family_Relationships", 100)):
        files = {
            "train/informal": [informal(n + shift) for n in TRAIN],
            "train/formal": [sentence(n + shift) for n in TRAIN],
        }
        for split, numbers in (("test", TEST), ("tune", range(40, 50))):
            files[f"{split}/informal"] = [informal(n + shift) for n in numbers]
            files[f"{split}/formal"] = [f"This is input {n} of the other direction." for n in numbers]
            for k, verb in enumerate(("carries", "takes", "brings", "conveys")):
                files[f"{split}/formal.ref{k}"] = [sentence(n + shift, verb) for n in numbers]
        for name, texts in files.items():
            members[f"__MACOSX/{domain}/{name}"] = b"\0\5\x16\7"
            members[f"GYAFC_Corpus/{domain}/{name}"] = lines(texts)
    return zipped(members)


def disfluent(numbers):
    questions = {
        f"q{n}": {"original": f"Who has map {n}?", "disfluent": f"Where no who has map {n}?"} for n in numbers
    }
    return json.dumps(questions).encode()


def spoken(numbers):
    def request(n):
        marked = f"wake me at [time : {n}] on [date : day {n}]" if n % 2 else f"is alarm {n} on"
        said = f"wake me at {n} on day {n}" if n % 2 else marked
        intent = {"scenario": "alarm", "action": "set" if n % 2 else "query"}
        return json.dumps({"slurp_id": n, "sentence": said, "sentence_annotation": marked, **intent})

    return lines(map(request, numbers)).encode()


@cache
def release_files():
    """The content of every upstream file, by its path under raw/."""
    everything = [*TRAIN, *TEST]
    tldr_train, tldr_test = (release.name for release in CORPORA["tldr"].releases)
    parabank1 = lines(f"{sentence(n)}\t{sentence(n, 'takes')}" for n in everything)
    parabank2 = lines(
        f"{1 - n / 50}\t{sentence(n)}\tIt is heavy.\t{sentence(n, 'brings')}" for n in everything
    )
    debates = ((f"{story(n)}\nSo it goes.", story(n), f"A {words(n)[1]} matters") for n in everything)
    return {
        "mscoco/annotations_trainval2017.zip": zipped(
            {
                "annotations/instances_val2017.json": "{}",
                "annotations/captions_train2017.json": captions(TRAIN),
                "annotations/captions_val2017.json": captions(TEST),
            }
        ),
        "parabank1/parabank-1.0-5m-diverse.zip": zipped(
            {"parabank-1.0-small-diverse/parabank.5m.tsv": parabank1}
        ),
        "parabank2/parabank-2.0.zip": zipped({"parabank2.tsv": parabank2}),
        "debatesum/DebateSumV3.csv": cards(debates).encode(),
        f"tldr/{tldr_train}": posts(TRAIN),
        f"tldr/{tldr_test}": posts(TEST),
        "newsqa/train/NewsQA.jsonl.gz": gzip.compress(mrqa(range(15)).encode(), mtime=0),
        "newsqa/dev/NewsQA.jsonl.gz": gzip.compress(mrqa(range(15, 20)).encode(), mtime=0),
        "mlqa/MLQA_V1.zip": zipped(
            {
                "MLQA_V1/test/test-context-en-question-de.json": "{}",
                "MLQA_V1/test/test-context-en-question-en.json": squad(range(15)),
                "MLQA_V1/dev/dev-context-en-question-en.json": squad(range(15, 20)),
            }
        ),
        "gyafc/GYAFC_Corpus.zip": gyafc(),
        "disflqa/train.json": disfluent(range(200)),
        "disflqa/test.json": disfluent(range(200, 210)),
        "slurp/devel.jsonl": spoken(TRAIN),
        "slurp/test.jsonl": spoken(TEST),
    }


def write_releases(raw, prefix=""):
    """Put the releases whose path begins with `prefix` where --raw looks for them."""
    for name, content in release_files().items():
        if name.startswith(prefix):
            (raw / name).parent.mkdir(parents=True, exist_ok=True)
            (raw / name).write_bytes(content)
    return raw


class Upstream(ThreadingHTTPServer):
    def __init__(self, raw):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.raw = raw
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files = dict(release_files())
        self.faults = defaultdict(list)  # for a file's next requests: "cut", or a status
        self.requests = []
        self.names = {
            urlsplit(release.address).path: f"{corpus.folder}/{release.name}"
            for corpus in CORPORA.values()
            for release in corpus.releases
            if release.address
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.server.names.get(urlsplit(self.path).path)
        self.server.requests.append(name)
        faults = self.server.faults[name]
        fault = faults.pop(0) if faults else None
        if name not in self.server.files or isinstance(fault, int):
            self.send_error(fault or 404)
            return
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("upstream")
    published = {
        path: hashlib.sha256(release_files()[path.removeprefix("raw/")]).hexdigest()
        for path in hashing.published_hashes()
        if path.startswith("raw/")
    }
    monkeypatch.setattr(hashing, "published_hashes", lambda: published)
    for name in ("debatesum", "tldr"):
        monkeypatch.setitem(CORPORA, name, replace(CORPORA[name], rows=len(TRAIN) + len(TEST)))
    monkeypatch.setattr("data_prep.fetch.download.sleep", lambda _: None)  # no wait between tries
    with Upstream(write_releases(folder / "raw", "gyafc/")) as server:
        monkeypatch.setenv("AL4NLG_MIRROR", server.address)
        monkeypatch.setenv("AL4NLG_CACHE", str(folder / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()
