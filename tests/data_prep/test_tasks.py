import pytest

from data_prep.errors import DataError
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
        ("summarization", "{colour} {input}", {}, "no column 'colour'.*meant as text, write { colour }"),
        ("summarization", "{Urgent?} {input}", {}, "no column 'Urgent"),
        ("summarization", "{titel} {input}", {}, "no column 'titel'.*Did you mean 'Title'"),
        ("mine", "{title} {input}", {"target": "Title"}, "would show the model its target"),
    ],
)
def test_a_wrong_column_in_a_prompt_is_named(tmp_path, name, prompt, columns, message):
    with pytest.raises(DataError, match=message):
        prompts(tmp_path, make_task(name, prompt=prompt), input="Body text", **columns)


@pytest.mark.parametrize("name", ["Q&A", "Urgent?", "Customer's name", "1st reply", "Price (€)", "ग्राहकी"])
@pytest.mark.parametrize("prompt", ["{input} / {%s}", "{Input} / {%s}"])
def test_a_column_may_have_punctuation_in_its_name(tmp_path, name, prompt):
    path = save(tmp_path / "t.csv", [["input", name, "target"], ["a", "yes", "x"], ["a", "no", "y"]])
    task = make_task(prompt=prompt % name)
    assert [task.prompt(example).text for example in examples_in(path, task)] == ["a / yes", "a / no"]


@pytest.mark.parametrize(
    "text",
    [
        '{"title": "..."}',
        "{'title'}",
        '{"a": {"b": []}}',
        "{title: string}",
        "{yes, no}",
        r"\d{3}",
        "{}",
        "{ like this }",
        "{{target}}",
        "f() {return 1;}",
    ],
)
def test_other_braces_stay_text(tmp_path, text):
    task = make_task("summarization", prompt=text + " {input}")
    assert prompts(tmp_path, task, input="Body text")[1].text == text + " No light."


@pytest.mark.parametrize("written", ["{{Tone}}", "{ Tone }", "{Q1: why?}"])
def test_a_column_is_never_left_in_the_prompt_as_text(tmp_path, written):
    path = save(tmp_path / "t.csv", [["input", "Tone", "Q1: why?", "target"], ["a", "b", "c", "x"]])
    with pytest.raises(DataError, match="the prompt's braces around that name are text"):
        examples_in(path, make_task(prompt="{input} " + written))


def test_what_earlier_rules_kept_as_text_stays_text(tmp_path):
    path = save(tmp_path / "t.csv", [["Mail", "Urgent?", "target"], ["a", "yes", "x"]])
    keys = {"name": "summarization", "prompt": "{like this} {Mail} {Urgent?}"}
    [example] = examples_in(path, then := make_task(**keys, table_version=2))
    assert then.prompt(example).text == make_task(**keys).prompt(example).text == "{like this} a {Urgent?}"


def test_further_columns_are_prepared_and_a_category_is_no_leak(make, tmp_path):
    rows = [["text", "language", "target"], *([f"text {n}", "German", f"t {n}"] for n in range(30))]
    keys = {"task": "translation", "metric": "bleu", "pool": save(tmp_path / "t.csv", rows), "into": "data"}
    data = make("mine", prompt="Say {text} in {language}", **keys)
    assert (data.record.train, data.record.test) == (20, 10)
    assert all({*e.content} == {"", "German", "text" + e.references[0][1:]} for e in data.train)
    with pytest.raises(DataError, match="`prompt columns` was"):
        make("mine", prompt="Say {text}", **keys)


def test_a_study_keeps_rows_whose_input_is_empty(make, tmp_path):
    rows = [["instruction", "input", "output"], *([f"Spell {7**n}.", "", str(n)] for n in range(30))]
    keys = {"prompt": "{instruction} {input}", "metric": "chrf", "columns": {"target": "output"}}
    record = make("mine", pool=save(tmp_path / "t.jsonl", rows), **keys).record
    assert (record.train, record.test) == (20, 10)
