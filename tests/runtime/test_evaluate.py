import json
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16

import onnxbench as ob
from onnxbench.errors import OnnxBenchError
from tests.runtime.graphs import (
    FP32,
    MODELS,
    SAME,
    X,
    build,
    cast,
    noisy,
    only,
    quick,
    rows,
    value,
)

pytestmark = pytest.mark.usefixtures("no_rest")


def cosines(r, a):
    r, a = (side.reshape(len(side), -1).astype(float) for side in (r, a))
    return (r * a).sum(1) / np.linalg.norm(r, axis=1) / np.linalg.norm(a, axis=1)


@pytest.mark.parametrize("seed", range(8))
def test_the_figures_are_those_of_the_whole_data_set_however_it_is_batched(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rng.integers(2, 90), 5), np.float32)
    y, labels = x + np.float32(0.7) * np.sin(9 * x), rng.integers(0, 5, len(x))
    models = {"a": SAME, "b": lambda x: x + np.float32(0.7) * np.sin(9 * x)}
    parts = np.array_split(x, rng.integers(1, 3))
    inputs = [x, parts, iter(parts), ([part] for part in parts)][seed % 4]
    df = ob.evaluate(models, inputs, labels=labels, batch_size=[None, 7][seed // 4])
    expected = {
        **ob.discrepancy(x, y).drop("worst_index"),
        "cosine": cosines(x, y).mean(),
        "min_cosine": cosines(x, y).min(),
        "top1_agreement": (x.argmax(1) == y.argmax(1)).mean(),
        "accuracy": (y.argmax(1) == labels).mean(),
        "examples": len(x),
    }
    assert {metric: value(df, metric) for metric in expected} == pytest.approx(expected)
    assert value(df, "accuracy", "a") == pytest.approx((x.argmax(1) == labels).mean())
    assert set(df[df.variant == "a"].metric) == {"accuracy", "examples", "model_size"}
    assert set(df.key) == {"dataset"}


def test_the_worst_examples_come_first():
    def spoiled(x):
        return np.where(x[:, :1] == X[40, 0], -x, np.where(x[:, :1] == X[3, 0], x + 1, x))

    found = ob.evaluate({"a": SAME, "b": spoiled}, X, labels=X.argmax(1), per_example=True)
    assert (len(found), found.example[:2].tolist()) == (75, [40, 3])
    assert found.iloc[0, 2:].tolist() == pytest.approx([-1, 2 * np.abs(X[40]).max(), 0, 0])


def test_one_example_that_is_nan_is_not_averaged_away():
    models = {"a": SAME, "b": lambda x: np.where(x == X[50, 1], np.nan, x)}
    df = ob.evaluate(models, X)
    assert value(df, "max_abs_error") == np.inf and rows(df, "b", "cosine").empty
    assert len(ob.gate(df, limits={"cosine": 0.9}))
    assert ob.evaluate(models, X, per_example=True).example[0] == 50


def test_postprocess_sees_outputs_and_inputs_and_labels_may_be_among_the_inputs(tmp_path):
    truth = ob.Model(FP32).run({"features": X})["logits"].argmax(1)
    np.savez(tmp_path / "data.npz", features=X, label=truth)

    def classes(outputs, inputs):
        assert list(inputs) == ["features"]
        return outputs["logits"].argmax(1)

    df = ob.evaluate(MODELS, tmp_path / "data.npz", classes, "label")
    assert value(df, "accuracy", "fp32") == 1
    assert value(df, "accuracy", "int8") == value(df, "top1_agreement", "int8") > 0.8


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_one_number_for_each_example_has_the_cosine_of_the_data_set(shape):
    """A probability and its opposite are both positive, so each example's cosine would be 1."""
    p = 1 / (1 + np.exp(-3 * X[:, 0]))
    models = {"a": lambda p: p.reshape(shape), "b": lambda p: 1 - p.reshape(shape)}
    df = ob.evaluate(models, p[:, None])
    whole = cosines(p[None], 1 - p[None]).item()
    assert [value(df, "cosine"), value(df, "min_cosine")] == pytest.approx([whole] * 2)
    assert len(ob.gate(df, limits={"cosine": 0.9}))
    worst = ob.evaluate(models, p[:, None], per_example=True)
    assert worst.example[0] == np.abs(X[:, 0]).argmax()


def test_labels_and_answers_may_be_a_column():
    labels = np.where(np.arange(75) < 15, X.argmin(1), X.argmax(1))
    models = {"a": lambda x: x, "b": lambda x: x.argmax(1)[:, None]}
    for model in models.values():
        for given in (labels, labels[:, None]):
            assert value(ob.evaluate(model, X, labels=given), "accuracy", "") == 0.8


def test_a_fixed_batch_size_is_kept_to():
    model = build("(float[1,64] x) => (float[1,64] y) { y = Neg(x) }")
    assert value(ob.evaluate({"a": model, "b": model}, X[:5]), "examples") == 5


@pytest.mark.parametrize(
    ("shape", "x"), [("samples", X[:, 0]), ("time,batch,4", X.reshape(75, 16, 4))]
)
def test_a_first_axis_that_does_not_count_examples_is_not_split(shape, x):
    model = build(f"(float[{shape}] x) => (float[{shape}] y) {{ y = CumSum(x, axis) }}", axis=0)
    df = ob.evaluate({"a": model, "b": lambda x: x * 0}, x)
    assert value(df, "max_abs_error") == pytest.approx(np.abs(x.cumsum(0)).max(), rel=1e-5)


def test_a_classifier_with_text_labels_and_maps():
    text = """(float[b,2] x) => (string[b] label, seq(map(string, float)) scores) {
        label, p = ai.onnx.ml.LinearClassifier <classlabels_strings = ["no", "yes"],
            coefficients = [1.0, 0.0, 0.0, WEIGHT], intercepts = [0.0, 0.0]> (x)
        scores = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (p)
    }"""
    models = {"a": build(text.replace("WEIGHT", "1.0")), "b": build(text.replace("WEIGHT", "3.0"))}
    df = ob.evaluate(models, np.float32([[2, 1], [0, 1]]), labels=["no", "yes"])
    assert [value(df, "accuracy", label) for label in "ab"] == [1, 0.5]
    assert (value(df, "top1_agreement"), value(df, "max_abs_error:scores")) == (0.5, 2)


def test_bfloat16_outputs_are_saved_and_compared(tmp_path):
    ob.evaluate(cast(np.float32, bfloat16), X, save_outputs=tmp_path)
    df = ob.evaluate({"a": tmp_path, "b": SAME}, labels=X.argmax(1))
    assert value(df, "max_abs_error") == np.abs(X.astype(bfloat16).astype("f") - X).max()


def test_a_sequence_input_is_passed_whole():
    model = build("(seq(float[n]) x) => (float[m] y) { y = ConcatFromSequence <axis = 0> (x) }")
    df = ob.evaluate({"a": model, "b": model}, {"x": [X[0], X[1, :5]]})
    assert value(df, "total_elements") == 69


def test_session_options_reach_each_variant():
    df = ob.evaluate(MODELS, X, session_options={"enable_mem_pattern": False})
    assert {json.loads(env)["session_options"] for env in df.env} == {"enable_mem_pattern=False"}


def test_outputs_maps_names_that_differ():
    first = build("(float[b,n] x) => (float[b,n] y, float[b,n] z) { y = Neg(x) z = Abs(x) }")
    second = build("(float[b,n] x) => (float[b,n] y, float[b,n] w) { y = Abs(x) w = Neg(x) }")
    for function in (ob.evaluate, quick):
        df = function({"a": first, "b": second}, X, outputs={"y": "w", "z": "y"})
        assert value(df, "max_abs_error") == 0


def test_a_variant_that_fails_midway_has_no_figures():
    def tires(x):
        return x[: 1 // (len(x) == 32) * 32]

    df = ob.evaluate({"a": SAME, "b": tires, "short": lambda x: x[:11], "c": SAME}, X)
    assert df[df.variant == "b"].status.tolist() == ["failed"]
    assert "shapes differ" in only(df, "short", "max_abs_error").note
    assert value(df, "cosine", "c") == 1


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"inputs": None}, "needs inputs"),
        ({"inputs": iter([])}, "gave nothing"),
        ({"labels": np.zeros(74)}, "75 examples, but 74"),
        ({"labels": np.zeros(76)}, "75 examples, but 76"),
        ({"labels": np.zeros((75, 64))}, "give classes"),
        ({"labels": ["cat"] * 75}, "give classes"),
        ({"labels": np.arange(75) % 64 + 1}, "classes 0 to 63, but a label is 64"),
        ({"labels": np.full(75, -1)}, "a label is -1"),
        ({"postprocess": lambda outputs, inputs: None}, "returned nothing"),
        ({"postprocess": lambda outputs, inputs: {}}, "returned nothing"),
        ({"labels": "label"}, "has no 'label'"),
        ({"batch_size": 0}, "batch_size"),
        ({"models": {"a": "absent.onnx", "b": SAME}}, "reference cannot be used"),
        ({"models": SAME, "per_example": True}, "nothing to compare"),
    ],
)
def test_refusals(options, text):
    with pytest.raises(OnnxBenchError, match=text):
        ob.evaluate(**{"models": {"a": SAME, "b": SAME}, "inputs": X, **options})


def test_memory_does_not_grow_with_the_outputs():
    def peak(count):
        tracemalloc.start()
        ob.evaluate({"a": SAME, "b": SAME}, (np.ones((2, 50_000), "f") for _ in range(count)))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40) < 1.2 * peak(4)


def test_env_tells_inputs_apart_case_by_case():
    def facts(df):
        envs = df.groupby("key", observed=True).env.first().astype(object).map(json.loads)
        return {key: (env["inputs_shapes"], env["inputs_hash"]) for key, env in envs.items()}

    one, two = (facts(quick(FP32, shapes={"batch_size": sizes})) for sizes in ([2], [1, 2]))
    assert one["batch_size=2"] == two["batch_size=2"] != two["batch_size=1"]
    assert one["batch_size=2"][0] == "features=2x64"
    changed = X.copy()
    changed[35, 0] += 1
    hashes = [facts(ob.evaluate(FP32, x))["dataset"][1] for x in (X, X.copy(), changed)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_the_last_axis_of_an_image_is_not_taken_for_its_classes():
    images = np.random.default_rng(0).standard_normal((6, 4, 4, 4), np.float32)
    models = {"a": lambda x: x, "b": lambda x: x + np.arange(4, dtype="f")[:, None, None]}
    assert "top1_agreement" not in set(ob.evaluate(models, images).metric)
    with pytest.raises(OnnxBenchError, match="make it give classes"):
        ob.evaluate(models, images, labels=images.argmax(1))
    df = ob.evaluate(models, images, lambda outputs, _: outputs["output_0"].argmax(1))
    same = images.argmax(1) == models["b"](images).argmax(1)
    assert value(df, "top1_agreement") == pytest.approx(same.mean())


def test_any_variants_fixed_batch_size_is_that_of_the_batches():
    models = {"a": SAME, "b": build("(float[5,n] x) => (float[5,n] y) { y = Identity(x) }")}
    assert value(ob.evaluate(models, X), "examples") == len(X)
    batches = list(ob.input_batches(models, {"x": X, "label": X.argmax(1)}, labels="label"))
    assert [list(batch) for batch in batches] == [["x"]] * 15
    assert np.array_equal(np.concatenate([batch["x"] for batch in batches]), X)


# What proves nothing


def plus(constant):
    return build("(float[b,8] x) => (float[b,8] y) { y = Add(x, c) }", c=np.float32(constant))


@pytest.mark.parametrize("function", [ob.evaluate, quick])
@pytest.mark.parametrize(
    ("constant", "status"), [(np.inf, "failed"), ([0] + [np.nan] * 7, "skipped")]
)
def test_outputs_with_little_that_is_finite_are_not_called_checked(function, constant, status):
    df = function({"a": plus(constant), "b": plus(constant)}, X[:, :8])
    assert only(df, "b", "max_abs_error").status == status
    assert rows(df, "b", "cosine").empty


def test_an_error_among_infinities_still_shows():
    df = ob.evaluate({"a": plus([0] + [-np.inf] * 7), "b": plus([2] + [-np.inf] * 7)}, X[:, :8])
    row = only(df, "b", "max_abs_error")
    assert row.value == pytest.approx(2) and "525 of the 600 values" in row.note


@pytest.mark.parametrize("function", [ob.evaluate, quick])
def test_a_model_that_is_random_says_so(function):
    row = only(function({"a": noisy(), "b": noisy()}, X), "b", "max_abs_error")
    assert row.status == "skipped" and "the reference is random" in row.note
    row = only(function({"a": SAME, "b": noisy()}, X), "b", "max_abs_error")
    assert row.value > 1 and "this variant is random" in row.note
