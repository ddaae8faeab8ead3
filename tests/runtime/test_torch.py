import json

import numpy as np
import pytest
from ml_dtypes import bfloat16

from onnxbench.runtime.accuracy.discrepancy import discrepancy
from onnxbench.runtime.accuracy.evaluate import evaluate
from onnxbench.runtime.model.model import Model
from tests.runtime.graphs import build, cast, only, quick

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("no_rest")]


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


def test_a_module_against_its_export(torch, tmp_path):
    nn = torch.nn
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten()
    module = nn.Sequential(*layers).eval()
    batch = ({0: torch.export.Dim("batch")},)
    example = (torch.ones(2, 3, 8, 8),)
    torch.onnx.export(module, example, tmp_path / "m.onnx", dynamic_shapes=batch, dynamo=True)
    module.train()[1].eval()
    threads = torch.get_num_threads()
    df = quick({"torch": module, "onnx": tmp_path / "m.onnx"}, shapes={"batch": [1, 4]})
    assert "failed" not in set(df.status)
    assert only(df, "onnx", "max_abs_error", "batch=4").value < 1e-5
    assert only(df, "onnx", "total_elements", "batch=4").value == 4 * 4 * 6 * 6
    assert json.loads(only(df, "torch", "time", "batch=4").env)["threads"] == 1
    assert [layer.training for layer in layers] == [True, False, True, True, True]
    assert torch.get_num_threads() == threads


def test_modules_run_in_their_own_precision_and_leave_the_inputs_alone(torch):
    import copy

    module = torch.nn.Sequential(torch.nn.ReLU(inplace=True), torch.nn.Linear(8, 2))
    x = torch.randn(3, 8)
    df = quick({"fp32": module, "bf16": copy.deepcopy(module).bfloat16()}, x)
    assert 0 < only(df, "bf16", "max_abs_error").value < 0.05
    assert df[df.metric == "model_size"].value.tolist() == [72, 36]
    assert x.min() < 0


def test_an_input_that_a_module_would_ignore_is_a_failure(torch):
    class Lenient(torch.nn.Module):
        def forward(self, x, **ignored):
            return x

    model = build("(float[2] x, float[2] y) => (float[2] z) { z = Add(x, y) }")
    assert "cannot pass" in only(quick({"a": model, "b": Lenient()}), "b", "time").note


def test_tensors_are_bound_in_place_and_compared(torch):
    x = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    binding = Model(cast(bfloat16, np.float32)).bind({"x": x})
    x[0] = 5
    assert (binding.copied, binding.run()["y"].tolist()) == (set(), [5, 2])
    assert discrepancy(x, torch.tensor([5.0, 2.5], requires_grad=True)).max_abs_error == 0.5


def test_a_module_is_evaluated_on_a_data_loader(torch):
    module, x = torch.nn.Linear(4, 3), torch.randn(10, 4)
    examples = [{"input": row, "label": module(row).argmax()} for row in x]
    loader = torch.utils.data.DataLoader(examples, batch_size=4)
    df = evaluate({"a": module, "b": lambda x: -module(torch.tensor(x))}, loader, labels="label")
    assert df[df.metric == "accuracy"].value.tolist() == [1, 0]
    assert only(df, "b", "cosine").value == pytest.approx(-1)
