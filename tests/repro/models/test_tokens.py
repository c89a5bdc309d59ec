import json
import re

import numpy as np
import pytest
import transformers

from data_prep.examples import Example
from data_prep.tasks import TASKS, Prompt
from repro.errors import ModelError
from repro.models import tokens
from repro.models.batches import length_sorted_batches, training_batches
from repro.models.learner import EngineSettings
from repro.models.tokens import Codec
from tests.support.architectures import bart, byt5
from tests.support.tiny_models import prompts_of, sentences, tiny_gpt2, tiny_t5


def codec_of(checkpoint, limit):
    return Codec(checkpoint, EngineSettings(max_input_tokens=limit))


@pytest.fixture(scope="module")
def codec(flan_t5_small):
    return codec_of(flan_t5_small, 64)


@pytest.mark.parametrize("words_before", [0, 3, 150, 297, 300])
def test_shortening_keeps_the_instruction_the_answers_window_and_eos(codec, words_before):
    context = "word " * words_before + "the purple heron" + " other" * (300 - words_before)
    prompt = TASKS["question_generation"].prompt(Example("1", context, (), answer="purple heron"))
    (ids,) = codec.encode_prompts([prompt])
    (text,) = codec.decode([ids])
    assert len(ids) == 64
    assert ids[-1] == codec.tokenizer.eos_token_id
    assert text.startswith("Here is some context: ")
    assert text.endswith(
        "And an answer: purple heron Given the context, write a question that leads to this answer:"
    )
    assert text.count("purple heron") == 2


def test_the_window_follows_the_answers_offset_not_its_first_mention(codec):
    context = "heron " + "word " * 200 + "purple heron flies" + " other" * 200
    example = Example("1", context, (), answer="heron", answer_start=context.rindex("heron"))
    assert (
        "purple heron flies"
        in codec.decode(codec.encode_prompts([TASKS["question_generation"].prompt(example)]))[0]
    )


def test_a_document_loses_its_end(codec):
    prompt = TASKS["summarization"].prompt(Example("1", "First things" + " word" * 200 + " last", ()))
    (text,) = codec.decode(codec.encode_prompts([prompt]))
    assert text.startswith("Here is a text: First things word")
    assert text.endswith("word Write a short summary for this text:")


def test_a_limit_that_leaves_no_room_is_refused(t5):
    with pytest.raises(ModelError, match="leaves no room"):
        codec_of(t5, 4).encode_prompts([Prompt("here is a text ", "cat", " write")])


def test_long_targets_keep_eos_in_the_papers_recipe(codec):
    short, long = codec.encode_targets(["word", "word " * 200])
    assert (len(short), len(long), short[-1], long[-1]) == (2, 64, 1, 1)


def test_text_that_the_model_cannot_see_is_counted(codec):
    prompts = [Prompt("", body, "") for body in ("plain", "東京", "word " * 100)]
    assert codec.prompt_losses(prompts) == [(False, False), (False, True), (True, False)]


def test_decoding_cleans_up_spaces_on_every_stack(codec):
    assert codec.decode(codec.encode_targets(["Yes , it is ."])) == ["Yes, it is."]


def test_the_clean_up_is_the_same_for_byte_pairs_and_can_be_turned_off(tmp_path):
    checkpoint = bart(tmp_path)
    for clean_up, expected in ((True, "Yes, it is."), (False, "Yes , it is .")):
        codec = Codec(checkpoint, EngineSettings(max_input_tokens=40, clean_up_spaces=clean_up))
        assert codec.decode(codec.encode_targets(["Yes , it is ."])) == [expected]


@pytest.mark.parametrize("words_before", [0, 40, 80])
def test_a_tokenizer_without_offsets_keeps_the_answers_window_too(tmp_path, words_before):
    codec, body = codec_of(byt5(tmp_path), 40), "é " * words_before + "heron" + " b" * (80 - words_before)
    (ids,) = codec.encode_prompts([Prompt("Q: ", body, "\nA:", (2 * words_before, 2 * words_before + 5))])
    (text,) = codec.decode([ids])
    assert (len(ids), ids[-1]) == (40, 1)
    assert re.fullmatch(r"Q:[ é]*heron[ b]*\nA:", text)


def test_a_pool_is_tokenized_once_and_in_pieces(t5, monkeypatch):
    prompts = prompts_of(sentences(60, np.random.default_rng(0), longest=30))
    whole, codec, sizes = codec_of(t5, 20), codec_of(t5, 20), []
    expected = whole.encode_prompts(prompts), whole.prompt_losses(prompts)
    monkeypatch.setattr(tokens, "_PIECE_CHARACTERS", 500)
    tokenize = codec._tokenize
    monkeypatch.setattr(codec, "_tokenize", lambda turns: sizes.append(len(turns)) or tokenize(turns))
    assert codec.encode_prompts(prompts) == codec.encode_prompts(prompts) == expected[0]
    assert sum(sizes) == len(set(prompts))
    assert codec.prompt_losses(prompts) == expected[1]
    assert any(loss.shortened for loss in expected[1])
    assert max(sizes) < 10


def test_a_stream_of_prompts_is_not_kept_for_good(t5, monkeypatch):
    monkeypatch.setattr(tokens, "_KEPT_PROMPTS", 10)
    codec = codec_of(t5, 40)
    for start in range(0, 100, 4):
        assert len(codec.encode_prompts(prompts_of(map(str, range(start, start + 4))))) == 4
        assert len(codec._encoded) <= 14


@pytest.mark.parametrize("build", [tiny_gpt2, tiny_t5])
@pytest.mark.parametrize("place", ["tokenizer_config.json", "chat_template.jinja"])
def test_a_chat_template_wraps_the_prompt_and_survives_shortening_or_is_refused(tmp_path, build, place):
    checkpoint, path = build(tmp_path), tmp_path / place
    template = "question {{ messages[0]['content'] }} answer"
    in_json = path.exists() and json.dumps(json.loads(path.read_text()) | {"chat_template": template})
    path.write_text(in_json or template)
    settings = EngineSettings(max_input_tokens=6, verbatim=True)
    if not hasattr(transformers.PreTrainedTokenizerFast, "apply_chat_template"):
        with pytest.raises(ModelError, match="has a chat template, which needs STACK=current"):
            Codec(checkpoint, settings)
        return
    codec = Codec(checkpoint, settings)
    ids = codec.encode_prompts([Prompt("here ", "cat dog bird horse", " write")])
    assert codec.decode(ids) == ["question here cat dog write answer"]
    if not codec.causal:
        with pytest.raises(ModelError, match="needs `verbatim = true`"):
            codec_of(checkpoint, 6).check_chat_template()


def test_every_epoch_has_each_example_once_and_a_partial_batch():
    batches = list(training_batches(20, epochs=3, batch_size=8, seed=0))
    assert [len(batch) for batch in batches] == [8, 8, 4] * 3
    epochs = [[row for batch in batches[start : start + 3] for row in batch] for start in (0, 3, 6)]
    assert all(sorted(epoch) == list(range(20)) for epoch in epochs)
    assert epochs[0] != epochs[1]


def test_inference_batches_cover_everything_within_the_budget():
    lengths = [len(text) for text in sentences(200, np.random.default_rng(0))] + [500]
    batches = list(length_sorted_batches(lengths, 300))
    assert sorted(row for batch in batches for row in batch) == list(range(201))
    assert all(len(batch) * max(lengths[row] for row in batch) <= 300 for batch in batches[1:])
