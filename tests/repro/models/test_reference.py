import numpy as np
import pytest
import torch
import transformers

from repro.errors import ModelError
from repro.models.batches import training_batches
from repro.models.checkpoints import fetch_checkpoint
from repro.models.learner import EngineSettings
from repro.models.reference import ReferenceLearner
from tests.support.tiny_models import prompts_of, sentences, tiny_gpt2, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=10)
PROMPTS = prompts_of(sentences(20, np.random.default_rng(0)))
TARGETS = sentences(20, np.random.default_rng(1))


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return tiny_gpt2(tmp_path_factory.mktemp("tiny-gpt2"))


@pytest.fixture(params=["t5", "gpt2"])
def learner(request):
    return ReferenceLearner(request.getfixturevalue(request.param), SETTINGS)


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_training_gives_the_trainers_weights(tmp_path):
    checkpoint = tiny_t5(tmp_path, dropout=0.0)
    learner = ReferenceLearner(checkpoint, SETTINGS)
    base = weights(learner.model)
    learner.fit(PROMPTS, TARGETS, seed=7)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    rows = [
        {"input_ids": tokenizer(prompt.text).input_ids, "labels": tokenizer(target).input_ids}
        for prompt, target in zip(PROMPTS, TARGETS, strict=True)
    ]
    order = iter([row for batch in training_batches(20, 3, 8, seed=7) for row in batch])

    class SameOrder(torch.utils.data.Sampler):
        def __init__(self):
            pass

        def __iter__(self):
            return iter([next(order) for _ in rows])

        def __len__(self):
            return len(rows)

    class OrderedTrainer(transformers.Trainer):
        def _get_train_sampler(self, *_):
            return SameOrder()

    on_cpu = {"no_cuda" if transformers.__version__.startswith("4") else "use_cpu": True}
    arguments = transformers.TrainingArguments(
        output_dir=str(tmp_path / "trainer"),
        num_train_epochs=3,
        per_device_train_batch_size=8,
        learning_rate=5e-5,
        lr_scheduler_type="constant",
        optim="adafactor",
        save_strategy="no",
        report_to=[],
        **on_cpu,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    OrderedTrainer(model, arguments, data_collator=collator, train_dataset=rows).train()

    assert (weights(model) - base).abs().max() > 2e-4
    assert (weights(model) - weights(learner.model)).abs().max() < 1e-6


def test_each_fit_starts_from_the_base_model_and_depends_on_its_seed_alone(learner):
    base, global_state = weights(learner.model), torch.get_rng_state()
    learner.fit(PROMPTS, TARGETS, seed=1)
    first = weights(learner.model)
    learner.fit(PROMPTS, TARGETS, seed=2)
    assert not torch.equal(weights(learner.model), first)
    learner.fit(PROMPTS, TARGETS, seed=1)
    assert torch.equal(weights(learner.model), first)
    learner.fit([], [], seed=1)
    assert torch.equal(weights(learner.model), base)
    assert torch.equal(torch.get_rng_state(), global_state)


@torch.no_grad()
def test_outputs_entropies_and_log_probs_equal_a_loop_without_batches_or_cache(learner):
    results = learner.generate(PROMPTS), learner.entropies(PROMPTS), learner.log_probs(PROMPTS)
    for ids, output, entropy, log_prob in zip(learner.codec.encode_prompts(PROMPTS), *results, strict=True):
        new, steps, chosen = [], [], []
        while len(new) < SETTINGS.max_new_tokens and 1 not in new:
            if learner.codec.causal:
                logits = learner.model(torch.tensor([ids + new])).logits[0, -1]
            else:
                logits = learner.model(
                    torch.tensor([ids]), decoder_input_ids=torch.tensor([[0, *new]])
                ).logits[0, -1]
            steps.append(torch.distributions.Categorical(logits=logits).entropy())
            new.append(int(logits.argmax()))
            chosen.append(torch.distributions.Categorical(logits=logits).log_prob(logits.argmax()))
        assert output == (learner.codec.decode([new])[0], 1 not in new)
        assert entropy == pytest.approx(np.mean(steps), abs=1e-4)
        assert log_prob == pytest.approx(np.mean(chosen), abs=1e-4)


def test_beam_search_finds_other_outputs_and_notes_the_limit(t5):
    learner = ReferenceLearner(t5, SETTINGS)
    outputs = learner.beam_search(PROMPTS, num_beams=3)
    assert outputs != learner.generate(PROMPTS)
    for ids, output in zip(learner.codec.encode_prompts(PROMPTS[:8]), outputs, strict=False):
        (new,) = learner.model.generate(torch.tensor([ids]), num_beams=3)[:, 1:].tolist()
        assert output == (learner.codec.decode([new])[0], 1 not in new)


def test_the_tiny_t5_both_stops_by_itself_and_hits_the_limit(t5):
    assert {output.hit_limit for output in ReferenceLearner(t5, SETTINGS).generate(PROMPTS)} == {True, False}


@torch.no_grad()
def test_an_embedding_is_the_mean_last_state_without_padding(learner):
    encoder = learner.model.transformer if learner.codec.causal else learner.model.encoder
    alone = [encoder(torch.tensor([ids]))[0][0].mean(0) for ids in learner.codec.encode_prompts(PROMPTS)]
    np.testing.assert_allclose(learner.embed(PROMPTS), torch.stack(alone), atol=1e-5)


def test_dropout_samples_are_seeded_and_leave_dropout_off(learner, monkeypatch):
    before = learner.generate(PROMPTS)
    samples = learner.dropout_samples(PROMPTS, 3, seed=1)
    assert [len(texts) for texts in samples] == [3] * 20
    assert any(len(set(texts)) > 1 for texts in samples)
    assert (
        samples == learner.dropout_samples(PROMPTS, 3, seed=1) != learner.dropout_samples(PROMPTS, 3, seed=2)
    )
    with monkeypatch.context() as patch:
        patch.setattr(learner.model, "generate", lambda **_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            learner.dropout_samples(PROMPTS, 3, seed=1)
    assert learner.generate(PROMPTS) == before


def test_attention_dropout_is_on_in_the_passes(t5):
    learner = ReferenceLearner(t5, SETTINGS)
    for module in learner.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    assert any(len(set(texts)) > 1 for texts in learner.dropout_samples(PROMPTS, 3, seed=1))


def test_a_model_without_dropout_is_refused(tmp_path):
    with pytest.raises(ModelError, match="needs a model with dropout"):
        ReferenceLearner(tiny_t5(tmp_path, dropout=0.0), SETTINGS).dropout_samples(PROMPTS, 2, seed=0)


def test_numbers_that_are_not_finite_are_errors(t5):
    learner = ReferenceLearner(t5, SETTINGS)
    learner._base_weights["lm_head.weight"][5] = torch.nan
    with pytest.raises(ModelError, match="loss or its gradient is not finite"):
        learner.fit(PROMPTS, TARGETS, seed=0)
    with pytest.raises(ModelError, match="output is not finite"):
        learner.generate(PROMPTS)


def test_a_causal_model_has_its_loss_on_the_answer_only(gpt2):
    batch = ReferenceLearner(gpt2, SETTINGS).training_batch([[5, 6, 7], [8]], [[9, 1], [4, 1]])
    assert batch["input_ids"][0].tolist() == [5, 6, 7, 9, 1]
    assert batch["labels"].tolist() == [[-100, -100, -100, 9, 1], [-100, 4, 1, -100, -100]]


def test_prompts_past_a_models_positions_are_refused(gpt2):
    with pytest.raises(ModelError, match="1024 positions"):
        ReferenceLearner(gpt2, EngineSettings(max_input_tokens=1000))


def test_bf16_computes_over_fp32_weights(t5):
    exact, rounded = (ReferenceLearner(t5, EngineSettings(precision=p)) for p in ("fp32", "bf16"))
    rounded.fit(PROMPTS, TARGETS, seed=0)
    assert weights(rounded.model).dtype == torch.float32
    rounded.fit([], [], seed=0)
    assert 1e-4 < np.abs(exact.embed(PROMPTS) - rounded.embed(PROMPTS)).max() < 0.2


@pytest.mark.slow
def test_flan_t5s_head_stays_separate_through_training_and_saving(flan_t5_small, tmp_path):
    learner = ReferenceLearner(flan_t5_small, SETTINGS)
    learner.fit(PROMPTS[:1], TARGETS[:1], seed=0)
    learner.save(tmp_path)
    saved = fetch_checkpoint(str(tmp_path))
    assert saved.config["tie_word_embeddings"] is False
    reloaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert torch.equal(weights(reloaded), weights(learner.model))
    learner.fit([], [], seed=0)
    for model in (reloaded, learner.model):
        assert (model.lm_head.weight - model.shared.weight).abs().mean() > 1
