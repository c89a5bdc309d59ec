import errno
import resource
from dataclasses import replace

import numpy as np
import pytest
import transformers

from repro.errors import ModelError, SettingsError
from repro.models import batches
from repro.models.engines import ENGINES, Engine, LearnerCache, load_learner, resolve_engine
from repro.models.learner import EngineSettings, Training
from repro.study import make_study
from tests.support.architectures import pegasus
from tests.support.tiny_models import prompts_of, sentences

SETTINGS = EngineSettings(max_new_tokens=4, training=Training(epochs=1, learning_rate=0.01))
TEXTS = sentences(4, np.random.default_rng(0))
PROMPTS = prompts_of(TEXTS)

each_engine = pytest.mark.parametrize("engine", ENGINES)


def test_a_new_engine_needs_only_its_entry(t5, tmp_path, monkeypatch):
    monkeypatch.setitem(ENGINES, "mine", Engine("builtins:slice"))
    assert make_study({"name": "a", "engine": "mine"}, tmp_path, "a.toml").engine == "mine"
    assert load_learner(resolve_engine("mine", t5), t5, SETTINGS) == slice(t5, SETTINGS)


def test_an_unknown_engine_is_refused(t5, tmp_path):
    with pytest.raises(SettingsError, match="unknown engine 'quick': use fast or reference"):
        make_study({"name": "a", "engine": "quick"}, tmp_path, "a.toml")
    with pytest.raises(SettingsError, match="unknown engine 'quick': use fast or reference"):
        resolve_engine("quick", t5)
    with pytest.raises(SettingsError, match="unknown engine 'quick'"):
        load_learner("quick", t5, SETTINGS)


@each_engine
def test_a_kept_model_behaves_like_one_that_is_loaded_afresh(t5, engine):
    cache = LearnerCache()
    first = cache.learner(engine, t5, SETTINGS)
    first.fit(PROMPTS, TEXTS, seed=0)
    first.generate(PROMPTS)
    other = replace(SETTINGS, max_input_tokens=14, max_new_tokens=9, clean_up_spaces=False)
    kept, fresh = cache.learner(engine, t5, other), load_learner(engine, t5, other)
    assert kept is first
    assert kept.generate(PROMPTS) == fresh.generate(PROMPTS)
    assert np.array_equal(kept.embed(PROMPTS), fresh.embed(PROMPTS))
    assert kept.codec.decode(kept.codec.encode_targets(["cat , dog ."])) == ["cat , dog ."]
    assert cache.learner(engine, t5, replace(other, batch_tokens=64)).batch_tokens == 64


@each_engine
def test_the_next_job_on_a_dataset_gets_the_base_model_and_the_pools_tokens(t5, engine):
    cache = LearnerCache()
    first = cache.learner(engine, t5, SETTINGS)
    untrained, tokens = first.embed(PROMPTS), first.codec.encode_prompts(PROMPTS)
    first.fit(PROMPTS, TEXTS, seed=0)
    kept = cache.learner(engine, t5, replace(SETTINGS))
    assert np.array_equal(kept.embed(PROMPTS), untrained)
    assert kept.codec.encode_prompts(PROMPTS)[0] is tokens[0]


def test_a_kept_model_checks_the_next_datasets_limits(tmp_path):
    cache, checkpoint, fitting = LearnerCache(), pegasus(tmp_path), replace(SETTINGS, max_input_tokens=40)
    cache.learner("reference", checkpoint, fitting)
    with pytest.raises(ModelError, match="lower max_new_tokens"):
        cache.learner("reference", checkpoint, replace(fitting, max_new_tokens=128))


@each_engine
@pytest.mark.parametrize("clean_up", [True, False])
def test_a_saved_model_carries_its_decoding_settings(t5, tmp_path, engine, clean_up):
    load_learner(engine, t5, replace(SETTINGS, clean_up_spaces=clean_up)).save(tmp_path)
    assert transformers.GenerationConfig.from_pretrained(tmp_path).max_new_tokens == 4
    assert (
        transformers.AutoTokenizer.from_pretrained(tmp_path).init_kwargs["clean_up_tokenization_spaces"]
        is clean_up
    )


@each_engine
@pytest.mark.parametrize("largest_file", [100, 20_000])  # the config does not fit, or the weights do not
def test_a_write_that_fails_is_an_oserror_that_names_the_folder(t5, tmp_path, engine, largest_file):
    learner, limits = load_learner(engine, t5, SETTINGS), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as refusal:
            learner.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (refusal.value.errno, refusal.value.filename) == (errno.EFBIG, str(tmp_path))


@each_engine
def test_no_prompts_give_no_results(t5, engine):
    learner = load_learner(engine, t5, SETTINGS)
    assert learner.generate([]) == learner.beam_search([], 2) == learner.dropout_samples([], 2, 0) == []
    assert learner.sample([], 2, 0) == learner.log_probs([]).tolist() == []
    assert (learner.embed([]).shape, learner.entropies([]).shape) == ((0, 32), (0,))


@pytest.mark.parametrize("show", [True, False])
def test_long_passes_show_progress_only_when_asked(t5, monkeypatch, capsys, show):
    tqdm = batches.tqdm
    monkeypatch.setattr(batches, "tqdm", lambda **options: tqdm(**options | {"delay": 0, "mininterval": 0}))
    learner = load_learner("reference", t5, replace(SETTINGS, show_progress=show))
    learner.fit(PROMPTS, TEXTS, seed=0)
    learner.embed(PROMPTS)
    shown = capsys.readouterr().err
    assert [f"{title}: 100%" in shown for title in ("tokenizing", "training", "embedding")] == [show] * 3
