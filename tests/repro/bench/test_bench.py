import json
import math
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from repro.bench import SHAPES
from repro.bench.baselines import CTranslate2, PlainTransformers, Tuned, best_batch
from repro.bench.command import bench
from repro.bench.flops import Operations
from repro.bench.inputs import SMALL_FILES, random_inputs, random_t5
from repro.bench.measuring import table
from repro.bench.race import Race, RaceResult
from repro.bench.study import mc_selection, sacrebleu_variances
from repro.metrics.words import ENGLISH
from repro.models.fast.learner import FastLearner
from repro.models.fast.model import T5
from repro.models.fast.training import Adafactor
from repro.models.learner import EngineSettings
from repro.strategies.bleu_variance import bleu_variances
from tests.support.tiny_models import WORDS, prompts_of, sentences

TINY = ["--random-weights", "--shape", "tiny", "--scale", "0.02", "--device", "cpu"]


def works(report):
    return re.findall(r"^\| ([^|,]+),[^|]+\| [\d.]+ s \|", report, re.MULTILINE)


@pytest.mark.slow
def test_random_weights_need_no_network_data_or_metric_library():
    absent = ["sacrebleu", "rouge_score", "datasets", "ctranslate2", "platformdirs", "pydantic", "matplotlib"]
    script = f"""
import runpy, socket, sys
socket.socket.connect = None
sys.modules.update(dict.fromkeys({absent}))
runpy.run_module("repro.bench", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script, *TINY], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "0 outputs differ" in done.stdout
    assert works(done.stdout) == ["greedy generation"] * 2 + ["MC Dropout scoring", "training step"]
    assert all(line.endswith(" s") for line in done.stderr.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        (T5, "logits", lambda self, x: self.matrices["head"][0](x * 1.01)),
        (Adafactor, "_update_vectors", lambda *_: None),
    ],
)
def test_nothing_is_timed_if_the_engines_disagree(monkeypatch, fault):
    monkeypatch.setattr(*fault)
    result = CliRunner().invoke(bench, TINY)
    assert (result.exit_code, works(result.output)) == (1, [])
    assert "the engines disagree" in result.output


@pytest.mark.slow
def test_the_study_runs_on_captions_under_raw(tmp_path):
    rng, model = np.random.default_rng(0), tmp_path / "model"
    captions = [{"image_id": n // 2, "id": n, "caption": text} for n, text in enumerate(sentences(120, rng))]
    answer = {"id": "0", "question": "a cat?", "answers": [{"text": "cat", "answer_start": 0}]}
    articles = [
        {"title": text, "paragraphs": [{"context": f"cat {text}", "qas": [answer | {"id": text}]}]}
        for text in sentences(20, rng)
    ]
    for name, content in {"mscoco": {"annotations": captions}, "mlqa": {"data": articles}}.items():
        (tmp_path / SMALL_FILES[name]).parent.mkdir(parents=True)
        (tmp_path / SMALL_FILES[name]).write_text(json.dumps(content))
    random_t5(model, SHAPES["tiny"], [*WORDS, *map(str, range(40))])
    options = ["--raw", tmp_path, "--model", model, "--scale", "0.02", "--device", "cpu"]
    result = CliRunner().invoke(bench, ["mc-selection", "study", *map(str, options)], catch_exceptions=False)
    assert works(result.output) == [
        "greedy generation",
        "MC Dropout scoring",
        "MC Dropout selection",
        "six-strategy study",
    ]


@pytest.mark.parametrize(
    "arguments",
    [["--shape", "tiny"], ["--random-weights", "study"], ["--random-weights", "mc-selection"], ["speed"]],
)
def test_options_that_do_not_fit_are_refused(arguments):
    assert CliRunner().invoke(bench, arguments).exit_code == 2


def test_random_weights_give_outputs_of_realistic_and_varied_lengths(tmp_path):
    words = [f"w{index}" for index in range(1021)]
    learner = FastLearner(random_t5(tmp_path, SHAPES["tiny"], words), EngineSettings())
    outputs = learner.generate(random_inputs("short", 100, words).prompts)
    lengths = [len(output.text.split()) for output in outputs]
    assert 10 < np.mean(lengths) < 20  # at this width, chance favors some lengths
    assert len(set(lengths)) > 8
    assert not any(output.hit_limit for output in outputs)


@pytest.mark.parametrize(
    ("best", "fits", "expected"),
    [(256, 10**6, 256), (10**5, 10**6, 16384), (1, 10**6, 32), (4096, 1024, 1024)],
)
def test_the_search_finds_the_best_batch_that_fits(best, fits, expected):
    def seconds_at(size):
        return 1 + abs(math.log(size / best)) if size <= fits else math.inf

    assert best_batch(seconds_at, 4096, smallest=32, largest=10_000) == Tuned(seconds_at(expected), expected)


@pytest.mark.slow
def test_the_baselines_do_the_same_work(t5, tmp_path):
    pytest.importorskip("ctranslate2")
    words, settings = [f"w{index}" for index in range(125)], EngineSettings()
    checkpoint, prompts = random_t5(tmp_path, SHAPES["tiny"], words), random_inputs("short", 8, words).prompts
    ours = [output.text for output in FastLearner(checkpoint, settings).generate(prompts)]
    assert CTranslate2(checkpoint, settings, tmp_path / "converted").generate(prompts) == ours
    samples = PlainTransformers(t5, EngineSettings(max_new_tokens=6)).dropout_samples(
        prompts_of(WORDS[:3]), 4, 0
    )
    assert [len(texts) for texts in samples] == [4] * 3
    assert any(len(set(texts)) > 1 for texts in samples)
    assert sacrebleu_variances(samples) == pytest.approx(bleu_variances(samples, ENGLISH))


def test_mc_dropout_selection_reports_the_passes_that_early_stopping_drew(t5, monkeypatch):
    settings, prompts = EngineSettings(), prompts_of(WORDS[:30])
    fast, baseline, rng = FastLearner(t5, settings), PlainTransformers(t5, settings), np.random.default_rng(0)
    drawn = {fast: 0, baseline: 0}

    def only_the_first_varies(engine, rows, passes, _):
        drawn[engine] += len(rows) * passes
        return [sentences(passes, rng) if row == prompts[0] else ["cat"] * passes for row in rows]

    for engine in (FastLearner, PlainTransformers):
        monkeypatch.setattr(engine, "dropout_samples", only_the_first_varies)
    race = Race(fast, baseline, None, Operations(fast.base.config, fast.codec), {"mc-dropout": 512})
    row = mc_selection(race, prompts)
    assert drawn[fast] < drawn[baseline] == 300
    assert row.work == f"MC Dropout selection, 1 of 30 short prompts ({drawn[fast] / 30:.1f} of 10 passes)"
    assert row.baseline.batch_tokens == 512


def test_operations_are_those_of_transformers_own_products(t5):
    baseline, counted = PlainTransformers(t5, EngineSettings()), []
    for module in baseline.model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(lambda m, _, y: counted.append(2 * y.numel() * m.in_features))
    prompts, targets = prompts_of(["cat dog"]), ["red old town"]
    inputs, labels = baseline.codec.encode_prompts(prompts), baseline.codec.encode_targets(targets)
    baseline.model(**baseline.training_batch(inputs, labels))
    n, m = len(inputs[0]), len(labels[0])
    attention = 2 * 4 * 24 * (n * n + n * m + m * (m + 1) // 2)  # 2 layers, 2 products, heads 24 wide in all
    operations = Operations(baseline.model.config, baseline.codec)
    assert operations.generation(prompts, targets) == sum(counted) + attention


def test_a_row_gives_ratios_and_the_share_of_peak_flops():
    row = RaceResult("work", 2.0, 50e9, Tuned(5.0, 1024), Tuned(3.0, 512))
    head, rule, line = table([row.cells(100e9)])
    assert line == "| work | 2.00 s | 5.00 s (1024) | 2.50x | 3.00 s (512) | 1.50x | 25% |"
    assert head.count("|") == rule.count("|") == line.count("|")
