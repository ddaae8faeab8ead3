import contextlib
import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

import onnxbench as ob
from tests.support import AWKWARD, SAMPLES, noisy, runs
from tests.views.kinds import AWKWARD_RUNS, KINDS, ODD, operators

PLOTS = [name for name in ob.plots.__all__ if name.islower()]
OF_ANY_METRIC = [
    "speedup",
    "groups",
    "distribution",
    "explain",
    "times",
    "samples",
    "history",
    "errors",
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def figures(ax):
    return [text.get_text() for text in ax.texts]


def dots(ax):
    return ax.collections[0].get_offsets()[:, 0].tolist()


def bars(ax):
    return [bar.get_width() for bar in ax.patches]


def texts_of(ax):
    ax.figure.savefig(io.BytesIO(), format="png")  # drawing is what parses `$`
    return {text.get_text() for text in ax.figure.findobj(mpl.text.Text)}


# A machine may have no font for Chinese.
@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", ["speedup", "groups", "explain", "shares"])
def test_names_stay_text_in_plots(name):
    assert set(AWKWARD) <= texts_of(getattr(ob.plots, name)(AWKWARD_RUNS))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_legends_and_titles():
    df = AWKWARD_RUNS.assign(variant=AWKWARD_RUNS.key, key=AWKWARD[1])
    assert {*AWKWARD, f"time of {AWKWARD[1]}"} <= texts_of(ob.plots.history(df))


@pytest.fixture(scope="module")
def inputs():
    folder = ob.example("synthetic_operators")
    operators = ob.load(f"{folder}/baseline.xml.gz", f"{folder}/candidate.xml.gz")
    olive, models = ob.load(SAMPLES / "olive"), ob.example("models")
    located = ob.locate(f"{models}/fp32.onnx", f"{models}/int8.onnx")
    special = {"tradeoff": olive, "errors": olive, "divergence": located}
    special["sensitivity"] = located.assign(error=located.rmse)
    return {name: special.get(name, operators) for name in PLOTS}


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_uses_the_given_axes_and_no_global_style(inputs, name):
    before, ax = dict(mpl.rcParams), Figure().add_subplot()
    assert getattr(ob.plots, name)(inputs[name], ax=ax) is ax
    assert ax.has_data()
    assert texts_of(ax)
    assert ">>> ob.plots." in getattr(ob.plots, name).__doc__
    assert (dict(mpl.rcParams), plt.get_fignums()) == (before, [])


def test_the_speedup_plot_of_many_cases_shows_the_worst_on_a_log_axis():
    ax = ob.plots.speedup(ob.compare(noisy([1] * 5000, [3, *[0.1] * 99, *[1] * 4900])))
    assert (ax.get_xscale(), ax.get_yticklabels()[0].get_text()) == ("log", "0")
    assert "of 5,000 cases" in ax.get_title("left")


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.metric)
def test_every_kind_of_metric_is_plotted_at_its_value(kind):
    df, (old, new, change) = kind.frame(), kind.texts
    cmp, plots = ob.compare(df, metrics=kind.metric), ob.plots
    for ax in (plots.speedup(cmp), plots.groups(cmp)):
        assert (names(ax), dots(ax)) == (["a", "b"], pytest.approx([kind.speedup, 1]))
        assert figures(ax)[0].startswith(change)
        assert ax.get_xticklabels()[0].get_text().endswith(change.split()[1])
    worse, _, before = plots.distribution(cmp).patches[0].get_data()
    assert (worse - before).sum() == 1
    assert bars(plots.explain(cmp)) == pytest.approx(
        [kind.new - kind.old] * (kind.unit in ("s", "B"))
    )
    ax = plots.times(df)
    assert (bars(ax), figures(ax)) == (
        pytest.approx([kind.old, kind.new, kind.old, kind.old]),
        [old, new, old, old],
    )
    assert dots(plots.samples(df)) == [kind.old, kind.new]
    assert plots.history(df).lines[0].get_ydata() == pytest.approx([kind.old, kind.new])
    assert dots(plots.errors(df, kind.metric))[0] == kind.new


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("kind", ODD)
def test_numbers_without_a_ratio_are_drawn_or_explained(kind):
    for name in OF_ANY_METRIC:
        ax = getattr(ob.plots, name)(kind.frame(), metric=kind.metric)
        assert kind.metric in " ".join(texts_of(ax))
    for plot in (ob.plots.shares, ob.plots.tradeoff, ob.plots.roofline):
        with contextlib.suppress(ob.OnnxBenchError):
            assert plot(kind.frame()).get_title("left")


def test_groups_rank_by_time_lost():
    cmp = ob.compare(operators())
    assert names(ob.plots.groups(cmp)) == ["add", "tiny", "quick"]
    assert figures(ob.plots.groups(cmp, top=1)) == ["1.20x slower, 2 s more"]
    assert bars(ob.plots.explain(cmp, by="group")) == pytest.approx([2, 0.002, -0.5])
    assert bars(ob.plots.shares(operators()))[::3] == pytest.approx([10, 12])


def test_the_ratio_follows_from_the_times_shown():
    df = runs(r1={"a": [1, 1.01, 1.02, 1.1, 1.15]}, r2={"a": [2, 2.3, 2.32, 2.33, 2.34]})
    old, new = bars(ob.plots.times(df))
    assert old / new == pytest.approx(ob.compare(df).speedup[0])
    assert ob.plots.history(df).lines[0].get_ydata() == pytest.approx([old, new])


def test_cases_sort_naturally():
    df = runs(only={"case_10": 1, "case_9": 2, "case_100": 3})
    assert names(ob.plots.times(df)) == ["case_9", "case_10", "case_100"]


def test_a_history_marks_its_steps_failures_and_gaps():
    times = [1.0] * 6 + ["failed", None] + [2.0] * 6
    df = runs(**{f"n{at}": {"b": 1} | ({"a": t} if t else {}) for at, t in enumerate(times)})
    ax = ob.plots.history(df, "a", steps=ob.changepoints(df))
    level, failures, step = ax.lines
    np.testing.assert_allclose(level.get_ydata(), [1] * 6 + [np.nan] * 2 + [2] * 6)
    assert (list(failures.get_xdata()), step.get_xdata()[0]) == ([6], 7.5)
    assert figures(ax) == [" 2.00x slower "]


def test_divergence_names_the_nodes_where_the_error_rises():
    nodes = [f"/model/decoder/layers.{at}/self_attn/q_proj/MatMul" for at in range(300)]
    error = np.repeat([0, 1e-3, 0.5], 100)
    located = pd.DataFrame({"key": "k", "tensor": range(300), "node": nodes, "op_type": "MatMul"})
    located = located.assign(max_abs_error=error, first_divergence=located.index == 100)
    ax = ob.plots.divergence(located, top=2)
    assert names(ax) == [f"{nodes[at]} (MatMul)" for at in (100, 200)]
    assert dots(ax) == [1e-3, 0.5]
    assert nodes[100] in ax.get_title("left")
    ax = ob.plots.sensitivity(located.assign(error=range(300)), top=2)
    assert (names(ax)[0], bars(ax)) == (f"{nodes[299]} (MatMul)", [299, 298])


def test_long_names_stay_inside_the_figure_and_clear_of_their_figures():
    keys = [f"box_iou_rotated_forward/test_case/{'wide_' * 9}{at}.prototxt" for at in range(3)]
    ax = ob.plots.speedup(runs(old=dict.fromkeys(keys, 1), new=dict.fromkeys(keys, 3)))
    ax.figure.draw_without_rendering()
    for name, figure in zip(ax.get_yticklabels(), ax.texts, strict=True):
        assert (
            0
            < name.get_window_extent().x0
            < name.get_window_extent().x1
            < figure.get_window_extent().x0
        )


def test_a_plot_shows_with_alt_text():
    html = ob.plots.speedup(KINDS[0].frame()).figure.bundle()["text/html"]
    alt = BeautifulSoup(html, "html.parser").img["alt"]
    assert alt == "Change in time. a: 1.50x slower; b: 1.00x."


def test_the_shares_of_every_variant_are_written():
    times = {name: {"x": share, "y": 10 - share} for name, share in (("a", 1), ("b", 5), ("c", 8))}
    df = runs(**times)
    ax = ob.plots.shares(df.assign(group=df.key))
    assert {text.get_text() for text in ax.texts} == {"10%, 50%, 80%", "90%, 50%, 20%"}


def test_the_names_of_points_never_cover_each_other():
    speedup = [1.0, 1.001, 3.0]
    table = pd.DataFrame({"key": ["a", "b", "c"], "speedup": speedup, "max_abs_error": 0.1})
    table = table.assign(speedup_low=speedup, speedup_high=speedup, verdict="same", fastest=False)
    ax = ob.plots.tradeoff(table.assign(variant="int8", metric="time", unit="s"))
    assert [text.get_text().strip() for text in ax.texts] == ["a", "c"]


def test_a_plot_says_that_it_leaves_out_a_failed_case():
    df = runs(old={"a": 1.0, "b": 1.0}, new={"a": 2.0, "b": "failed"})
    for plot in (ob.plots.speedup, ob.plots.times):
        assert "(1 failed" in plot(df).get_title("left")
