"""How many tokens a model takes, and whether the length limits fit that."""

import math
from typing import Any, NamedTuple

from repro.errors import ModelError
from repro.models.learner import EngineSettings


class Positions(NamedTuple):
    """The most tokens that a model takes. A causal model's prompt and output share the same positions."""

    encoder: float
    decoder: float


def positions_of(config: Any) -> Positions:
    """Infinite for models with relative positions, such as T5."""
    if config.model_type == "encoder-decoder":
        return Positions(_table_size(config.encoder), _table_size(config.decoder))
    if config.model_type == "led":  # it pads its input to a multiple of the attention window
        window, size = config.attention_window, config.max_encoder_position_embeddings
        window = window if isinstance(window, int) else max(window)
        return Positions(size - size % window, config.max_decoder_position_embeddings)
    return Positions(_table_size(config), _table_size(config))


def check_positions(config: Any, settings: EngineSettings) -> None:
    """Refuse limits that would run past the model's positions, and name each limit that is at fault."""
    positions, inputs, outputs = positions_of(config), settings.max_input_tokens, settings.max_new_tokens
    if config.is_encoder_decoder:
        limits = {
            "max_input_tokens": (inputs, positions.encoder),
            "max_new_tokens": (outputs, positions.decoder),
        }
        faults = [f"{name} from {now} to {most}" for name, (now, most) in limits.items() if now > most]
        if faults:
            raise ModelError(f"the model has too few positions: lower {' and '.join(faults)}")
    elif inputs + outputs > positions.decoder:
        raise ModelError(
            f"the model has {positions.decoder} positions for the prompt and the output together: lower "
            f"max_input_tokens (now {inputs}) or max_new_tokens (now {outputs}) until their sum fits"
        )


def _table_size(config: Any) -> float:
    size: float = getattr(config, "max_position_embeddings", None) or math.inf
    counts_from_two = config.model_type in ("roberta", "xlm-roberta", "camembert")
    return size - 2 if counts_from_two else size
