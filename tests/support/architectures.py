"""A tiny random checkpoint of each tested architecture, with tokenizer files like those of the real one."""

import io
import json
import random
import string

import numpy as np
import sentencepiece
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from repro.models.checkpoints import fetch_checkpoint
from repro.models.devices import seeded
from repro.models.pretrained import quiet_transformers
from tests.support.tiny_models import WORDS, save_t5, save_tokenizer, sentences, tiny_gpt2, tiny_t5

POSITIONS = 64
T5_SIZE = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2, "num_layers": 1, "decoder_start_token_id": 0}
BART_SIZE = {"d_model": 16, "init_std": 0.5} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 24}.items()
}
BERT_SIZE = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "initializer_range": 0.5,
    "max_position_embeddings": POSITIONS,
}


def mt5(folder):
    """Like google/mt5-small, it has `spiece.model` and no `tokenizer.json`."""
    size = len(_sentencepiece(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1))
    _write(folder / "tokenizer_config.json", extra_ids=0)
    config = transformers.MT5Config(vocab_size=size, tokenizer_class="T5Tokenizer", **T5_SIZE)
    return save_t5(folder, transformers.MT5ForConditionalGeneration, config)


def byt5(folder):
    _write(folder / "tokenizer_config.json", tokenizer_class="ByT5Tokenizer")
    depths = {"num_layers": 2, "num_decoder_layers": 1}
    config = transformers.T5Config(vocab_size=384, feed_forward_proj="gated-gelu", **T5_SIZE | depths)
    save_t5(folder, transformers.T5ForConditionalGeneration, config)
    weights = torch.load(folder / "pytorch_model.bin")
    head = weights["lm_head.weight"]
    head[: 3 + ord("!")] = head[3 + 127 :] = 0  # only visible ASCII: random bytes are not UTF-8
    torch.save(weights, folder / "pytorch_model.bin")
    return fetch_checkpoint(str(folder))


def bart(folder, **settings):
    """Like facebook/bart-large-cnn, its config asks for beams, penalties and a forced first token."""
    config = transformers.BartConfig(
        vocab_size=_byte_pairs(folder), max_position_embeddings=POSITIONS, **BART_SIZE | settings
    )
    _save(folder, transformers.BartForConditionalGeneration, config)
    shipped = {"num_beams": 4, "min_length": 20, "no_repeat_ngram_size": 3, "forced_bos_token_id": 0}
    return edit_config(folder, **shipped)


def pegasus(folder, positions=POSITIONS):
    size = len(_sentencepiece(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1))
    config = transformers.PegasusConfig(vocab_size=size + 103, max_position_embeddings=positions, **BART_SIZE)
    return _save(folder, transformers.PegasusForConditionalGeneration, config)


def marian(folder):
    """The source side spells words in short pieces, and the target side knows them whole."""
    source = _sentencepiece(folder / "source.spm", max_sentencepiece_length=3)
    pieces = ["</s>", "<unk>", *source[3:], *_sentencepiece(folder / "target.spm")[3:], "<pad>"]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    config = transformers.MarianConfig(
        vocab_size=len(vocabulary),
        max_position_embeddings=POSITIONS,
        pad_token_id=vocabulary["<pad>"],
        decoder_start_token_id=vocabulary["<pad>"],
        **BART_SIZE,
    )
    return _save(folder, transformers.MarianMTModel, config)


def mbart50(folder, tgt_lang="de_DE"):
    size = len(_sentencepiece(folder / "sentencepiece.bpe.model"))
    _write(
        folder / "tokenizer_config.json",
        tokenizer_class="MBart50Tokenizer",
        src_lang="en_XX",
        tgt_lang=tgt_lang,
    )
    config = transformers.MBartConfig(
        vocab_size=size + 54, max_position_embeddings=POSITIONS, decoder_start_token_id=2, **BART_SIZE
    )
    return _save(folder, transformers.MBartForConditionalGeneration, config)


def led(folder, encoder_positions=POSITIONS, decoder_positions=POSITIONS):
    config = transformers.LEDConfig(
        vocab_size=_byte_pairs(folder),
        attention_window=[8],
        max_encoder_position_embeddings=encoder_positions,
        max_decoder_position_embeddings=decoder_positions,
        **BART_SIZE,
    )
    return _save(folder, transformers.LEDForConditionalGeneration, config)


def bert_to_bert(folder):
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    pieces = list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *".,:?"]))
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    _write(folder / "tokenizer_config.json", tokenizer_class="BertTokenizer")
    halves = (transformers.BertConfig(vocab_size=len(pieces), **BERT_SIZE) for _ in range(2))
    with quiet_transformers():
        config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*halves)
    config.decoder_start_token_id, config.eos_token_id, config.pad_token_id = 2, 3, 0
    return _save(folder, transformers.EncoderDecoderModel, config)


def byte_gpt2(folder):
    """Like the real GPT-2, it spells in bytes."""
    size = _byte_pairs(folder)
    _write(folder / "tokenizer_config.json", eos_token="</s>", bos_token="<s>", unk_token="</s>")
    shape = {"n_embd": 32, "n_layer": 2, "n_head": 2, "bos_token_id": 0, "eos_token_id": 2}
    return _save(folder, transformers.GPT2LMHeadModel, transformers.GPT2Config(vocab_size=size, **shape))


def llama(folder):
    size = save_tokenizer(folder, closing_eos=False)
    special = {"bos_token_id": 1, "eos_token_id": 1}
    config = transformers.LlamaConfig(vocab_size=size, attention_dropout=0.1, **special, **BERT_SIZE)
    return _save(folder, transformers.LlamaForCausalLM, config)


ARCHITECTURES = {
    "T5": tiny_t5,
    "mT5": mt5,
    "ByT5": byt5,
    "BART": bart,
    "Pegasus": pegasus,
    "Marian": marian,
    "mBART-50": mbart50,
    "LED": led,
    "BERT-to-BERT": bert_to_bert,
    "GPT-2": tiny_gpt2,
    "Llama": llama,
}


def edit_config(folder, **values):
    """Generation settings are then read from the config, as for checkpoints from before 2023."""
    (folder / "generation_config.json").unlink(missing_ok=True)
    _write(folder / "config.json", **json.loads((folder / "config.json").read_text()) | values)
    return fetch_checkpoint(str(folder))


def global_states():
    legacy = np.random.get_state()  # noqa: NPY002
    return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()


def _save(folder, kind, config):
    with seeded(0, "cpu"), quiet_transformers(), torch.no_grad():
        kind(config).save_pretrained(folder)
    return fetch_checkpoint(str(folder))


def _write(path, **values):
    path.write_text(json.dumps(values))


def _corpus():
    return [*sentences(200, np.random.default_rng(0)), string.ascii_letters + ".,:?"]


def _sentencepiece(path, **options):
    """Train a SentencePiece model, and return its pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_corpus()),
        model_writer=model,
        vocab_size=150,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [trained.id_to_piece(number) for number in range(len(trained))]


def _byte_pairs(folder):
    tokenizer = ByteLevelBPETokenizer()
    marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(_corpus(), vocab_size=400, special_tokens=marks, show_progress=False)
    tokenizer.save_model(str(folder))
    return tokenizer.get_vocab_size()
