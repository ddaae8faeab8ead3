"""Pass, fail or unsure, and what is gated by default."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import onnxbench as ob
from tests.support import noisy, runs, verdicts, write
from tests.tools import score_verdicts

HERE = Path(__file__).parent


def faulty(old, new):
    return ob.load(HERE / f"faults/{old}.csv", HERE / f"faults/{new}.csv")


def variants(df):
    return df.rename(columns={"run": "variant", "variant": "run"})


@pytest.mark.parametrize("new", ["large_3x", "large_90x"])
def test_a_huge_slowdown_is_worse_however_large_the_suite(new):
    assert ob.gate(faulty("large_old", new))[["key", "cause"]].values.tolist() == [["c0", "worse"]]


@pytest.mark.parametrize(("name", "words"), [("stalls", "stalls take up"), ("zero", "of zero")])
def test_stalls_and_times_of_zero_are_no_pass(name, words):
    df = faulty(f"{name}_old", f"{name}_new")
    for frame in (df, df.assign(independent=True)):
        verdict = ob.verdict(frame)
        assert (verdict.outcome, verdict.passed, bool(verdict)) == ("unsure", False, False)
        assert words in verdict.rejected.reason.iloc[0]


def test_before_is_the_baseline_of_after():
    assert ob.compare(ob.load(HERE / "faults/before_after/*.csv")).change.tolist() == [2, 2]


@pytest.mark.parametrize("by", ["run", "value", "key"])
@pytest.mark.parametrize("ascending", [True, False])
def test_sorting_never_swaps_the_sides(by, ascending):
    df = runs(gcc={"a": 1, "b": 2}, clang={"a": 2, "b": 4}).astype(object)
    ordered = df.sort_values(by, ascending=ascending, ignore_index=True)
    assert set(ob.compare(ordered).verdict) == {"worse"}
    assert set(ob.compare(variants(df).sort_values(by), by="variant").verdict) == {"worse"}
    with pytest.raises(ob.OnnxBenchError, match="baseline="):
        ob.compare(ordered.drop(columns="position"))


def test_an_order_that_the_names_contradict_is_said():
    assert "by its name it is the newer" in repr(ob.verdict(runs(after={"a": 2}, before={"a": 1})))


UNSURE = runs(old={"a": [1, 1.4, 0.7], "b": 1}, new={"a": [1.2, 2.4, 1.7], "b": 1})


def test_what_looks_much_slower_and_is_not_settled_is_unsure(tmp_path):
    verdict = ob.verdict(UNSURE)
    assert ob.gate(UNSURE).cause.tolist() == ["unsure"]
    assert repr(verdict).startswith("UNSURE: 1 of 2 cases")
    assert "onnxbench ab" in repr(verdict)
    budget = write(tmp_path / "b.toml", "allow_unsure = true")
    for allowed in ({"allow_unsure": True}, {"budget": budget}):
        assert ob.gate(UNSURE, **allowed).empty
        assert "1 may be much slower" in ob.verdict(UNSURE, **allowed).why
    assert ob.verdict(UNSURE, {"time": 1.1}, allow_unsure=True).outcome == "fail"


def test_a_waived_case_is_in_the_headline_and_a_spent_waiver_is_no_error(tmp_path):
    waiver = '[[waiver]]\npattern = "{}"\nmetric = "time"\nreason = "known"\nexpires = 2999-01-01\n'
    budget = write(tmp_path / "b.toml", waiver.format("a") + waiver.format("gone"))
    verdict = ob.verdict(runs(old={"a": 1, "b": 1}, new={"a": 2, "b": 1}), budget=budget)
    assert verdict.why == "no other regression found in 2 cases; 1 waived"
    assert "waived until 2999-01-01: known" in verdict._repr_html_()


def test_files_are_the_repeats_and_not_their_samples():
    df = noisy([1], [1], samples=15, noise=0.001).assign(independent=False)
    df["source"] = (df["sample"] // 5).astype(str)
    df["value"] *= np.repeat([1, 1.2, 0.9, 1.3, 1.1, 1.05], 5)
    assert ob.compare(df)[["verdict", "noise_from"]].values.tolist() == [["unsure", "processes"]]


def test_interleaved_rounds_are_repeats_only_between_variants():
    df = noisy([1], [1.07], samples=10, noise=0.005).assign(independent=False)
    df = df.assign(env='{"interleaved": true}')
    assert ob.compare(df).verdict[0] == "unsure"
    assert ob.compare(variants(df), by="variant").verdict[0] == "worse"


def test_changes_in_both_directions_do_not_pass_for_noise():
    found = ob.compare(noisy([1] * 300, [1.3] * 15 + [0.7] * 15 + [1] * 270, noise=0.01))
    assert found.verdict.tolist() == ["worse"] * 15 + ["better"] * 15 + ["same"] * 270


@pytest.mark.parametrize(("count", "most_failed", "found"), [(1, 15, "5x"), (3, 8, "2x")])
def test_real_noise(count, most_failed, found):
    rng = np.random.default_rng(1)
    scores = score_verdicts.score(
        score_verdicts.processes(HERE / "kernels.npz", count, rng, 14), rng
    )
    assert scores["same: FAIL"] <= most_failed
    assert scores["2x: PASS"] == scores["all 1.5x: PASS"] == 0
    assert scores[f"{found}: found"] >= 85


@pytest.mark.parametrize(
    ("metric", "old", "new", "rejected"),
    [
        ("accuracy", 0.92, 0.90, True),
        ("accuracy", 0.92, 0.91, False),
        ("accuracy", 92, 90, True),
        ("accuracy", 92, 91.5, False),
        ("cosine", 0.999, 0.997, True),
        ("cosine", 0.99, 0.985, False),
        ("cosine", 1, 0.9995, False),
        ("model_size", 100, 150, True),
        ("peak_memory", 100, 140, False),
        ("sqnr_db", 40, 20, False),
    ],
)
def test_more_than_time_is_gated(metric, old, new, rejected):
    df = pd.concat([runs(old={"a": 1}, new={"a": 1}), runs(metric, old={"a": old}, new={"a": new})])
    verdict = ob.verdict(df)
    assert verdict.rejected.metric.tolist() == [metric] * rejected
    is_aside = not rejected and metric in ("peak_memory", "sqnr_db")
    assert (f"not gated, in 1 case: {metric}" in repr(verdict)) == is_aside


def test_a_limit_on_accuracy_replaces_the_rules_for_a_variants_errors():
    sides = [runs(fp32={"m": 2}, int8={"m": 1}), runs("rmse", int8={"m": 0.3})]
    df = pd.concat([*sides, runs("cosine", int8={"m": 0.99})]).astype({"run": "category"})
    cmp = ob.compare(variants(df), by="variant")
    assert ob.gate(cmp).metric.tolist() == ["rmse", "cosine"]
    assert ob.gate(cmp, {"cosine": 0.98}).empty
    assert ob.gate(cmp, {"cosine": 0.995}).cause.tolist() == ["limit"]


@pytest.mark.parametrize(
    ("table", "limits"),
    [
        ("model,accuracy\na,40\nb,0.95\n", {"accuracy": "90%"}),
        ("model,latency_ms,max_abs_error\na,1,\nb,1,0.001\n", {"max_abs_error": 0.01}),
        ("model,latency_ms,max_abs_error\na,1,#NUM!\nb,1,0.001\n", {"max_abs_error": 0.01}),
        ("model,latency_ms,max_abs_error\na,1,-1\nb,1,0.001\n", {"max_abs_error": 0.01}),
    ],
)
def test_a_missing_or_impossible_figure_never_passes_a_limit(tmp_path, table, limits):
    path = write(tmp_path / "t.csv", table)
    assert ob.gate(ob.load(path), limits).key.tolist() == ["a"]
    assert ob.gate(ob.load({"old": path, "new": path}), limits, True).key.tolist() == ["a"]


@pytest.mark.parametrize(
    ("old", "new", "caveat", "outcome"),
    [
        ({"inputs_shapes": "8x128"}, {"inputs_shapes": "1x16"}, "shapes", "unsure"),
        ({"inputs_hash": "a1"}, {"inputs_hash": "b2"}, "inputs", "pass"),
        ({"profiled": True}, {}, "profiled", "pass"),
        ({"inputs_hash": "a1"}, {}, "", "pass"),
    ],
)
def test_runs_that_did_other_work_have_a_caveat(old, new, caveat, outcome):
    df = runs(old={"a": 7}, new={"a": 1}).assign(env=[json.dumps(old), json.dumps(new)])
    assert (ob.compare(df).caveat[0], ob.verdict(df).outcome) == (caveat, outcome)


def test_the_environment_line_is_of_the_runs_that_were_compared():
    df = runs(n1={"a": 1}, n2={"a": 1}, n3={"a": 1}, n4={"a": 1})
    df = df.assign(env=[json.dumps({"ort": version}) for version in ("1.0", "1.1", "1.2", "1.3")])
    facts = dict(ob.verdict(ob.compare(df, ["n1", "n2"], candidate="n3"), df=df).facts())
    assert facts["Environment"] == ["ort: 1.1 \u2192 1.2"]


def test_groups_are_ranked_by_time_lost():
    old = {"small/0": 1e-6, "small/1": 1e-6, "conv/0": 1, "conv/1": 1}
    df = runs(old=old, new={key: time * (9 if time < 1 else 1.6) for key, time in old.items()})
    lines = dict(ob.verdict(df.assign(group=df.key.str[:-2])).facts())["Time lost"]
    assert lines[0] == "conv: 1.2 s more (1.60x slower), 100% of the loss"
    assert verdicts(ob.compare(df))["small/0"] == "worse"


def test_saved_outputs_are_a_baseline_of_their_own():
    df = variants(runs("max_abs_error", today={"m": 0.34})).assign(env='{"saved_reference": true}')
    for frame in (df, ob.compare(df, by="variant")):
        assert ob.gate(frame).reason.tolist() == ["max_abs_error is worse: from 0 to 0.34"]
        assert ob.gate(frame, {"max_abs_error": 0.5}).empty


@pytest.mark.parametrize(("factor", "outcomes"), [(1.45, {"unsure", "fail"}), (90, {"fail"})])
def test_half_a_suite_that_regressed_is_not_noise(factor, outcomes):
    assert ob.verdict(noisy([1] * 30, [1, factor] * 15, noise=0.01)).outcome in outcomes


@pytest.mark.parametrize("seed", range(12))
def test_a_lone_slowdown_on_a_quiet_machine_is_no_pass(seed):
    assert not ob.verdict(noisy([1] * 20, [1.4] + [1] * 19, noise=0.01, seed=seed))


def test_samples_of_one_file_are_one_process_whatever_they_claim():
    moved = np.random.default_rng(0).lognormal(0, 0.06, 30)
    df = noisy([1] * 30, moved, samples=10, noise=0.002)
    assert ob.verdict(df.assign(source=df.run)).outcome == "pass"


def test_an_alphabetical_order_is_no_order():
    df = pd.DataFrame({"run": ["old", "new"], "key": "a", "metric": "time", "value": [1, 2]})
    assert ob.compare(df.astype({"run": "category"})).verdict.tolist() == ["worse"]
    with pytest.raises(ob.OnnxBenchError, match="baseline="):
        ob.compare(df.assign(timestamp=["2027-01-02", "2027-01-01"]))


@pytest.mark.parametrize("broken", ["failed", -1.0])
@pytest.mark.parametrize(("new", "verdict"), [(5.0, "worse"), (1.0, "same")])
def test_one_failed_process_of_the_baseline_hides_no_slowdown(broken, new, verdict):
    df = runs(old={"x": [1.0, broken, 1.01, 0.99]}, new={"x": [new, new * 1.01, new * 0.99]})
    assert verdicts(ob.compare(df)) == {"x": verdict}
    assert verdicts(ob.compare(df, "new")) == {"x": "failed"}
    assert verdicts(ob.compare(variants(df), by="variant")) == {"x": "fixed"}
