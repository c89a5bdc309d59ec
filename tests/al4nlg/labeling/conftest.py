from dataclasses import replace

import pytest

from al4nlg.labeling.model import SessionModel
from repro.models.learner import Output


class Parrot:
    """A stand-in for the model. It learns each label by heart, and shouts any other input."""

    def __init__(self):
        self.loads, self.fits, self.asked, self.known, self.batches = 0, [], [], {}, []
        self.guess, self.while_training = str.upper, lambda: None

    def configure(self, settings):
        self.settings = settings

    def fit(self, prompts, targets, seed):
        self.known = {prompt.body: target for prompt, target in zip(prompts, targets, strict=True)}
        self.fits.append(self.known)
        self.while_training()

    def generate(self, prompts):
        self.asked += prompts
        self.batches.append(len(prompts))
        return [Output(self.known.get(prompt.body, self.guess(prompt.body)), False) for prompt in prompts]

    def save(self, folder):
        (folder / "config.json").write_text("{}")


@pytest.fixture
def parrot(tmp_path, monkeypatch, t5):
    """Sessions in a new folder get the stand-in, with a tiny T5's tokenizer."""
    model = Parrot()

    def load_model(engine, checkpoint, settings):
        model.loads += 1
        model.configure(settings)
        return model

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("al4nlg.labeling.model.load_learner", load_model)
    monkeypatch.setattr("al4nlg.labeling.model.refuse_unreadable", lambda *_: None)
    monkeypatch.setattr(SessionModel, "checkpoint", replace(t5, revision="r1"))
    return model
