import errno
import os
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pytest

from paper_figures.draw import draw
from repro.errors import ResultsError
from tests.support.made_up import make, scores_alone

pytestmark = pytest.mark.filterwarnings("error")


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def contents(out):
    return {path.name: path.read_bytes() for path in (out / "figures").iterdir()}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    out = make(tmp_path_factory.mktemp("drawn"))
    return out, draw(out)


@pytest.mark.slow
def test_no_names_means_every_file(drawn):
    out, written = drawn
    names = ("verdicts", *(f"fig{number}" for number in range(1, 8)))
    figures = {f"{name}.{suffix}" for name in names for suffix in ("pdf", "png", "csv")}
    stems = ("table1", "table1_data", "table2", "claims", "baselines", "costs")
    tables = {f"{stem}.{suffix}" for stem in stems for suffix in ("md", "tex", "csv")}
    assert set(contents(out)) == figures | tables | {
        "fig1_repetitions.csv",
        "verdicts_repetitions.csv",
        "drawn_with.txt",
    }
    assert sorted(written) == sorted([*(out / "figures").iterdir(), out / "report.html"])


@pytest.mark.slow
def test_another_process_with_other_settings_and_row_order_writes_the_same_bytes(drawn, tmp_path):
    for path in (make(tmp_path) / "results").glob("*.csv"):
        header, *rows = path.read_text().splitlines(keepends=True)
        path.write_text(header + "".join(reversed(rows)))
    settings = tmp_path / "matplotlibrc"
    settings.write_text("text.usetex: True\nfont.size: 30\nsavefig.bbox: tight\nfigure.facecolor: red\n")
    names = ["verdicts", "fig1", "fig3", "fig4", "fig7", "table1", "claims", "costs"]  # one of each kind
    code = f"import sys, pathlib, paper_figures.draw as d; d.draw(pathlib.Path({str(tmp_path)!r}), {names})"
    code += "; print('matplotlib.pyplot' in sys.modules)"
    process = python(code, MATPLOTLIBRC=str(settings), PYTHONHASHSEED="7", SOURCE_DATE_EPOCH="1")
    assert (process.stdout, process.stderr) == ("False\n", "")
    ours, theirs = contents(drawn[0]), contents(tmp_path)
    assert len(theirs) == 30
    assert [name for name in theirs if ours[name] != theirs[name]] == []


@pytest.mark.slow
def test_scores_alone_give_six_figures_and_leave_the_caller_s_settings(tmp_path, caplog):
    with mpl.rc_context({"font.size": 31}):
        written = draw(scores_alone(make(tmp_path)))
        assert mpl.rcParams["font.size"] == 31
    assert [path.stem for path in written if path.suffix == ".pdf"] == [
        "verdicts",
        *(f"fig{n}" for n in (1, 2, 3, 6, 7)),
    ]
    assert [message.split()[0] for message in caplog.messages] == ["fig4", "fig5", "table1", "table2"]


@pytest.mark.parametrize(
    ("build", "name", "message"),
    [
        (make, "fig8", "no figure or table 'fig8'; choose from verdicts, overall, fig1"),
        (make, "overall", "cannot draw overall: it averages several datasets"),
        (make, "words", "cannot draw words: scores.csv does not count the labeled words"),
        (lambda out: make(out, analysis_batch=0), "fig5", "cannot draw fig5: .*analysis_batch = 0"),
        (lambda out: scores_alone(make(out)), "fig4", "cannot draw fig4: .*batches.csv"),
        (lambda out: scores_alone(make(out)), "table2", "cannot draw table2: .*study.json"),
    ],
)
def test_a_named_output_that_cannot_be_drawn_is_an_error(tmp_path, build, name, message):
    with pytest.raises(ResultsError, match=message):
        draw(build(tmp_path), [name])
    assert not (tmp_path / "figures").exists()


def test_a_full_disk_leaves_the_old_files_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    draw(make(tmp_path), ["table2"])
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*table2\.md"):
        draw(make(tmp_path, name="other"), ["table2"])
    assert contents(tmp_path) == before


def test_the_command_line_starts_with_no_heavy_library():
    code = "import sys, al4nlg.cli; print(*sys.modules)"
    assert not {"matplotlib", "pandas", "scipy", "torch"} & set(python(code).stdout.split())
