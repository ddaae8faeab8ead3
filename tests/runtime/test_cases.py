import json

import numpy as np
import onnx
import pytest

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.inputs.cases import Cases
from onnxbench.runtime.inputs.synthesis import read_signature
from onnxbench.runtime.model.model import Model
from tests.runtime.graphs import build, cast, graph
from tests.runtime.test_elements import NUMBERS

PAIR = build("(float[n,2] x, float[n,2] y) => (float[n,2] z) { z = Sub(x, y) }")
X, Y = np.ones((3, 2), np.float32), np.zeros((3, 2), np.float32)
DECODER = """(
    int64[batch_size, sequence_length] input_ids,
    int64[batch_size, MASK] attention_mask,
    int64[batch_size, sequence_length] position_ids,
    int64[batch_size, sequence_length] token_type_ids,
    float16[batch_size, 3, past_sequence_length, kv_cache_dim] past_0,
    bool[1] use_cache_branch
) => (float[?,?,?] embedded) {
    ids = Cast <to = 6> (input_ids)
    embedded = Gather(table, ids)
}"""


def decoder(mask="total_sequence_length"):
    return with_length(graph(DECODER, table=np.zeros((7, 4), np.float32)), mask)


def with_length(model, formula):
    """Name the second input's last axis. Older parsers take no formula."""
    model.graph.input[1].type.tensor_type.shape.dim[-1].dim_param = formula
    return model


def feeds(model, inputs=None, shapes=None, seed=0):
    return Cases([read_signature(Model(model, threads=1))], inputs, shapes, seed).feeds


def test_a_case_for_each_combination_under_a_key_that_ignores_the_order():
    cases = feeds(decoder(), shapes={"sequence_length": [4, 2], "batch_size": range(1, 3)})
    assert {key: case["input_ids"].shape for key, case in cases.items()} == {
        f"batch_size={b},sequence_length={s}": (b, s) for b in (1, 2) for s in (4, 2)
    }


def test_generated_inputs_depend_on_the_seed_and_on_no_other_case():
    alone = feeds(PAIR, shapes={"n": 3})["n=3"]
    np.testing.assert_array_equal(alone["x"], feeds(PAIR, shapes={"n": [1, 3]})["n=3"]["x"])
    assert not np.array_equal(alone["x"], feeds(PAIR, shapes={"n": 3}, seed=1)["n=3"]["x"])
    assert not np.array_equal(alone["x"], alone["y"])


@pytest.mark.parametrize("mask", ["total_sequence_length", "past_sequence_length + 1"])
@pytest.mark.parametrize("past", [0, 5])
def test_a_decoders_inputs_are_valid(mask, past):
    shapes = {"sequence_length": 200} | ({"past_sequence_length": past} if past else {})
    (case,) = feeds(decoder(mask), shapes=shapes).values()
    assert set(case["input_ids"].ravel()) == set(range(7))
    assert case["attention_mask"].tolist() == [[1] * (past + 200)]
    assert case["position_ids"].tolist() == [list(range(past, past + 200))]
    assert not case["token_type_ids"].any()
    assert (case["past_0"].shape[2], case["past_0"].dtype) == (past, np.float16)
    assert case["use_cache_branch"].tolist() == [past > 0]


def test_the_head_size_comes_from_a_genai_config(tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    (tmp_path / "genai_config.json").write_text(
        json.dumps({"model": {"decoder": {"head_size": 24}}})
    )
    assert feeds(tmp_path / "model.onnx")["model"]["past_0"].shape == (1, 3, 0, 24)


def test_what_follows_from_the_users_token_ids_is_filled_in():
    case = feeds(decoder(), {"input_ids": [[1, 2, 3]] * 2})["model"]
    assert (case["attention_mask"].shape, case["past_0"].shape[:3]) == ((2, 3), (2, 3, 0))


def test_names_that_only_look_like_a_role_get_data():
    text = """(float[1,past_length] past_values, float[1,9] centroids) => (float[1,9] y) {
        y = Neg(centroids)
    }"""
    assert all(array.std() > 0.1 for array in feeds(build(text))["model"].values())


@pytest.mark.parametrize("dtype", [*NUMBERS, np.dtype(object)], ids=str)
def test_every_type_is_generated_and_varies(dtype):
    x = feeds(cast(dtype, object), shapes={"x": (4, 8)})["x=4x8"]["x"]
    assert (x.dtype, x.shape) == (dtype, (4, 8))
    assert len(set(x.ravel().tolist())) > 1
    assert (x == x).all()


def test_shapes_of_inputs_and_formulas():
    model = graph("(float[?,s0] x, float[n] y) => (float[?,s0] z) { z = Neg(x) }")
    cases = feeds(with_length(model, "2*s0 + 1"), shapes={"x": [(1, 3), (2, 5)]})
    assert {key: case["y"].size for key, case in cases.items()} == {"x=1x3": 7, "x=2x5": 11}


def test_forms_of_given_inputs(tmp_path):
    np.savez(tmp_path / "named.npz", y=Y, x=X)
    np.savez(tmp_path / "ordered.npz", X, Y)
    for number in (10, 2):
        (folder := tmp_path / "zoo" / f"test_data_set_{number}").mkdir(parents=True)
        for index, (name, array) in enumerate({"x": X, "y": Y}.items()):
            tensor = onnx.numpy_helper.from_array(array, name if number == 2 else None)
            onnx.save_tensor(tensor, folder / f"input_{index}.pb")
    for inputs, keys in [
        ({"y": Y, "x": X}, ["model"]),
        ((X, Y), ["model"]),
        ([(X, Y), {"x": X, "y": Y}], ["set_0", "set_1"]),
        ({"a": {"x": X, "y": Y}, "b": tmp_path / "named.npz"}, ["a", "b"]),
        (str(tmp_path / "named.npz"), ["named"]),
        (tmp_path, ["named", "ordered"]),
        (tmp_path / "zoo", ["test_data_set_2", "test_data_set_10"]),
        (folder, ["test_data_set_2"]),
    ]:
        cases = feeds(PAIR, inputs)
        assert list(cases) == keys
        for case in cases.values():
            assert [(name, array.max()) for name, array in case.items()] == [("x", 1), ("y", 0)]


def test_no_pickle_is_loaded(tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object), y=Y)
    with pytest.raises(OnnxBenchError, match=r"objects\.npz.*pickles are never loaded"):
        feeds(PAIR, tmp_path / "objects.npz")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"shapes": {"batch": 2}}, r"'batch' is neither a named dimension, \['n'\]"),
        ({"shapes": {"n": [-1]}}, "whole sizes"),
        ({"shapes": {"n": []}}, "whole sizes"),
        ({"shapes": {"x": (1, 3)}}, r"expected shape \[n, 2\]"),
        ({"shapes": {"x": (1, 2), "n": 3}}, "n is 3"),
        ({"shapes": {"n": 1}, "inputs": (X, Y)}, "not both"),
        ({"inputs": {"x": X}}, r"expected \['x', 'y'\], got \['x'\]"),
        ({"inputs": {"x": X, "y": Y, "z": Y}}, r"got \['x', 'y', 'z'\]"),
        ({"inputs": (X, Y, Y)}, "got 3 arrays"),
        ({"inputs": []}, "one or more"),
        ({"inputs": "absent.npz"}, "absent.npz: no such file"),
    ],
)
def test_refusals(arguments, text):
    with pytest.raises(OnnxBenchError, match=text):
        feeds(PAIR, **arguments)


def test_an_input_without_a_shape_asks_for_one():
    with pytest.raises(OnnxBenchError, match="'x' declares no shape"):
        feeds(cast(np.float32, np.float32))


def test_a_lengths_input_gets_the_length_of_its_sequence():
    text = """(float[b,80,t] audio, int64[b] audio_lengths, int64[b,s] text, int32[b] text_lens,
        int32[1] max_length) => (float[b,80,t] y) { y = Neg(audio) }"""
    case = feeds(build(text), shapes={"b": 2, "t": 300, "s": 12})["b=2,s=12,t=300"]
    assert (case["audio_lengths"].tolist(), case["text_lens"].tolist()) == ([300] * 2, [12] * 2)
    given = {"audio": np.ones((1, 80, 50)), "text": [[1, 2]], "max_length": [9]}
    assert feeds(build(text), given)["model"]["audio_lengths"].tolist() == [50]
