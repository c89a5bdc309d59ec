import pytest

from data_prep.prepare import prepare
from data_prep.prepared import load_prepared
from data_prep.spec import DatasetSpec
from tests.support.upstream import upstream, word_overlap  # noqa: F401


@pytest.fixture(autouse=True)
def _loopback_only(upstream):  # noqa: F811
    """No test here can reach a real host or the user's cache."""


@pytest.fixture
def make(tmp_path):
    """Prepare and load a dataset, in a new folder unless `into` names one."""

    def make(name, *, into=None, test_size=10, raw=None, scorer=word_overlap, **settings):
        folder = tmp_path / (into or f"out{len(list(tmp_path.glob('out*')))}")
        spec = DatasetSpec(name=name, **settings)
        record = prepare(spec, folder, test_size=test_size, raw=raw, score_clusters=scorer)
        data = load_prepared(folder)
        assert data.record == record
        assert record.rows_read == record.kept + sum(record.dropped.values())
        assert all(count > 0 for count in record.dropped.values())
        assert (record.train, record.test) == (len(data.train), len(data.test))
        assert len({example.id for example in data.train + data.test}) == record.kept
        pool, test = ({(e.input, e.extras) for e in examples} for examples in (data.train, data.test))
        assert not pool & test
        return data

    return make


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
