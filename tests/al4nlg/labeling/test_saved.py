"""A saved model is passed on, so it holds no path of the machine that made it."""

import json

from al4nlg import Session
from tests.support.made_up import write_csv
from tests.support.workbench import al4nlg


def test_no_file_names_a_local_path_or_a_row(tmp_path, wordy_t5):
    rows = [(f"person{n}@example.org", f"the cat {'sat ' * n}", "the cat") for n in range(4)]
    write_csv(tmp_path / "labels.csv", ["id", "input", "target"], rows)
    (tmp_path / "mine.py").write_text("def score(outputs, references, inputs): return 1")
    keys = {"task": "summarization", "model": wordy_t5, "metric": f"{tmp_path}/mine.py:score", "epochs": 1}
    Session(labeled=tmp_path / "labels.csv", **keys).save(tmp_path / "saved")

    for path in (tmp_path / "saved").iterdir():
        assert [
            text for text in (tmp_path.parent.name, "@example") if text.encode() in path.read_bytes()
        ] == []
    recipe = json.loads((tmp_path / "saved/al4nlg.json").read_text())
    assert (wordy_t5.endswith(f"/{recipe['trained']['model']}"), recipe["metric"]) == (True, "mine.py:score")
    result = al4nlg("predict", tmp_path / "saved", tmp_path / "labels.csv", "--output", tmp_path / "out.csv")
    assert result.exit_code == 0, result.output
