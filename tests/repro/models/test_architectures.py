"""Each architecture in docs/models.md, against plain Transformers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from data_prep.examples import Example
from data_prep.tasks import make_task
from repro.loop import Experiment, Seeds
from repro.metrics import make_metric
from repro.models.engines import load_learner, resolve_engine
from repro.models.learner import EngineSettings, Training
from repro.models.pretrained import quiet_transformers
from repro.models.reference import ReferenceLearner
from repro.models.tokens import Codec
from repro.strategies import BUILT_IN, ORACLE
from repro.strategies.paper import oracle_for
from repro.strategies.state import StrategySettings
from tests.support.architectures import ARCHITECTURES, global_states
from tests.support.fakes import built_in
from tests.support.tiny_models import sentences

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

SETTINGS = EngineSettings(max_input_tokens=48, max_new_tokens=5, training=Training(epochs=1))
TASK = make_task("paraphrase", prompt="text: {input}\nwrite:")
TEXTS = sentences(8, np.random.default_rng(0), longest=5)
TARGETS = sentences(8, np.random.default_rng(1), longest=5)
SHORT = [Example(str(row), text, (TARGETS[row],)) for row, text in enumerate(TEXTS)]
LONG = Example("long", "horse " + "cat dog " * 300 + "river", ("bird " * 300,))
PROMPTS = [TASK.prompt(example) for example in SHORT]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def checkpoint(request, tmp_path_factory):
    if request.param == "Llama" and not hasattr(transformers, "LlamaConfig"):
        pytest.skip("Llama is newer than this Transformers")
    return ARCHITECTURES[request.param](tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def learner(checkpoint):
    """On the model's default engine."""
    return load_learner(resolve_engine(None, checkpoint), checkpoint, SETTINGS)


@pytest.fixture(scope="module")
def reference(checkpoint):
    return ReferenceLearner(checkpoint, SETTINGS)


class Plain:
    """What a user of Transformers would write, one example at a time."""

    def __init__(self, folder):
        with quiet_transformers():
            self.causal = not transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
            kind = transformers.AutoModelForCausalLM if self.causal else transformers.AutoModelForSeq2SeqLM
            self.model = kind.from_pretrained(folder).eval()
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, use_fast=not any(folder.glob("*.model"))
            )

    def inputs(self, prompt):
        return self.tokenizer(prompt.text).input_ids

    def labels(self, target):
        if self.causal:
            return [*self.tokenizer(f" {target}").input_ids, self.tokenizer.eos_token_id]
        return self.tokenizer(text_target=target).input_ids

    def summed_loss(self, prompt, target):
        inputs, labels = self.inputs(prompt), self.labels(target)
        count = len(labels)
        if self.causal:
            inputs, labels = inputs + labels, [-100] * len(inputs) + labels
        return count * self.model(input_ids=torch.tensor([inputs]), labels=torch.tensor([labels])).loss

    def generate(self, prompt, **settings):
        inputs = torch.tensor([self.inputs(prompt)])
        with quiet_transformers():
            (ids,) = self.model.generate(inputs, attention_mask=torch.ones_like(inputs), **settings)
            return self.tokenizer.decode(
                ids[inputs.shape[1] if self.causal else 1 :], skip_special_tokens=True
            )

    def search(self, prompt, num_beams):
        plain = {"min_length": 0, "no_repeat_ngram_size": 0, "forced_eos_token_id": None}
        text = self.generate(prompt, num_beams=num_beams, max_new_tokens=SETTINGS.max_new_tokens, **plain)
        return self.tokenizer.clean_up_tokenization(text).strip()


@pytest.fixture(scope="module")
def plain(checkpoint):
    return Plain(checkpoint.folder)


@torch.no_grad()
def test_labels_and_loss_are_those_of_transformers(reference, plain):
    inputs, labels = reference.codec.encode_prompts(PROMPTS), reference.codec.encode_targets(TARGETS)
    assert inputs == [plain.inputs(prompt) for prompt in PROMPTS]
    assert labels == [plain.labels(target) for target in TARGETS]
    expected = sum(map(plain.summed_loss, PROMPTS, TARGETS)) / sum(map(len, labels))
    loss = reference.model(**reference.training_batch(inputs, labels)).loss
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_ordinary_labels_are_trained_on_alike_when_they_must_survive(checkpoint, reference):
    verbatim = Codec(checkpoint, replace(SETTINGS, verbatim=True))
    assert verbatim.training_ids(PROMPTS, TARGETS) == reference.codec.training_ids(PROMPTS, TARGETS)


def test_greedy_and_beam_outputs_are_those_of_transformers(learner, reference, plain):
    learner.fit([], [], seed=0)
    greedy = [plain.search(prompt, num_beams=1) for prompt in PROMPTS]
    assert any(greedy)
    for engine in (learner, reference):
        assert [output.text for output in engine.generate(PROMPTS)] == greedy
    beams = [plain.search(prompt, num_beams=3) for prompt in PROMPTS[:4]]
    assert [output.text for output in reference.beam_search(PROMPTS[:4], 3)] == beams


def test_a_long_row_loses_only_the_end_of_its_text(reference, plain):
    codec, limit = reference.codec, SETTINGS.max_input_tokens
    (ids,), (labels,) = codec.encode_prompts([TASK.prompt(LONG)]), codec.encode_targets(LONG.references)
    text = codec.decode([ids])[0].replace(" :", ":").replace("▁", "")  # Marian decodes with the target side
    assert len(ids) == limit
    assert text.startswith("text: horse cat dog")
    assert text.endswith("write:")
    assert "river" not in text
    assert (ids[-1], labels[-1]) == (plain.inputs(PROMPTS[0])[-1], plain.labels("bird")[-1])
    assert len(labels) == codec.max_target_tokens <= limit


def test_every_strategy_takes_a_round_and_leaves_the_global_generators_alone(learner, tmp_path):
    before = global_states()
    pool, metric = [LONG, *SHORT], make_metric("chrf", "cpu")
    experiment = Experiment(
        learner, metric, TASK, pool, [LONG], Seeds(0, "", 1), StrategySettings(mc_passes=2)
    )
    for name in BUILT_IN:
        strategy = oracle_for(pool, metric) if name == ORACLE else built_in(name)
        (second,) = experiment.rounds(strategy, [1, 2], done=[["long"]])
        assert len(set(second.picks) - {"long"}) == 2, name
    assert global_states() == before


def test_plain_generate_on_the_saved_folder_gives_the_same_outputs(checkpoint, tmp_path):
    """The limit is not the library's default of 20, and the checkpoint's own beams and penalties are gone."""
    settings = replace(SETTINGS, max_input_tokens=40, max_new_tokens=23)
    learner = load_learner(resolve_engine(None, checkpoint), checkpoint, settings)
    learner.fit(PROMPTS, TARGETS, seed=0)
    learner.save(tmp_path)
    saved = Plain(tmp_path)
    assert saved.model.generation_config.max_new_tokens == 23
    assert [saved.generate(p).strip() for p in PROMPTS[:2]] == [o.text for o in learner.generate(PROMPTS[:2])]
