"""Padded positions are left out of every comparison."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import onnxbench as ob
from tests.runtime.graphs import build, only, quick, value

pytestmark = pytest.mark.usefixtures("no_rest")


def text_batch(lengths, width):
    mask = (np.arange(width) < np.array(lengths)[:, None]).astype(np.int64)
    return {"ids": np.cumsum(mask + 1, 1).astype(np.float32), "attention_mask": mask}


def encoder(noise, size="b,n"):
    """`noise` is added at padded positions. `wide` has four features, and no axis of tokens."""
    text = f"""(float[{size}] ids, int64[{size}] attention_mask)
        => (float[?,?,?] tokens, float[?,?] wide, float[?,?] start) {{
        mask = Cast <to = 1> (attention_mask)
        padded = Sub(one, mask)
        extra = Mul(padded, noise)
        start = Add(ids, extra)
        column = Unsqueeze(start, last)
        tokens = Mul(column, features)
        first = Gather <axis = 1> (ids, zero)
        shifted = Mul(features, features)
        wide = Mul(first, shifted)
    }}"""
    numbers = dict(one=1, noise=noise, features=[1, 2, 3, 4 + (noise == 7)])
    return build(text, last=[2], zero=[0], **{k: np.float32(v) for k, v in numbers.items()})


@pytest.mark.parametrize("function", [ob.evaluate, quick])
def test_padding_is_left_out_and_that_is_said(function):
    models, batch = {"a": encoder(0), "b": encoder(100)}, text_batch([4, 2], 4)
    df = function(models, batch)
    row = only(df, "b", "max_abs_error")
    assert (row.value, row.note) == (0, "padded positions are left out")
    counts = [value(df, f"total_elements:{name}") for name in ("tokens", "wide", "start")]
    assert counts == [6 * 4, 2 * 4, 6]  # `wide` is as wide as the batch is long, by chance.
    assert value(df, "cosine") == 1
    assert value(function(models, batch, include_padding=True), "max_abs_error") == 400


def test_padding_is_left_out_of_a_model_with_fixed_sizes():
    df = ob.evaluate({"a": encoder(0, "2,4"), "b": encoder(9, "2,4")}, text_batch([4, 2], 4))
    assert (value(df, "max_abs_error:tokens"), value(df, "total_elements:wide")) == (0, 8)


@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.int64, bool, str, object])
def test_padding_is_left_out_of_any_type(dtype):
    def converted(outputs, inputs):
        tokens = outputs["tokens"] % 7
        return (tokens.astype(str) if dtype is object else tokens).astype(dtype)

    df = ob.evaluate({"a": encoder(0), "b": encoder(100)}, text_batch([4, 2], 4), converted)
    metrics = ("max_abs_error", "top1_agreement", "total_elements")
    assert [value(df, metric) for metric in metrics] == [0, 1, 6 * 4]


def test_the_best_position_is_never_padding():
    models, batch = {"a": encoder(0), "b": encoder(100)}, text_batch([4, 2], 4)
    df = ob.evaluate(models, batch, labels=[3, 1], outputs=["start"])
    assert (value(df, "accuracy"), value(df, "top1_agreement")) == (1, 1)


def test_padding_that_cannot_be_lined_up_with_the_mask_is_said_to_be_compared():
    models, batch = {"a": encoder(0), "b": encoder(100)}, text_batch([4, 2], 4)
    df = ob.evaluate(models, batch, lambda outputs, inputs: outputs["tokens"][:, 1:])
    assert "padding is compared" in only(df, "b", "max_abs_error").note


def test_labels_of_tokens_count_only_where_there_is_a_token_and_a_label():
    labels = [[3, 0, -100, 3], [3, 3, 0, -1]]
    df = ob.evaluate(encoder(0), text_batch([4, 2], 4), labels=labels)
    assert value(df, "accuracy", "") == pytest.approx((2 / 3 + 1) / 2)


def test_locate_leaves_padding_out_and_gives_the_true_index():
    batch = text_batch([2, 4], 4)
    assert not ob.locate(encoder(0), encoder(100), batch).first_divergence.any()
    assert ob.locate(encoder(0), encoder(100), batch, include_padding=True).first_divergence.any()
    found = ob.locate(encoder(0), encoder(7), batch).set_index("tensor")
    assert found.worst_index["tokens"] == (1, 3, 3)
