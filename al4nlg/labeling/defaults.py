"""The model and the training that labeling takes where the user names none. Studies keep the paper's."""

from dataclasses import replace

from repro.models.checkpoints import Checkpoint
from repro.models.engines import T5_FAMILY
from repro.models.learner import Training
from repro.study import TRAINING_KEYS, Study

# Chosen by scripts/training_grid.py. Other architectures are usually tuned at far lower rates than a T5.
T5_TRAINING = Training(epochs=12, learning_rate=5e-4, average_weights=True)
SMALL, BASE, LARGE = (f"google/flan-t5-{size}" for size in ("small", "base", "large"))
_GPU_BYTES_FOR_LARGE = 23e9  # a card that is sold as 24 GB


def model_for(study: Study, device: str) -> str:
    from repro.models.devices import checked_gpus

    if "model" in study.model_fields_set:
        return study.model
    if device == "cpu":
        return SMALL
    _, memory = checked_gpus(device)[0]  # labeling uses one GPU
    return LARGE if memory >= _GPU_BYTES_FOR_LARGE else BASE


def training_for(study: Study, checkpoint: Checkpoint) -> Training:
    """Each setting that the user gave wins by itself."""
    default = T5_TRAINING if checkpoint.config.get("model_type") in T5_FAMILY else Training()
    return replace(default, **study.model_dump(include=study.model_fields_set.intersection(TRAINING_KEYS)))
