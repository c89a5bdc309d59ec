import json
import shutil
import subprocess

import pytest

from paper_figures.draw import draw
from paper_figures.markup import Column, PrintedTable, latex, markdown
from tests.support.made_up import AWKWARD, NINE, RECORD, make, read_csv


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    out = make(tmp_path_factory.mktemp("tables"), NINE, done=lambda dataset, *_: dataset != "gyafc_fr")
    draw(out, ["table1", "table2"])
    return out / "figures"


def test_table_1_has_a_row_for_each_task(figures):
    assert (figures / "table1.md").read_text().splitlines()[4:] == [
        "| Paraphrase generation | MSCOCO, ParaBank 1, ParaBank 2 | iBLEU |",
        "| Summarization | DebateSum, Reddit TL;DR | ROUGE-L |",
        "| Question generation | NewsQA, MLQA | BLEU |",
        r"| Formality | GYAFC E\&M, GYAFC F\&R (not run) | G-Score |",
    ]
    assert [row["status"] for row in read_csv(figures / "table1.csv")] == ["complete"] * 8 + ["not run"]


def test_table_2_shows_the_prompts_that_the_run_used(figures):
    assert (figures / "table2.md").read_text().splitlines()[5:7] == [
        "| Summarization | DebateSum | Here is a text: {input}<br>Do summarization: |",
        "| Summarization | Reddit TL;DR | {input} |",
    ]
    assert read_csv(figures / "table2.csv")[0]["prompt"] == "Here is a text: {input}\nDo paraphrase:"


def test_the_preparation_record_sets_our_counts_beside_the_paper_s(figures):
    first, *_, last = read_csv(figures / "table1_data.csv")
    counts = [first[name] for name in ("rows_read", "dropped", "kept", "paper_count")]
    assert counts == ["19700000", "19650000", "50000", "more than 13K"]
    assert first["dropped_why"] == "empty text: 1000; no pair passes the filter: 19649000"
    assert (first["sha256"], first["licence"]) == ("ab" * 32, "CC BY 4.0")
    assert "| 19,700,000 clusters |" in (figures / "table1_data.md").read_text()
    assert set(last.values()) == {"gyafc_fr", "", "not prepared"}


def test_only_a_stand_in_for_one_of_the_paper_s_corpora_is_marked(tmp_path, monkeypatch):
    monkeypatch.setitem(RECORD, "upstream", False)
    draw(make(tmp_path, {"mlqa": NINE["mlqa"], "mine": ("Mine", "summarization", "rouge_l")}), ["table1"])
    rows = (tmp_path / "figures/table1_data.md").read_text().splitlines()[4:]
    marked = {row.split(" | ")[0]: "(not the upstream release)" in row for row in rows}
    assert marked == {"| MLQA": True, "| Mine": False}


@pytest.mark.parametrize("stem", ["table1", "table1_data", "table2"])
@pytest.mark.parametrize("suffix", ["md", "tex"])
def test_every_table_says_what_it_shows(figures, stem, suffix):
    text = (figures / f"{stem}.{suffix}").read_text()
    assert "model no/model" in text
    assert "Incomplete: 288 of 324 rounds run." in text


def test_names_stay_text():
    table = PrintedTable("Table 1", "5%", [Column("Name", 1)], [[AWKWARD + "\n--`"]])
    assert markdown(table).splitlines()[-1] == (
        r"| \$x^2\$ \& 50%\_of \<b\>#1\</b\> {a\|b} \\input \~\[\*\]<br>--\` |"
    )
    assert (
        r"\$x\textasciicircum{}2\$ \& 50\%\_of \textless{}b\textgreater{}\#1\textless{}/b\textgreater{} "
        r"\{a\textbar{}b\} \textbackslash{}input \textasciitilde{}{[}{*}{]}"
        r"\par -{}-{}\textasciigrave{} \\"
    ) in latex(table).splitlines()
    assert r"\caption{5\%}" in latex(table)


@pytest.fixture
def beyond_ascii(tmp_path):
    path = (
        make(tmp_path, {"mine": ("Почта", "summarization", "rouge_l")}, name="año 東京")
        / "results/study.json"
    )
    study = json.loads(path.read_text())
    study["datasets"][0]["prompt"] = "In ≤ 20 words, “ñ” λ 🙂\u200b\x1b\x7f: {input}"
    path.write_text(json.dumps(study))
    draw(tmp_path, ["table2"])
    return tmp_path / "figures/table2.tex"


def test_a_character_beyond_ascii_stays_and_gets_a_stand_in(beyond_ascii):
    text = beyond_ascii.read_text("utf-8")
    assert "In ≤ 20 words" in text
    assert r"{≤}\endcsname{\ensuremath{\leq}}" in text
    assert all(code in text for code in ("U+041F", "U+6771", "U+1F642", "U+001B"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_such_a_table_compiles(beyond_ascii):
    document = (
        r"\documentclass{article}\usepackage{array,booktabs}\usepackage[T1]{fontenc}"
        r"\begin{document}\input{table2}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-jobname=paper", document]
    result = subprocess.run(command, cwd=beyond_ascii.parent, capture_output=True, input=b"", check=False)
    assert result.returncode == 0, result.stdout.decode(errors="replace")
