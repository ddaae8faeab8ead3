import pandas as pd

import onnxbench as ob
from tests.support import SAMPLES, runs


def test_the_verdict_counts_cases_and_names_the_environments():
    df = ob.load(
        ob.example("google_benchmark/baseline.json"), ob.example("google_benchmark/candidate.json")
    )
    verdict = ob.verdict(df)
    assert not verdict
    for text in (repr(verdict), verdict._repr_html_()):
        assert "12 worse, 2 failed, 1 missing, of 17 cases" in text
        assert "1.98x slower" in text
        assert "executable: gen/b1 \u2192 gen/b2" in text


def test_never_a_bare_pass():
    df = ob.load(SAMPLES / "olive/whisper_tiny")
    assert repr(ob.verdict(df)).startswith("PASS: nothing failed in 4 cases; accuracy not checked")
    assert "max_abs_error 18.2" in repr(ob.verdict(df))
    assert "not checked" not in repr(ob.verdict(df, {"max_abs_error": 20, "matching_tokens": 0}))
    unsure = runs(old={"a": [1, 1.1, 0.9]}, new={"a": [1.25, 1.05, 1.15]})
    assert "1 too noisy to tell" in ob.verdict(unsure).why


def test_results_compared_with_themselves_say_so_in_the_headline():
    times = {"a": 1.0, "b": 2.0}
    assert "very same times" in ob.verdict(runs(old=times, new=times)).why
    assert "very same" not in ob.verdict(runs(old=times, new=times | {"b": 2.001})).why


def test_a_large_change_that_does_not_gate_is_named_with_its_remedy():
    times = runs(old={"a": 1.0, "b": 1.0}, new={"a": 1.0, "b": 1.01})
    tails = runs("time_p99", old={"a": 1.0, "b": 1.0}, new={"a": 1.2, "b": 10.0})
    notes = ob.verdict(pd.concat([times, tails])).findings.caveats
    assert (
        "time_p99 of b is 10.0x slower. To gate on it, give --judge time --judge time_p99"
        in str(notes)
    )


def test_a_note_on_some_cases_names_them():
    steady = [1.0, 1.01, 0.99, 1.0]
    df = runs(old={"a": steady, "b": steady}, new={"a": steady, "b": [*steady, 9.0]})
    assert ob.verdict(df).findings.caveats[0].startswith("b: the candidate stalled")


def sheets(old, new):
    return ob.load({"old": pd.DataFrame(old), "new": pd.DataFrame(new)})


def test_a_case_with_no_number_on_either_side_is_counted_in_the_headline():
    old = {"name": ["a", "b"], "time_ms": [1.0, None]}
    assert "1 without a number" in ob.verdict(sheets(old, old | {"time_ms": [1.01, None]})).why


def test_information_that_changed_much_is_named():
    old = {"name": ["a"], "time_ms": [1.0], "failures": [0], "params": [100]}
    notes = str(ob.verdict(sheets(old, old | {"failures": [57], "params": [101]})).findings.caveats)
    assert "unknown if more is worse: failures." in notes


def test_a_gated_score_is_not_called_unchecked():
    old = {"name": ["a"], "f1": [0.9]}
    assert ob.verdict(sheets(old, old)).findings.accuracy.endswith("Gated scores: f1.")


def test_the_fastest_variant_has_a_note_if_it_is_less_accurate():
    figures = {"time_ms": [2.0, 1.0], "accuracy": [0.76, 0.52], "max_abs_error": [0.0, 0.5]}
    df = ob.load(pd.DataFrame({"variant": ["fp32", "int8"], **figures}))
    notes = ob.tradeoff(df, {"max_abs_error": 1}).note.tolist()
    assert notes == ["", "less accurate: 0.52 against 0.76"]
