"""The texts are model-written: a reference, a near miss, and an unrelated text that shares a digit."""
# ruff: noqa: RUF001

import unicodedata
from itertools import permutations

import numpy as np
import pytest
import sacrebleu

import al4nlg
from data_prep.examples import Example
from data_prep.tasks import Prompt
from repro.errors import SettingsError
from repro.metrics import make_metric
from repro.metrics.words import MIXED, count_words, is_english, plain_words, splitting_for
from repro.strategies.bleu_variance import bleu_variances
from repro.strategies.paper import mc_dropout, oracle_for
from repro.strategies.state import PoolState, StrategySettings, choose
from tests.support.fakes import ArrayLearner, state_of

TEXTS = {
    "Chinese": ("zh", "电梯卡在2楼已经很久了。", "电梯卡在2楼已经三天了。", "三月房租被扣款2次。"),
    "Japanese": (
        "char",
        "エレベーターが2階で止まっています。",
        "エレベーターが2階で故障しています。",
        "家賃を2回払った。",
    ),
    "Korean": (
        "char",
        "엘리베이터가 2층에서 멈췄습니다.",
        "엘리베이터는 2층에서 멈췄어요.",
        "월세를 2번 냈음",
    ),
    "Thai": ("char", "ลิฟต์ค้างอยู่ที่ชั้น2ตั้งแต่เช้า", "ลิฟต์ค้างอยู่ที่ชั้น2ตั้งแต่เมื่อวาน", "ผมโดนหักเงิน2ครั้ง"),
    "Hindi": (
        "intl",
        "लिफ्ट सुबह से मंज़िल 2 पर अटकी हुई है।",
        "लिफ्ट कल से मंज़िल 2 पर अटकी हुई है।",
        "मेरा किराया 2 बार काटा गया।",
    ),
    "Arabic": (
        "intl",
        "المِصْعَد عالق في الطابق 2 منذ الصباح",
        "المِصْعَد عالق في الطابق 2 منذ أمس",
        "تم خصم الإيجار 2 مرات هذا الشهر",
    ),
    "Russian": (
        "intl",
        "Лифт застревает на 2 этаже каждый день.",
        "Лифт застревает на 2 этаже каждое утро.",
        "За май с меня 2 раза списали деньги.",
    ),
    "Vietnamese": (
        "intl",
        "Thang máy bị kẹt ở tầng 2 từ sáng.",
        "Thang máy bị kẹt ở tầng 2 từ trưa.",
        "Tôi đã trả tiền nhà 2 lần rồi.",
    ),
    "French": (
        "intl",
        "L'ascenseur est bloqué à l'étage 2 dès l'aube.",
        "L'ascenseur est bloqué à l'étage 2 dès midi.",
        "Mon loyer fut prélevé 2 fois ce mois.",
    ),
}
each_language = pytest.mark.parametrize(
    ("splitting", "reference", "near", "unrelated"), TEXTS.values(), ids=TEXTS
)


@each_language
@pytest.mark.parametrize(("name", "best"), [("bleu", 100), ("ibleu", 80), ("rouge_l", 100), ("chrf", 100)])
@pytest.mark.parametrize("is_named", [True, False])
def test_a_perfect_a_near_and_an_unrelated_output_are_told_apart(
    is_named, name, best, splitting, reference, near, unrelated
):
    examples, splitting = [Example("1", "x", (reference,))], splitting if is_named else MIXED
    metric, outputs = make_metric(name, "cpu", splitting=splitting), (reference, near, unrelated)
    corpus = [metric.corpus([output], examples) for output in outputs]
    for scores in ([score.value for score in corpus], metric.each(outputs, examples * 3)):
        assert scores[0] == pytest.approx(best)
        assert 0.95 * best > scores[1] > 0.4 * best > 0.3 * best > scores[2]
    assert name == "chrf" or f"tok:{splitting}|" in corpus[0].signature
    assert al4nlg.score([near], [reference], name, ["x"], splitting if is_named else None) == corpus[1].value


@each_language
def test_ibleu_punishes_a_copy(splitting, reference, near, unrelated):
    assert al4nlg.score([unrelated], [reference], "ibleu", [unrelated]) < -10


@each_language
def test_the_variance_is_sacrebleus_and_tells_near_from_unrelated(splitting, reference, near, unrelated):
    texts = [unicodedata.normalize("NFC", text) for text in (reference, near, unrelated)]
    bleus = [sacrebleu.sentence_bleu(a, [b], tokenize=splitting).score for a, b in permutations(texts, 2)]
    whole, close, far = bleu_variances([texts, [reference, near], [reference, unrelated]], splitting)
    assert whole == pytest.approx(np.mean((1 - np.array(bleus) / 100) ** 2))
    assert 0 < close < 0.3 < 0.7 < far
    bleus = [al4nlg.score([a], [b]) for a, b in permutations(texts, 2)]
    assert bleu_variances([texts], MIXED) == pytest.approx([np.mean((1 - np.array(bleus) / 100) ** 2)])


@each_language
def test_oracle_and_mc_dropout_prefer_the_unrelated_output(splitting, reference, near, unrelated):
    """The near miss comes first, where it would win a tie."""
    learner = ArrayLearner(samples=[[reference, near], [reference, unrelated]])
    assert choose(mc_dropout, state_of(learner, 2, settings=StrategySettings(splitting=splitting)), 1)[0] == [
        1
    ]
    pool = [Example(text, text, (reference,)) for text in (near, unrelated)]
    state = PoolState(learner, [Prompt("", example.input, "") for example in pool], (), 0)
    for name in ("bleu", "rouge_l"):
        assert choose(oracle_for(pool, make_metric(name, "cpu", splitting=splitting)), state, 1)[0] == [1]


@each_language
@pytest.mark.parametrize("name", ["bleu", "rouge_l", "chrf"])
def test_composed_and_decomposed_letters_are_the_same_text(name, splitting, reference, near, unrelated):
    decomposed = unicodedata.normalize("NFD", reference)
    assert al4nlg.score([decomposed], [reference], name) == pytest.approx(100)
    assert al4nlg.score([reference], [decomposed], name) == pytest.approx(100)


@pytest.mark.parametrize(
    ("text", "splitting", "words"),
    [
        ("किताब, कातिब।", "intl", ["किताब", "कातिब"]),  # the same consonants with other vowel signs
        ("می\u200cروم", "intl", ["می\u200cروم"]),  # Persian writes a non-joiner inside a word
        ("Größe: ÉTÉ", "intl", ["grösse", "été"]),
        ("用iPhone登录\uff12次。", "zh", ["用", "iphone", "登", "录", "2", "次"]),
        ("ที่นี่", "char", ["ที่", "นี่"]),
    ],
)
def test_rouge_keeps_marks_with_their_letters(text, splitting, words):
    assert plain_words(text, splitting) == words


def test_words_are_counted_by_character_only_where_spaces_do_not_separate_them():
    assert [count_words(TEXTS[name][1], TEXTS[name][0]) for name in ("Chinese", "Russian")] == [11, 7]


ENGLISH = ["The lift is stuck on the second floor.", "Rain drips into the reading room."] * 20


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        ([], True),
        (["", "12", "…"], True),
        (["It\u2019s “fine” \u2013 5 € 🙂"], True),
        (["The café sent a résumé to the office."], True),
        (["The word 电梯 means lift."], True),
        ([*ENGLISH, TEXTS["Russian"][1]], True),
        ([*ENGLISH, *TEXTS["Russian"][1:] * 5], False),
        (["在iPhone上无法登录VPN"], False),
        (["東京都庁", "会議室予約", TEXTS["Japanese"][1]], False),
        (["Сервер VPN не работает"], False),
        (["Die Tür klemmt.", "Das Dach ist undicht."], False),
    ],
)
def test_english_is_told_by_most_of_the_text(texts, english):
    assert is_english([Example("1", "x", tuple(texts))]) == english


def test_a_large_pool_is_sampled_from_end_to_end():
    texts = ENGLISH * 200 + [TEXTS["Russian"][1]] * 1000
    assert not any(is_english([Example("1", "x", tuple(order))]) for order in (texts, reversed(texts)))


@pytest.mark.parametrize(
    ("splitting", "languages"),
    [
        ("13a", "en EN en-GB en_US eng 13a"),
        ("intl", "de ru hi ar sr-Latn zh-Latn intl"),
        ("zh", "zh zh-TW zh_CN zho yue"),
        ("char", "ja ko th km my char"),
    ],
)
def test_language_overrides_the_script(splitting, languages):
    for language in languages.split():
        assert splitting_for(language) == splitting


@pytest.mark.parametrize("language", ["Chinese", "jp", "", "de fr", "ja-mecab"])
def test_an_unknown_language_is_refused_with_examples(language):
    with pytest.raises(SettingsError, match=f"unknown language '{language}'.*en, de, ru, zh or ja"):
        al4nlg.score(["a"], ["a"], language=language)


def test_the_english_signatures_are_those_of_the_first_release():
    examples, version = [Example("1", "a", ("b",))], sacrebleu.__version__
    bleu = f"bleu|nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:{version}"
    assert [
        make_metric(m, "cpu").corpus(["b"], examples).signature for m in ("bleu", "ibleu", "rouge_l")
    ] == [
        bleu,
        f"ibleu|alpha:0.8|{bleu}",
        "rouge_l|stemming:yes|references:best|version:0.1.2",
    ]


def test_g_score_refuses_other_languages():
    with pytest.raises(SettingsError, match=r"knows only English.*chrf"):
        al4nlg.score(["да"], [TEXTS["Russian"][1]], "g_score")
