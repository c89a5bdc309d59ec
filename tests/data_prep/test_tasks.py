import pytest

from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.spec import DatasetSpec
from data_prep.tasks import TASKS, make_task
from tests.support.table_files import examples_in, save

ROWS = [["Title", "Body text", "target"], ["Lift", "It sticks {title} daily.", "x"], ["", "No light.", "y"]]


def prompts(tmp_path, task, **columns):
    examples = examples_in(save(tmp_path / "t.csv", ROWS), task, **columns)
    return [task.prompt(example) for example in examples]


def test_a_task_is_never_guessed_from_its_metric():
    keys = {"prompt": "Correct: {input}", "metric": "rouge_l", "language": "de", "clean_up_spaces": False}
    task = DatasetSpec(name="essays", task="grammar correction", pool="p.csv", **keys).resolved_task
    assert (task.name, task.metric, task.language, task.clean_up_spaces) == (
        "grammar correction",
        "rouge_l",
        "de",
        False,
    )
    assert DatasetSpec(name="essays", pool="p.csv", **keys).resolved_task.name == "text generation"
    assert make_task("summarization") == TASKS["summarization"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": "summarisation"}, "Did you mean 'summarization'"),
        ({"task": "titles", "prompt": "{input}"}, "needs a `metric`"),
        ({"task": "titles", "prompt": "Write", "metric": "bleu"}, r"must hold \{input\} once"),
        (
            {"task": "titles", "prompt": "{input} {Target}", "metric": "bleu"},
            "would show the model its target",
        ),
    ],
)
def test_an_incomplete_task_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        DatasetSpec(name="mine", pool="p.csv", **keys)


def test_a_prompt_over_several_columns_shortens_the_longest(tmp_path):
    first, second = prompts(tmp_path, make_task(prompt='{title}: {body text} as {"a": 1} {{b}}'))
    assert (first.before, first.body, first.after) == (
        "Lift: ",
        "It sticks {title} daily.",
        ' as {"a": 1} {{b}}',
    )
    assert second.text.startswith(": No light.")
    renamed = prompts(tmp_path, make_task(prompt="{input} ({a})"), input="Body text", a="title")
    assert renamed[0].text == "It sticks {title} daily. (Lift)"


@pytest.mark.parametrize(
    ("name", "prompt", "columns", "message"),
    [
        ("mine", "{colour} {input}", {}, "no column 'colour'"),
        ("summarization", "{titel} {input}", {}, "no column 'titel'.*Did you mean 'Title'"),
        ("mine", "{title} {input}", {"target": "Title"}, "would show the model its target"),
    ],
)
def test_a_wrong_column_in_a_prompt_is_named(tmp_path, name, prompt, columns, message):
    with pytest.raises(DataError, match=message):
        prompts(tmp_path, make_task(name, prompt=prompt), input="Body text", **columns)


def test_braces_in_the_prompt_of_a_built_in_task_stay_text(tmp_path, caplog):
    task = make_task("summarization", prompt="Answer {like this}: {input}")
    assert prompts(tmp_path, task, input="Body text")[1].text == "Answer {like this}: No light."
    assert "keeps {like this} as text" in caplog.text
    assert task.prompt(Example("1", "a", ())).text == "Answer {like this}: a"


def test_further_columns_are_prepared_and_a_category_is_no_leak(make, tmp_path):
    rows = [["text", "language", "target"], *([f"text {n}", "German", f"t {n}"] for n in range(30))]
    keys = {"task": "translation", "metric": "bleu", "pool": save(tmp_path / "t.csv", rows), "into": "data"}
    data = make("mine", prompt="Say {text} in {language}", **keys)
    assert (data.record.train, data.record.test) == (20, 10)
    assert all({*e.content} == {"", "German", "text" + e.references[0][1:]} for e in data.train)
    with pytest.raises(DataError, match="`prompt columns` was"):
        make("mine", prompt="Say {text}", **keys)
