"""Load and save models through Transformers, with the same results on versions 4.26 and 5."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from repro.errors import ModelError
from repro.models.checkpoints import Checkpoint
from repro.models.devices import seeded
from repro.models.out_of_memory import memory_needed_for

_VOCABULARY_FILES = (
    *("tokenizer.json", "*.model", "*.spm", "vocab.txt", "merges.txt"),
    *("*.tiktoken", "*.tokenizer", "tekken.json"),
)
# Without the second key, Transformers 5 ignores the first for BPE tokenizers.
_CLEAN_UP_KEYS = (
    "clean_up_tokenization_spaces",
    "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
)


@contextmanager
def loading(checkpoint: Checkpoint) -> Iterator[None]:
    """Keep the library quiet, and name the model when it cannot be read."""
    try:
        with quiet_transformers(), memory_needed_for(f"loading {checkpoint.name!r}", quote=True):
            yield
    except ModelError:
        raise
    except Exception as error:  # each file format and architecture fails with a type of its own
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise ModelError(
            f"Transformers {transformers.__version__} cannot load the model {checkpoint.name!r} ({reason}). "
            f"Check that the files in {checkpoint.folder} are complete."
            + (" Files saved by a recent Transformers may need STACK=current." if _is_paper_stack() else "")
        ) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    log = transformers.utils.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        log.set_verbosity_error()
        log.disable_progress_bar()
        try:
            yield
        finally:
            log.set_verbosity(verbosity)
            if had_bars:
                log.enable_progress_bar()


def load_config(checkpoint: Checkpoint) -> Any:
    with loading(checkpoint):
        if (kind := checkpoint.config.get("model_type")) and kind not in transformers.CONFIG_MAPPING:
            raise ModelError(
                f"Transformers {transformers.__version__} cannot load the model {checkpoint.name!r}, "
                f"because it does not know the architecture {kind!r}."
                + (" Architectures newer than January 2023 need STACK=current." if _is_paper_stack() else "")
            )
        return transformers.AutoConfig.from_pretrained(checkpoint.folder)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    folder = checkpoint.folder
    with loading(checkpoint):
        _check_vocabulary(checkpoint)
        # Transformers 4.26 cannot convert a bare SentencePiece file with protobuf 4 or newer.
        is_bare = any(folder.glob("*.model")) and not (folder / "tokenizer.json").exists()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, use_fast=not is_bare)
    if getattr(tokenizer, "tgt_lang", "") is None:  # as in Transformers 5, while 4.26 would fail
        tokenizer.tgt_lang = tokenizer.src_lang
    return tokenizer


def has_chat_template(checkpoint: Checkpoint, tokenizer: Any) -> bool:
    """Also one that this version of Transformers does not read."""
    in_a_file = any(checkpoint.folder.glob("chat_template.*"))
    return in_a_file or bool(getattr(tokenizer, "chat_template", tokenizer.init_kwargs.get("chat_template")))


def load_generator(checkpoint: Checkpoint) -> Any:
    """A seq2seq or causal model in fp32, in evaluation mode, on the CPU."""
    config = load_config(checkpoint)
    if config.is_encoder_decoder:
        kind, known = transformers.AutoModelForSeq2SeqLM, transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    else:
        kind, known = transformers.AutoModelForCausalLM, transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    # Transformers would otherwise make a decoder of BERT.
    if type(config) not in known or not (config.is_encoder_decoder or _is_causal(config)):
        raise ModelError(
            f"{checkpoint.name!r} is not a seq2seq or causal language model: "
            "choose one that writes text, such as google/flan-t5-small"
        )
    with loading(checkpoint), seeded(0, "cpu"):  # building a model draws random numbers
        model, report = kind.from_pretrained(
            checkpoint.folder, torch_dtype=torch.float32, output_loading_info=True
        )
        if model.is_gradient_checkpointing:  # it turns off the cache that decoding with dropout needs
            model.gradient_checkpointing_disable()
    if missing := sorted(_missing_weights(model, checkpoint, report["missing_keys"])):
        others = f" and {len(missing) - 1} other weights" if missing[1:] else ""
        raise ModelError(f"{checkpoint.name!r} is not a complete model: its files lack {missing[0]}{others}")
    return model.eval()


def _is_paper_stack() -> bool:
    return str(transformers.__version__).startswith("4.26.")


def _is_causal(config: Any) -> bool:
    return all(name.endswith(("CausalLM", "LMHeadModel")) for name in config.architectures or ())


def _check_vocabulary(checkpoint: Checkpoint) -> None:
    """Without its files, Transformers 5 builds a tokenizer that reads every word as unknown."""
    folder = checkpoint.folder
    reads_bytes = any(b"ByT5Tokenizer" in path.read_bytes() for path in folder.glob("*config.json"))
    if not reads_bytes and not any(path for pattern in _VOCABULARY_FILES for path in folder.glob(pattern)):
        raise ModelError(
            f"the model {checkpoint.name!r} has no tokenizer files. Copy them into {folder} from the model "
            "that it was trained from: tokenizer_config.json, and tokenizer.json or the vocabulary "
            "(spiece.model, vocab.txt, or vocab.json and merges.txt)"
        )


def _missing_weights(model: Any, checkpoint: Checkpoint, reported: Iterable[str]) -> set[str]:
    """Correct Transformers' report from the names in the safetensors files, if there are any."""
    stored: set[str] = set()
    for path in checkpoint.folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
            stored.update(file.keys())
    stored |= {f"{model.base_model_prefix}.{name}" for name in stored}
    # Such a file holds a tied weight under one of its names, and 4.26 reports the others as missing.
    addresses = {name: weight.data_ptr() for name, weight in model.state_dict().items()}
    loaded = {address for name, address in addresses.items() if name in stored}
    missing = {name for name in reported if addresses.get(name) not in loaded}
    # It never reports a seq2seq model's head, which it assumes to be tied.
    is_separate = model.config.is_encoder_decoder and checkpoint.config.get("tie_word_embeddings") is False
    if is_separate and stored and "lm_head.weight" in addresses.keys() - stored:
        missing.add("lm_head.weight")
    return missing


def save_generator(
    model: Any, tokenizer: Any, checkpoint: Checkpoint, folder: Path, clean_up_spaces: bool
) -> None:
    """`checkpoint` is the one that the model was fine-tuned from."""
    options: dict[str, Any] = dict.fromkeys(_CLEAN_UP_KEYS, clean_up_spaces)
    if type(tokenizer) is transformers.PreTrainedTokenizerFast:  # Transformers 5 writes a name of its own
        options["tokenizer_class"] = "PreTrainedTokenizerFast"
    save_weights(model, folder)
    with _writing(folder):
        tokenizer.save_pretrained(folder)
        _update(folder / "tokenizer_config.json", options)
        # Transformers 5 writes `true` for FLAN-T5, and 4.26 would then replace the head by the embeddings.
        if checkpoint.config.get("tie_word_embeddings") is False:
            _update(folder / "config.json", {"tie_word_embeddings": False})


def saved_decoding(checkpoint: Checkpoint) -> tuple[int, bool]:
    """The output limit and the clean-up that `save_generator` stored, or 0 and True for any other model."""
    stored: dict[str, Any] = {}
    for name in ("tokenizer_config.json", "generation_config.json"):
        for path in checkpoint.folder.glob(name):
            stored |= json.loads(path.read_bytes())
    if not stored.keys() >= {*_CLEAN_UP_KEYS, "max_new_tokens"}:
        return 0, True
    return stored["max_new_tokens"], stored[_CLEAN_UP_KEYS[0]]


def save_weights(model: Any, folder: Path) -> None:
    def save(weights: Any, path: str) -> None:  # given a path, PyTorch does not say why a write failed
        with Path(path).open("wb") as file:
            torch.save(weights, file)

    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)  # if it is a file, Transformers only logs that
        model.save_pretrained(folder, save_function=save)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """PyTorch, safetensors and tokenizers each wrap a full disk in an error of their own."""
    try:
        with quiet_transformers():
            yield
    except Exception as error:
        if number := _error_number(error):
            raise OSError(number, os.strerror(number), str(folder)) from error
        raise


def _error_number(error: BaseException | None) -> int | None:
    if error is None:
        return None
    if isinstance(error, OSError):
        return error.errno
    from_rust = re.search(r"(?:os error|Os \{ code:) (\d+)", str(error))
    return int(from_rust[1]) if from_rust else _error_number(error.__context__)


def _update(path: Path, values: dict[str, Any]) -> None:
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values, indent=2) + "\n")
