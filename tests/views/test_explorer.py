import pandas as pd
import pytest

import onnxbench as ob
from tests.support import SAMPLES, runs


@pytest.fixture
def explorer():
    df = runs(
        a={"conv": [1, 1.01], "gemm": 1, "relu": 1},
        b={"conv": [1.1, 1.11], "gemm": 2, "relu": 1},
        c={"conv": 0.5},
    )
    return ob.explore(df.assign(source=df.run.astype(str) + ".json", group=df.key))


def choose(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    return dict(zip(explorer.view.get("key", []), explorer.view.get("verdict", []), strict=True))


def test_the_view_follows_the_controls(explorer):
    assert choose(explorer) == {"conv": "better", "gemm": "missing", "relu": "missing"}
    picture = explorer.plot.value
    assert choose(explorer, candidate="b") == {"conv": "worse", "gemm": "worse", "relu": "same"}
    assert explorer.plot.value != picture
    assert choose(explorer, threshold=0.2, verdict="same") == {"conv": "same", "relu": "same"}
    assert choose(explorer, text="REL") == {"relu": "same"}
    assert "relu" in explorer.table.value
    assert choose(explorer, group="gemm") == {}
    assert "No case matches" in explorer.table.value


def test_the_call_shown_gives_the_view(explorer):
    choose(explorer, candidate="b", threshold=0.2, text="e", verdict="worse")
    names = {"ob": ob, "df": explorer.df}
    exec(explorer.code, names)
    pd.testing.assert_frame_equal(names["view"], explorer.view, check_categorical=False)


def test_a_case_shows_its_samples_history_and_source(explorer):
    choose(explorer, case="conv")
    assert "a.json" in explorer.details.value
    assert all(image.value[1:4] == b"PNG" for image in (explorer.samples, explorer.history))


def test_an_impossible_choice_leaves_no_stale_numbers(explorer):
    assert choose(explorer, baseline="c") == {}
    assert "Nothing to show" in explorer.summary.value
    assert choose(explorer, baseline="b")["conv"] == "better"


def test_variants_of_one_run():
    explorer = ob.explore(ob.load(SAMPLES / "olive/smollm2_fp32"))
    assert choose(explorer) == {"model": "better"}
    assert choose(explorer, metric="max_abs_error") == {"model": "same"}
