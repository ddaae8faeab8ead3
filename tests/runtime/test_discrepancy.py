import math
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, int4

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.accuracy.discrepancy import DISTANCES, EXACT_BLOCK, LARGE, discrepancy

TYPES = [np.float64, np.float32, np.float16, bfloat16, float8_e4m3fn, float8_e5m2, np.int32, int4]


def plain(reference, actual, atol, rtol):
    """The definitions, in float64, for finite values."""
    r, a = reference.astype(np.float64), actual.astype(np.float64)
    error = np.abs(a - r)
    return {
        "max_abs_error": error.max(),
        "mean_abs_error": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "max_rel_error": (error / np.maximum(np.abs(r), 1e-6)).max(),
        "cosine": (r * a).sum() / np.sqrt((r**2).sum() * (a**2).sum()),
        "sqnr_db": 10 * np.log10((r**2).sum() / (error**2).sum()),
        "elements_above_0_1": (error > 0.1).sum(),
        "elements_above_0_01": (error > 0.01).sum(),
        "elements_outside_tolerance": (error > atol + rtol * np.abs(r)).sum(),
        "nonfinite_mismatches": 0,
        "total_elements": r.size,
    }


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_plain_float64(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([50, EXACT_BLOCK, EXACT_BLOCK + 1, LARGE // 2, LARGE // 2 + 77]) * 2
    values = rng.uniform(-4, 4, size)
    noisy = values + rng.standard_normal(size) * rng.choice([0.003, 0.05, 0.5])
    noisy[rng.integers(size)] += 3
    noisy = noisy.clip(-8, 7)
    reference, actual = (
        x.astype(TYPES[rng.integers(len(TYPES))]).reshape(2, -1) for x in (values, noisy)
    )
    if seed % 3 == 0:
        reference, actual = reference.T, np.ascontiguousarray(actual.T)
    result = discrepancy(reference, actual, atol=2**-7, rtol=2**-5)
    for name, expected in plain(reference, actual, 2**-7, 2**-5).items():
        close = pytest.approx(expected, rel=1e-6) if isinstance(expected, float) else expected
        assert result[name] == close, name
    at = result.worst_index
    assert abs(float(actual[at]) - float(reference[at])) == result.max_abs_error


def test_memory_stays_small():
    rng = np.random.default_rng(0)
    reference = rng.standard_normal(10 * LARGE + 5, np.float32)
    actual = (reference + np.float32(0.05) * rng.standard_normal(reference.size, np.float32))[
        ::-1
    ].copy()[::-1]
    tracemalloc.start()
    threaded = discrepancy(reference, actual)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert threaded.equals(discrepancy(reference, actual))
    assert threaded.max_abs_error == np.abs(actual.astype(float) - reference).max()
    assert peak < 16 << 20


@pytest.mark.parametrize("size", [1, LARGE])
def test_float32_nearest_to_a_threshold_counts_as_in_float64(size):
    for value, counts in ((0.1, (size, size)), (0.01, (0, 0))):  # Just above, and just below.
        reference, actual = np.zeros(size + 1, np.float32), np.full(size + 1, value, np.float32)
        reference[0] = actual[0] = 1
        result = discrepancy(reference, actual)
        assert (result.elements_above_0_1, result.elements_above_0_01) == counts


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e37), ("f4", 1e-30), ("f8", 1e300), ("f8", 1e-300)]
)
def test_squares_neither_overflow_nor_vanish(dtype, scale):
    reference = np.full(LARGE, scale, dtype)
    result = discrepancy(reference, -reference)
    assert [result[name] / scale for name in DISTANCES[:3]] == pytest.approx([2, 2, 2])
    assert (result.cosine, result.sqnr_db) == pytest.approx((-1, 20 * math.log10(0.5)))


@pytest.mark.parametrize(
    ("reference", "actual", "expected"),
    [
        (np.int64(2**53), np.int64(2**53 + 1), 1),
        (np.int64(200_000), np.int64(200_001), 1),
        (np.uint64(2**64 - 1), np.uint64(2**64 - 3), 2),
        (np.int64(2**63 - 1), np.uint64(2**63), 1),
        (np.int64(-(2**63)), np.int64(2**63 - 1), 2.0**64),
        (np.int64(-(2**53) - 1), np.int64(-(2**53) + 1), 2),
        (np.uint8(0), np.uint8(255), 255),
        (np.int8(-128), np.int8(127), 255),
        (np.array(-8, int4), np.array(7, int4), 15),
        (True, False, 1),
    ],
)
def test_integers_are_exact_and_have_no_tolerance(reference, actual, expected):
    result = discrepancy(reference, actual)
    assert (result.max_abs_error, result.elements_outside_tolerance) == (expected, 1)


def test_an_integer_against_a_float_is_exact():
    assert discrepancy(np.int64(2**53 + 1), np.float64(2**53)).max_abs_error == 1


def test_a_tolerance_that_is_given_applies_to_integers():
    assert discrepancy([1, 5], [2, 7], atol=1).elements_outside_tolerance == 1


@pytest.mark.parametrize("size", [5, LARGE])
@pytest.mark.parametrize(
    ("left", "right"), [(1, np.nan), (np.nan, 1), (np.inf, 1), (np.inf, -np.inf), (np.inf, np.nan)]
)
def test_a_nonfinite_mismatch_is_an_infinite_error(size, left, right):
    reference, actual = np.ones((2, size), np.float32)
    reference[3], actual[3] = left, right
    result = discrepancy(reference, actual)
    assert [result[name] for name in DISTANCES] == [math.inf] * 4
    assert (result.nonfinite_mismatches, result.elements_outside_tolerance) == (1, 1)
    assert (result.worst_index, result.sqnr_db) == ((3,), -math.inf)


def test_nonfinite_values_in_the_same_places_agree():
    result = discrepancy([np.nan, np.inf, -np.inf, 1], [np.nan, np.inf, -np.inf, 1.5])
    assert (result.max_abs_error, result.mean_abs_error) == (0.5, 0.125)
    assert (result.nonfinite_mismatches, result.cosine) == (0, 1)


def test_an_all_nan_reference_proves_nothing():
    result = discrepancy(np.full(3, np.nan), np.full(3, np.nan))
    assert all(math.isnan(result[name]) for name in (*DISTANCES, "cosine", "sqnr_db"))


def test_zeros_and_empty_arrays():
    assert discrepancy([0.0], [1e-7]).max_rel_error == pytest.approx(0.1)
    assert (discrepancy([0.0], [0.0]).cosine, discrepancy([0.0], [1.0]).cosine) == (1, 0)
    empty = discrepancy(np.zeros((0, 3)), np.zeros((0, 3)))
    assert (empty.max_abs_error, empty.total_elements, empty.worst_index) == (0, 0, None)


def test_strings_are_equal_or_not():
    result = discrepancy(np.array(["a", "b"], object), np.array([b"a", b"c"]))
    assert (result.elements_outside_tolerance, result.worst_index) == (1, (1,))


@pytest.mark.parametrize(
    ("actual", "options", "text"),
    [
        (np.ones((3, 1)), {}, r"\(3,\) and the actual is \(3, 1\)"),
        (1.0, {}, "shapes differ"),
        (["a", "b", "c"], {}, "one is text"),
        (np.ones(3, complex), {}, "complex128"),
        (np.ones(3), {"atol": np.nan}, "atol"),
    ],
)
def test_refusals(actual, options, text):
    with pytest.raises(OnnxBenchError, match=text):
        discrepancy(np.ones(3), actual, **options)
