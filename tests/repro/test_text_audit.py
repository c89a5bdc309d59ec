import unicodedata

import pytest
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from data_prep.examples import Example
from data_prep.tasks import TASKS
from repro.errors import ModelError
from repro.models.learner import EngineSettings
from repro.models.tokens import Codec
from repro.text_audit import audit_text, refuse_unreadable
from tests.support.multilingual import tickets, write_tickets
from tests.support.tiny_models import tiny_t5

TASK = TASKS["summarization"]
ENGLISH = "the lift is stuck again"
RUSSIAN = "Лифт снова застрял между этажами"
CHINESE = "电梯又卡在二楼和三楼之间了"


def refuse(checkpoint, *pairs, verbatim=False):
    examples = [Example(str(n), source, tuple(targets)) for n, (source, *targets) in enumerate(pairs)]
    codec = Codec(checkpoint, EngineSettings(verbatim=verbatim))
    codec.learn([target for example in examples for target in example.references])
    refuse_unreadable("Tickets", examples, TASK, codec)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(RUSSIAN, RUSSIAN)], "100% of the letters in the inputs"),
        ([(CHINESE,)], "100% of the letters in the inputs as <unk>, such as 楼, 电, 梯"),
        ([(ENGLISH, CHINESE)], "100% of the letters in the targets"),
        ([(ENGLISH,)] * 5000 + [(ENGLISH, CHINESE)], "100% of the letters in the targets"),
        ([(ENGLISH, ENGLISH)] * 9 + [(RUSSIAN, ENGLISH)], "14% of the letters in the inputs"),
        ([(unicodedata.normalize("NFD", "thang máy bị kẹt"),)] * 4, "23% of the letters in the inputs"),
    ],
)
@pytest.mark.parametrize("verbatim", [False, True])
def test_text_that_the_model_cannot_read_is_refused(t5, pairs, message, verbatim):
    with pytest.raises(
        ModelError, match=f"^Tickets: .*{message}.*multilingual model, such as bigscience/mt0"
    ):
        refuse(t5, *pairs, verbatim=verbatim)


def test_any_number_of_accents_can_be_learned_from_the_labels(t5):
    pairs = [("zażółć gęślą jaźń", "Zażółć gęślą jaźń.")] * 3
    refuse(t5, *pairs, verbatim=True)
    with pytest.raises(ModelError, match="60% of the letters"):
        refuse(t5, *pairs)


def test_a_few_lost_letters_and_any_symbols_are_only_counted(t5):
    pairs = [(ENGLISH, ENGLISH)] * 5 + [("the café 🙂🙂🙂🙂🙂🙂🙂🙂 {}", "café")]
    refuse(t5, *pairs * 20)
    refuse(t5, ("snow in Łódź", "Łódź"))
    examples = [Example(str(n), source, (target,)) for n, (source, target) in enumerate(pairs)]
    counts = audit_text(examples, TASK, Codec(t5, EngineSettings()))
    lost = ("prompts_with_unknown_tokens", "targets_with_unknown_tokens")
    assert [counts[key] for key in lost] == [1, 1]


def test_a_vocabulary_of_whole_words_need_not_hold_their_letters(tmp_path):
    checkpoint, names = tiny_t5(tmp_path), ["<pad>", "</s>", "<unk>", *RUSSIAN.split()]
    tokenizer = Tokenizer(models.WordLevel({name: n for n, name in enumerate(names)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    ).save_pretrained(tmp_path)
    refuse(checkpoint, (RUSSIAN, RUSSIAN))
    with pytest.raises(ModelError, match="multilingual"):
        refuse(checkpoint, (RUSSIAN, CHINESE))


@pytest.mark.slow
def test_flan_t5_reads_german_and_spanish_but_not_russian_or_chinese(flan_t5_small):
    refuse(flan_t5_small, ("Die Tür klemmt, größtenteils.", "El ascensor sigue averiado desde esta mañana."))
    for language in ("ru", "zh"):  # it knows the commonest Cyrillic letters
        with pytest.raises(ModelError, match=r"flan-t5-small reads \d+% of the letters"):
            refuse(flan_t5_small, *((row["input"],) for row in tickets(language, "known")[:20]))


@pytest.mark.parametrize("language", ["ru", "zh"])
def test_a_study_is_refused_before_any_round(bench, language):
    write_tickets(bench.folder / "pool.jsonl", language)
    assert "Choose a multilingual model" in bench.fails("run")
    assert not list(bench.out.glob("records/**/round-*"))
