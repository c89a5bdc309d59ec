"""What is on the page, checked on the figure objects before they become files."""

import math
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb

from paper_figures.figures import FIGURES
from paper_figures.plots.significance import GREEN, p_label
from paper_figures.plots.style import house_style, styles
from paper_figures.results import read_results
from tests.support.made_up import (
    NINE,
    ONE,
    SIX,
    THREE,
    full_size,
    make,
    planted,
    rising,
    scores_alone,
    with_copy,
    with_fifteen_strategies,
    with_holes,
    with_long_names,
)

pytestmark = pytest.mark.filterwarnings("error")

CASES = {
    "demo": make,
    "full": full_size,
    "holes": with_holes,
    "fifteen": with_fifteen_strategies,
    "anytime-valid": lambda out: make(out, repetitions=3, anytime_valid=True),
    "long names": with_long_names,
    "one score each, all equal": lambda out: make(out, schedule=(20,), repetitions=1, score=lambda *_: 0.0),
    "nothing run": lambda out: make(out, done=lambda *_: False),
    "no random": lambda out: make(out, strategies=("mte",)),
    "only random": lambda out: make(out, strategies=("random",)),
    "only oracle": lambda out: make(out, strategies=("oracle",)),
}


@pytest.fixture(autouse=True)
def _styled():
    with house_style():
        yield


def plot(out, name):
    return FIGURES[name](read_results(out))


def words(figure):
    return " ".join(text.get_text() for owner in (figure, *figure.axes) for text in owner.texts)


def labels(axes):
    for axis in (axes.xaxis, axes.yaxis):
        low, high = sorted(axis.get_view_interval())
        ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
        yield from (label for place, label in ticks if low <= place <= high)
        yield axis.label


def collisions(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    for axes in figure.axes:  # this places the axis labels
        axes.xaxis.get_tightbbox(renderer)
        axes.yaxis.get_tightbbox(renderer)

    def boxes(texts):
        # Text boxes include some blank space above and below the letters.
        return [(t.get_text(), t.get_window_extent(renderer).padded(0, -1)) for t in texts if t.get_text()]

    outer = boxes([*figure.texts, *(label for axes in figure.axes for label in labels(axes))])
    inner = boxes(text for axes in figure.axes for text in axes.texts)
    page = figure.bbox
    return [
        *((a, b) for (a, box), (b, other) in combinations(outer + inner, 2) if box.overlaps(other)),
        *((text, "a panel") for text, box in outer for axes in figure.axes if box.overlaps(axes.bbox)),
        *((text, "the edge") for text, box in outer if page.count_contains(box.corners()) < 4),
    ]


def figures_of(results):
    lacking = {"words": "labeled_words" not in results.scores, "overall": len(results.datasets) < 2}
    return {name: build for name, build in FIGURES.items() if not lacking.get(name)}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_figure_is_stamped_and_no_text_is_covered_or_cut(tmp_path, case):
    results = read_results(CASES[case](tmp_path))
    for name, build in figures_of(results).items():
        figure, _ = build(results)
        assert collisions(figure) == [], name
        assert "".join(results.stamp.split()) in "".join(words(figure).split())
        assert ("Incomplete" in words(figure)) == (case in ("holes", "nothing run"))
        assert ("not run" in words(figure)) or case not in ("holes", "nothing run")


@pytest.mark.parametrize(("scale", "label"), [(-1e-5, "BLEU / 0.0001"), (-1, "BLEU"), (-1e5, "BLEU / 1e+06")])
def test_scores_of_any_size_fit_their_margin(tmp_path, scale, label):
    figure, _ = plot(make(tmp_path, score=lambda *point: scale * rising(*point)), "fig2")
    assert collisions(figure) == []
    assert figure.axes[0].get_ylabel() == label


def test_the_overlap_check_can_fail(tmp_path):
    figure, _ = plot(make(tmp_path), "fig2")
    figure.text(0.5, 0.5, "wide " * 40)
    assert {other for _, other in collisions(figure)} >= {"a panel", "the edge"}


@pytest.mark.slow
def test_green_cells_are_the_significant_ones(tmp_path):
    figure, tests = plot(with_holes(tmp_path), "fig1")
    cells = [artist for artist in figure.artists if hasattr(artist, "get_facecolor")]
    green = [to_hex(cell.get_facecolor()) == GREEN for cell in cells]
    assert green == [bool(significant) for significant in tests["significant"]]
    assert any(green)
    assert "the first 5 of 18 rounds of MLQA" in words(figure)  # two of its five repetitions have begun
    assert "10/25 pairs" in words(figure)


@pytest.mark.parametrize(
    ("p", "label"), [(1e-9, "p < .001"), (0.0499, "p < .050"), (0.05, "p = .050"), (1, "p = 1")]
)
def test_a_printed_p_never_contradicts_its_colour(p, label):
    assert p_label(p) == label


def test_figure_1_says_when_a_study_is_too_small_to_show_anything(tmp_path):
    assert "With 6 pairs to a cell, no result" in words(plot(make(tmp_path), "fig1")[0])
    assert "to a cell" not in words(plot(make(tmp_path, schedule=(20,) * 7, repetitions=1), "fig1")[0])


@pytest.mark.parametrize("name", ["verdicts", "fig1", "fig3"])
def test_comparisons_say_when_there_is_no_baseline(tmp_path, name):
    assert "No random baseline:" in words(plot(make(tmp_path, strategies=("mte",)), name)[0])
    unrun = make(tmp_path, done=lambda dataset, strategy, *_: strategy != "random")
    assert "No random baseline yet" in words(plot(unrun, name)[0])


def test_figure_3_counts_the_points_that_it_drops(tmp_path):
    figure, _ = plot(make(tmp_path, score=lambda dataset, strategy, *_: len(strategy)), "fig3")
    assert "Dropped because R = Z: 24 points." in words(figure)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "datasets", "labeled", "oracle"),
    [("fig2", ["parabank1", "gyafc_fr"], 500, False), ("fig6", NINE, 1000, False), ("fig7", NINE, 500, True)],
)
def test_curves_show_the_paper_s_datasets_and_ranges(tmp_path, name, datasets, labeled, oracle):
    figure, curves = plot(make(tmp_path, NINE, schedule=(500, 500), repetitions=1), name)
    assert list(curves["dataset"].unique()) == list(datasets)
    assert curves["labeled"].max() == labeled
    assert ("oracle" in set(curves["strategy"])) == oracle
    drawn = [y for axes in figure.axes for line in axes.lines for y in line.get_ydata()]
    assert drawn == curves["mean"].tolist()


def test_figure_2_falls_back_on_the_first_two_datasets(tmp_path):
    datasets = {name: NINE[name] for name in ("tldr", "mlqa", "parabank1")}
    _, curves = plot(scores_alone(make(tmp_path, datasets, schedule=(600,))), "fig2")
    assert list(curves["dataset"].unique()) == ["tldr", "mlqa"]
    assert curves["labeled"].max() == 600


@pytest.mark.slow
def test_an_own_strategy_has_one_look_in_every_figure(tmp_path):
    def done(dataset, strategy, *_):
        return strategy != "a.py:f"

    results = read_results(
        make(tmp_path, strategies=("random", "a.py:f", "b.py:g"), repetitions=3, done=done)
    )
    style = styles(results.strategies)["b.py:g"]
    for name, build in figures_of(results).items():
        figure, numbers = build(results)
        if name in ("fig4", "fig5"):  # here the markers stand for the datasets
            assert to_hex(figure.axes[0].patches[-1].get_edgecolor()) == style.colour
        else:
            lines = figure.axes[0].lines if figure.axes else figure.artists[:2]
            assert (style.colour, style.marker) in {
                (line.get_color(), line.get_marker()) for line in lines
            }, name
        assert "b.py:g" in words(figure)
        assert "b.py:g" in set(numbers["strategy"])


def test_no_two_strategies_look_alike():
    looks = styles([*SIX, *(f"own{index}" for index in range(30))])
    assert len({(style.colour, style.marker) for style in looks.values()}) == 36
    fifteen = list(looks.values())[:15]
    assert len({style.marker for style in fifteen}) == 15
    assert min(math.dist(to_rgb(a.colour), to_rgb(b.colour)) for a, b in combinations(fifteen, 2)) > 0.24


def test_the_verdicts_show_each_repetition_the_interval_and_the_margin(tmp_path):
    figure, table = plot(
        planted(tmp_path, {"mte": (1, 2, 3, 4, 10)}, datasets=ONE, strategies=("random", "mte")), "verdicts"
    )
    (axes,), (row,) = figure.axes, table.to_dict("records")
    _, dots, interval, bound, mean = (np.ravel(line.get_xdata()).tolist() for line in axes.lines)
    assert dots == pytest.approx([1, 2, 3, 4, 10], abs=0.05)
    assert (interval, bound, mean) == ([row["low"], row["high"]], [row["upper_bound"]], [row["mean"]])
    band = axes.patches[0].get_extents().transformed(axes.transData.inverted())
    assert (band.x0, band.x1) == pytest.approx((0, row["margin"]), abs=1e-9)
    assert f"undecided needs {row['repetitions_needed']} repetitions" in words(figure)


def test_two_repetitions_do_not_look_like_a_win_and_the_notes_say_only_what_is_drawn(tmp_path):
    out = planted(tmp_path, {"mte": (2, 3)}, datasets=ONE, strategies=("random", "mte"), repetitions=2)
    figure, _ = plot(out, "verdicts")
    (axes,) = figure.axes
    _, dots = axes.lines
    assert (dots.get_fillstyle(), len(axes.patches), sum(axes.get_xlim())) == ("none", 0, 0)
    assert "A verdict takes 3 repetitions" in words(figure)
    assert not [word for word in ("line", "band", "tick", "marker", "needs") if word in words(figure)]


def test_the_overall_figure_has_a_dot_for_each_dataset_on_which_training_gains(tmp_path):
    effects = {("mscoco", "mte"): 1, ("tldr", "mte"): 3, ("mlqa", "mte"): -9}
    out = with_copy(planted(tmp_path, effects, curve=(0, 10), strategies=("random", "mte")), mlqa=40)
    figure, table = plot(out, "overall")
    _, dots, interval, *_ = (np.ravel(line.get_xdata()).tolist() for line in figure.axes[0].lines)
    assert dots == pytest.approx([10, 30], abs=0.5)
    assert interval == table.loc[0, ["low", "high"]].tolist()
    assert "across datasets? Yes." in words(figure)
    assert "2 of 3 datasets Training clearly gains on MSCOCO and Reddit TL;DR." in words(figure)


def test_one_noisy_dataset_does_not_flatten_the_others_in_figure_3(tmp_path):
    figure, _ = plot(planted(tmp_path, {("tldr", "mte"): 30}, strategies=("random", "mte")), "fig3")
    assert [axes.get_yticks()[-1] for axes in figure.axes] == [10, 500, 10]


@pytest.mark.slow
def test_figure_3_names_its_columns_and_figure_4_its_dots(tmp_path):
    out = make(tmp_path, THREE)
    names = [" ".join(label.get_text().split()) for label in plot(out, "fig3")[0].axes[0].get_xticklabels()]
    assert names == ["Core-Set", "IDDS", "MTE", "MC Dropout"]
    figure, means = plot(out, "fig5")
    assert "MSCOCO Reddit TL;DR MLQA" in words(figure)
    key = dict(zip((line.get_marker() for line in figure.artists), THREE, strict=True))
    drawn = {
        (key[dot.get_marker()], *dot.get_xdata()) for dot in figure.axes[0].lines if dot.get_marker() in key
    }
    assert drawn == {(row.dataset, row.mean) for row in means.itertuples() if row.dataset}


@pytest.mark.parametrize(("copy", "heading", "drawn"), [(25, "25 ", [25]), (2, "2 (off the axis)", [])])
def test_the_copy_baseline_is_drawn_where_it_is_in_range(tmp_path, copy, heading, drawn):
    figure, _ = plot(with_copy(planted(tmp_path, datasets=ONE, strategies=("random",)), mlqa=copy), "fig6")
    assert f"Copying the input: {heading}" in words(figure)
    assert [line.get_ydata()[0] for line in figure.axes[0].lines[1:]] == drawn


def test_curves_against_words_take_each_strategys_own_mean_cost(tmp_path):
    def cost(dataset, strategy, repetition, labeled):
        return (
            "" if (strategy, repetition, labeled) == ("mte", 1, 60) else labeled * len(strategy) * repetition
        )

    figure, curves = plot(make(tmp_path, strategies=("random", "mte"), words=cost), "words")
    spent = [x for line in figure.axes[0].lines for x in line.get_xdata()]
    assert spent == pytest.approx([0, 180, 360, 540, 0, 90, 180, math.nan], nan_ok=True)
    assert curves["labeled_words"].tolist() == pytest.approx(spent, nan_ok=True)


def test_any_task_and_metric_are_titled_by_their_own_names(tmp_path):
    figure, _ = plot(make(tmp_path, {"essays": ("Essays", "grammar correction", "mine.py:gleu")}), "fig6")
    assert "grammar correction, mine.py:gleu" in words(figure)
    assert figure.axes[0].get_ylabel() == "mine.py:gleu"
