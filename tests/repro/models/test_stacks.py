"""Both stacks must give these values, which were recorded on the paper's."""

from pathlib import Path

import pytest

from data_prep.examples import Example, read_examples
from data_prep.tasks import TASKS
from repro.metrics import make_metric
from repro.models.engines import load_learner
from repro.models.learner import EngineSettings
from repro.models.tokens import Codec

OUTPUTS = [
    "a city council has voted to close the old bridge to cars",
    "if you want to roll out the dough, you can use a rolling pin.",
    "the train leaves from the airport",
    "Sound travels much faster through water than it does through air.",
    "i am sorry that your parcel arrived later than promised.",
    "I forgot to get my birthday present.",
]
SCORES = {"bleu": 5.17298745, "ibleu": -4.95258165, "rouge_l": 27.2406015}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_zero_shot_outputs_and_scores(flan_t5_small, engine):
    examples = read_examples(Path(__file__).parents[3] / "data_prep/embedded/paraphrases.jsonl")[:6]
    learner = load_learner(engine, flan_t5_small, EngineSettings(max_new_tokens=24))
    outputs = [output.text for output in learner.generate([TASKS["paraphrase"].prompt(e) for e in examples])]
    assert outputs == OUTPUTS
    assert {
        name: make_metric(name, "cpu").corpus(outputs, examples).value for name in SCORES
    } == pytest.approx(SCORES)


def test_a_lone_space_token_at_the_start_of_a_context_goes_with_it(flan_t5_small):
    """T5 spells "a" as a space and a letter, and the stacks disagree on where that space lies."""
    codec = Codec(flan_t5_small, EngineSettings(max_input_tokens=40))
    example = Example("1", "a word" + " word" * 99 + " heron" + " other" * 99, (), answer="heron")
    (ids,) = codec.encode_prompts([TASKS["question_generation"].prompt(example)])
    assert codec.tokenizer.convert_ids_to_tokens(ids[4:6]) == [":", "▁word"]
