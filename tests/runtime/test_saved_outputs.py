"""Saved outputs as the reference."""

import json

import numpy as np
import onnx
import pytest

import onnxbench as ob
from onnxbench.cli import main
from onnxbench.errors import OnnxBenchError
from tests.runtime.graphs import (
    FP32,
    INT8,
    MODELS,
    SAME,
    X,
    only,
    quick,
    rows,
)

pytestmark = pytest.mark.usefixtures("no_rest")


@pytest.mark.parametrize("save", [ob.evaluate, quick])
@pytest.mark.parametrize("function", [ob.evaluate, quick])
def test_saved_outputs_stand_as_the_reference(tmp_path, save, function):
    parts = [X[:40], X[40:]]
    save(FP32, parts, save_outputs=tmp_path / "today")
    tensor = onnx.load_tensor(tmp_path / "today" / "test_data_set_1" / "input_0.pb")
    assert (tensor.name, onnx.numpy_helper.to_array(tensor).tolist()) == (
        "features",
        X[40:].tolist(),
    )
    live = function(MODELS, parts)
    for inputs in (None, parts):
        df = function({"today": tmp_path / "today", **MODELS}, inputs)
        assert rows(df, "fp32", "max_abs_error").value.max() == 0
        for metric in ("max_abs_error", "cosine"):
            assert (
                rows(df, "int8", metric).value.tolist() == rows(live, "int8", metric).value.tolist()
            )
        assert json.loads(df.env[0])["reference"] == str(tmp_path / "today")
        assert all(json.loads(env)["saved_reference"] is True for env in df.env)
    assert "saved_reference" not in json.loads(live.env[0])


def test_saved_outputs_are_never_held_against_other_inputs_or_overwritten(tmp_path):
    ob.evaluate(FP32, X, save_outputs=tmp_path)
    models = {"today": tmp_path, "b": FP32}
    for other in (X + 1, X[:60], np.concatenate([X, X])):
        with pytest.raises(OnnxBenchError, match="saved for other inputs"):
            ob.evaluate(models, other)
    assert "saved for other inputs" in only(quick(models, X[:32] + 1), "b", "time").note
    for function in (ob.evaluate, quick):
        with pytest.raises(OnnxBenchError, match="is in use"):
            function(INT8, X, save_outputs=tmp_path)


def test_an_evaluation_that_breaks_off_saves_nothing(tmp_path):
    with pytest.raises(OnnxBenchError, match="expected shape"):
        ob.evaluate(FP32, [X, X[:, :3]], save_outputs=tmp_path / "today")
    assert not list(tmp_path.iterdir())


def test_the_command_saves_outputs_and_gates_against_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", features=X, label=ob.Model(FP32).run({"features": X})["logits"].argmax(1))
    first = ["--inputs", "data.npz", "--labels", "label", "--save-outputs", "today"]
    assert main(["evaluate", f"a={FP32}", f"b={INT8}", *first, "--limit", "accuracy=0.8"]) == 0
    later = ["evaluate", "today", str(INT8), "--compare-output", "logits", "-o", "e.parquet"]
    assert main([*later, "--limit", "cosine=0.99"]) == 0
    assert main([*later, "--limit", "cosine=0.9999999"]) == 1
    assert set(ob.load("e.parquet").query("metric == 'examples'").value) == {75}
    assert main(["evaluate", str(FP32), *first]) == 2
    assert "today is in use" in capsys.readouterr().err


def test_a_limit_on_one_output_leaves_the_others_gated(here):
    def model(error):
        return lambda x: {"near": x + np.float32(0.01), "far": x + np.float32(error)}

    exact = {"a": lambda x: {"near": x, "far": x}}
    limits = {"max_abs_error:near": 0.1}
    ob.evaluate(exact, X, save_outputs="saved")
    assert ob.verdict(ob.evaluate({"a": "saved", "b": model(0)}), limits).passed
    rejected = ob.gate(ob.evaluate({"a": "saved", "b": model(5)}), limits)
    assert {metric.partition(":")[2] for metric in rejected.metric} == {"far"}
    assert "not checked" in ob.verdict(ob.evaluate(exact | {"b": model(5)}, X), limits).why


def test_inputs_and_saved_outputs_in_the_wrong_place_are_named(here):
    with pytest.raises(OnnxBenchError, match=r"nope\.npz: no such file"):
        ob.evaluate(MODELS, "nope.npz")
    assert (
        "must be given first"
        in only(ob.evaluate({"a": SAME, "b": here}, X), "b", "max_abs_error").note
    )
