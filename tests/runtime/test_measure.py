import hashlib
import json
import math
from contextlib import contextmanager

import numpy as np
import onnx
import pytest

import onnxbench as ob
from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results, to_frame
from onnxbench.runtime.measurement import Measurement
from onnxbench.runtime.model.model import Model
from onnxbench.runtime.timing import rounds as timing
from onnxbench.runtime.timing.rounds import run_rounds
from onnxbench.schema import IDENTITY
from tests.runtime.graphs import FP32, INT8, build, deep, only, quick, rows, save_external

NEGATE = build("(float[n] x) => (float[n] y) { y = Neg(x) }")
TWO = build("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }")
X = np.float32([1, 2, 3])

pytestmark = pytest.mark.usefixtures("no_rest")


def test_the_frame():
    df = quick({"z": FP32, "a": INT8}, shapes={"batch_size": [8, 1]}, rounds=3, run="tonight")
    assert list(df.variant.cat.categories) == ["z", "a"]
    assert list(df.key.cat.categories) == ["batch_size=8", "batch_size=1"]
    assert (set(df.run), set(df.group)) == ({"tonight"}, {"fp32"})
    assert not df.duplicated(IDENTITY).any()
    assert df.timestamp.notna().all()
    for metric in ("time", "load_time"):
        times = rows(df, "a", metric, "batch_size=1")
        assert (times["sample"].tolist(), set(times.unit)) == ([0, 1, 2], {"s"})
        assert not times.independent.any() and json.loads(times.env.iloc[0])["interleaved"] is True
    size = only(df, "a", "model_size", "batch_size=1")
    assert (size.value, size.source) == (INT8.stat().st_size, str(INT8))
    env = json.loads(size.env)
    assert env["model_sha256"] == hashlib.sha256(INT8.read_bytes()).hexdigest()
    assert (env["threads"], env["providers"]) == (1, "CPUExecutionProvider")


def test_errors_are_each_outputs_own_and_the_worst():
    feeds = {"features": np.random.default_rng(0).standard_normal((4, 64), np.float32)}
    df = quick({"fp32": FP32, "int8": INT8}, feeds)
    expected, actual = (Model(path).run(feeds) for path in (FP32, INT8))
    errors = {name: np.abs(actual[name].astype(float) - expected[name]) for name in expected}
    for name, error in errors.items():
        assert only(df, "int8", f"max_abs_error:{name}").value == error.max()
    assert only(df, "int8", "max_abs_error").value == max(e.max() for e in errors.values())
    above = sum((error > 0.01).sum() for error in errors.values())
    assert only(df, "int8", "elements_above_0_01").value == above
    assert only(df, "int8", "cosine").value == min(
        only(df, "int8", f"cosine:{n}").value for n in errors
    )
    assert rows(df, "fp32", "max_abs_error").empty  # It was compared with nothing.


def test_one_output_has_no_rows_of_its_own():
    df = quick(NEGATE)
    assert (set(df.variant), set(df.key)) == ({""}, {"model"})
    assert not df.metric.str.contains(":").any()


def test_external_weights_count_in_size_and_hash(tmp_path):
    paths = {n: save_external(deep(2, fault_in=n), tmp_path / str(n) / "m.onnx") for n in (0, 1)}
    first, second = (only(quick(paths), label, "model_size") for label in "01")
    assert first.value == sum(file.stat().st_size for file in paths[0].parent.iterdir())
    assert json.loads(first.env)["model_sha256"] != json.loads(second.env)["model_sha256"]


def test_a_model_keeps_its_own_settings():
    df = quick({"plain": FP32, "own": Model(FP32, threads=2, optimization="none")})
    envs = [json.loads(only(df, label, "time").env) for label in ("plain", "own")]
    assert [(env["threads"], env["optimization"]) for env in envs] == [(1, "all"), (2, "none")]


def test_a_model_whose_file_was_overwritten_is_not_measured_as_the_new_one(tmp_path):
    onnx.save(deep(1), path := tmp_path / "model.onnx")
    old = Model(path)
    onnx.save(deep(2), path)
    assert "has changed" in only(quick({"new": path, "old": old}), "old", "time").note


def test_variants_that_fail_have_a_row_for_each_case_and_the_others_go_on(tmp_path):
    calls = []

    def tires(x):
        calls.append(x.size)
        if x.size == 2 and 1 in calls[calls.index(2) :]:  # In the second round.
            raise RuntimeError("worn out")
        return -x

    fixed = build("(float[1] x) => (float[1] y) { y = Neg(x) }")
    models = {
        "good": NEGATE,
        "absent": tmp_path / "no.onnx",
        "fixed": fixed,
        "tires": tires,
        "odd": 7,
    }
    df = quick(models, shapes={"n": [1, 2]}, rounds=2)
    failed = df[df.status == "failed"]
    assert list(zip(failed.variant, failed.key, strict=True)) == [
        *[("absent", "n=1"), ("absent", "n=2"), ("fixed", "n=2"), ("tires", "n=2")],
        *[("odd", "n=1"), ("odd", "n=2")],
    ]
    assert set(failed.metric) == {"time"} and failed.value.isna().all()
    assert only(df, "tires", "time", "n=2").note == "RuntimeError: worn out"
    assert len(rows(df, "good", "time")) == 4


def test_a_failed_reference_is_never_replaced_by_the_next_variant():
    df = quick({"absent": "no.onnx", "a": NEGATE, "b": NEGATE})
    row = only(df, "b", "max_abs_error")
    assert (row.status, math.isnan(row.value)) == ("skipped", True)
    assert only(df, "b", "time").status == "ok"


def test_when_nothing_loads_the_keys_stay():
    df = quick({"a": "no.onnx", "b": np.negative}, shapes={"n": [1, 2]})
    assert (df.key.tolist(), set(df.status)) == (["n=1", "n=2"] * 2, {"failed"})


def test_a_provider_that_is_not_there_is_an_error():
    with pytest.raises(OnnxBenchError, match="not available"):
        quick(NEGATE, providers="CUDAExecutionProvider")


def test_an_all_nan_output_does_not_pass():
    model = build("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Sqrt(y) }")
    df = quick({"a": model, "b": model}, X)
    for label in "ab":
        row = only(df, label, "max_abs_error")
        assert row.status == "failed" and "'z' has no finite value" in row.note


def test_empty_outputs_do_not_count_as_checked():
    assert only(quick({"a": NEGATE, "b": NEGATE}, X[:0]), "b", "max_abs_error").status == "skipped"


def test_another_shape_or_a_lost_output_is_a_failure():
    df = quick({"a": TWO, "lost": NEGATE, "column": lambda x: (-x[:, None], x)}, X)
    assert "'z' is not on both sides" in only(df, "lost", "max_abs_error").note
    assert "shapes differ" in only(df, "column", "max_abs_error").note
    assert set(df[df.metric == "max_abs_error"].status) == {"failed"}
    assert only(quick({"a": TWO, "b": NEGATE}, outputs="y"), "b", "max_abs_error").value == 0
    assert only(quick(TWO, outputs=["typo"]), "", "max_abs_error").status == "failed"


def test_outputs_pair_by_name_and_renamed_models_by_position():
    swapped = build("(float[n] x) => (float[n] z, float[n] y) { y = Neg(x) z = Abs(x) }")
    renamed = build("(double[m] i) => (double[m] p, double[m] q) { p = Neg(i) q = Abs(i) }")
    df = quick({"a": TWO, "swapped": swapped, "renamed": renamed})
    assert df[df.metric == "max_abs_error"].value.tolist() == [0, 0]


def test_one_renamed_input_gets_the_same_values_and_an_extra_mask_its_own():
    first = build("(float[n] x, float[n] y) => (float[n] z) { z = Sub(x, y) }")
    text = (
        "(float[n] mask, float[n] b, float[n] x) => (float[n] z) {d = Sub(x, b) z = Mul(d, mask)}"
    )
    assert only(quick({"a": first, "b": build(text)}), "b", "max_abs_error").value == 0


def test_sequences_maps_and_strings_are_compared():
    text = """(float[1,2] x) => (seq(map(int64, float)) scores, string[1,2] text) {
        y = OP(x)
        scores = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 4]> (y)
        text = Cast <to = 8> (y)
    }"""
    df = quick({op: build(text.replace("OP", op)) for op in ("Abs", "Relu")}, np.float32([[-3, 1]]))
    assert only(df, "Relu", "max_abs_error:scores").value == 3
    assert only(df, "Relu", "elements_outside_tolerance:text").value == 1


def test_callables_get_inputs_by_name_or_in_the_models_order():
    model = build("(float[n] x, float[n] y) => (float[n] z) { z = Sub(x, y) }")
    callables = {
        "named": lambda y, x: x - y,
        "ordered": lambda a, b: a - b,
        "keywords": lambda **feeds: {"z": feeds["x"] - feeds["y"]},
        "ufunc": np.subtract,
    }
    df = quick({"onnx": model, **callables, "crossed": lambda y, b: y - b}, {"y": X, "x": 3 * X})
    assert df[df.metric == "max_abs_error"].value.tolist() == [0] * 4
    assert "cannot pass the inputs" in only(df, "crossed", "time").note


def test_a_callable_that_writes_into_its_input_harms_no_other():
    x = X.copy()
    df = quick({"in place": lambda x: np.negative(x, out=x), "onnx": NEGATE}, x)
    assert (only(df, "onnx", "max_abs_error").value, x.tolist()) == (0, [1, 2, 3])


def test_an_output_that_a_callable_lacks_is_noted():
    row = only(quick({"onnx": TWO, "python": np.negative}), "python", "max_abs_error")
    assert row.value == 0 and row.note.endswith("lacks them: z")


@pytest.mark.parametrize(
    ("models", "options", "text"),
    [
        ({}, {}, "one or more"),
        ([FP32, INT8], {}, "labels"),
        (np.negative, {}, "pass inputs="),
        (FP32, {"rounds": 0}, "rounds"),
        (FP32, {"rounds": None}, "rounds"),
        (FP32, {"round_time": -1}, "round_time"),
        (FP32, {"rtol": -1}, "rtol"),
    ],
)
def test_refusals(models, options, text):
    with pytest.raises(OnnxBenchError, match=text):
        quick(models, **options)


def test_rounds_interleave_and_rotate():
    order = []

    @contextmanager
    def turn(label):
        order.append(label)
        yield str.upper

    samples = run_rounds(
        Measurement(None, "", dict.fromkeys("abc", ""), ["k"]), "abc", turn, 3, False
    )
    assert ("".join(order), samples["b", "k"]) == ("abcbcacab", ["K"] * 3)


@pytest.mark.parametrize(
    ("each", "count"), [(2**-10, 128), (2**-5, 10), (4.0, 1), (2**-20, 20_000)]
)
def test_the_count_is_calibrated_and_warm_up_is_discarded(monkeypatch, each, count):
    now = [0.0]

    def call():
        now[0] += each + (9 if now[0] == 0 and each > 1 else 0)

    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])
    assert timing.time_calls(call, 0.125).tolist() == [each] * count


def test_a_tail_is_given_only_with_enough_calls():
    timing.add_latencies(results := Results(), [np.arange(1.0, 12), np.full(10, 2.0)], 0)
    found = to_frame([results])
    assert found.value[:3].tolist() == [6, 2, 9]
    assert (found.metric[3], found.status[3]) == ("time_p99", "skipped")


def test_no_progress_bar_without_a_terminal(capfd):
    quick(NEGATE)
    assert capfd.readouterr() == ("", "")


def test_only_a_mask_is_filled_with_ones():
    text = "(float[1,8] masked_image) => (float[1,8] y) {{ y = {} }}"
    bodies = {"a": "Identity(masked_image)", "b": "Mul(masked_image, masked_image)"}
    models = {label: build(text.format(body)) for label, body in bodies.items()}
    df = ob.measure(models, rounds=1, round_time=0.001)
    assert df[df.metric == "max_abs_error"].value.max() > 0.1


def test_an_output_that_one_side_lacks_reaches_the_verdict():
    two = build("(float[4] x) => (float[4] y, float[4] z) { y = Relu(x) z = Abs(x) }")
    variants = {"two": two, "one": lambda x: {"y": np.maximum(x, 0)}}
    for order in (1, -1):
        df = ob.measure(dict(list(variants.items())[::order]), rounds=1, round_time=0.001)
        assert "one side lacks them: z" in repr(ob.verdict(df, {"max_abs_error": 1}))


def test_a_folder_of_inputs_has_npy_files_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(4, np.float32))
    np.save(tmp_path / "b.npy", np.ones(4, np.float32))
    model = build("(float[4] x) => (float[4] y) { y = Relu(x) }")
    assert set(ob.measure(model, tmp_path, rounds=1, round_time=0.001).key) == {"a", "b"}
