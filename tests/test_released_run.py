"""An output folder that a release left half finished goes on as if nothing had changed."""

import shutil

import pytest

from tests.support.workbench import ROOT, al4nlg, read_csv


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "missing_rounds", "rows"),
    [
        ("9228b25", 5, 7 * 3),  # three strategies lack their second round, and Oracle both
        ("584f2ac", 4, 4 * 4),  # the user's strategy lacks its last round, and Core-Set all three
    ],
)
def test_it_goes_on_to_verified_figures_with_nothing_computed_again(tmp_path, release, missing_rounds, rows):
    folder = shutil.copytree(ROOT / "tests/fixtures/released_run", tmp_path / "copy")
    out = folder / release
    stored = {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for pattern in ("records/**/*.jsonl", "records/*/shared/*", "data/*/*.jsonl")
        for path in out.glob(pattern)
    }
    scores, embeddings = read_csv(out / "results/scores.csv"), set(out.glob("records/*/shared/*-embed.npy"))

    result = al4nlg("reproduce", folder / f"{release}.toml", "--out", out, "--device", "cpu", "--threads", 1)

    assert (result.exit_code, "Verified: all" in result.output) == (0, True), result.output
    assert stored == {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in stored}
    assert set(out.glob("records/*/shared/*-embed.npy")) == embeddings  # the shared work was found again
    assert sum(log.read_text().count(" round ") for log in (out / "logs").iterdir()) == missing_rounds
    now = [{key: row[key] for key in scores[0]} for row in read_csv(out / "results/scores.csv")]
    assert len(now) == rows
    assert all(row in now for row in scores)
    assert (out / "figures/fig1.pdf").is_file()
