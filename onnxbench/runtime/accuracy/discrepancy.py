"""How far one array is from another."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.model.elements import as_strings, kind_of, to_array
from onnxbench.schema import Array

ATOL, RTOL = 1e-4, 1e-3
DISTANCES = ("max_abs_error", "mean_abs_error", "rmse", "max_rel_error")
SIMILARITIES = ("cosine", "sqnr_db")
COUNTS = (
    *("elements_above_0_1", "elements_above_0_01", "elements_outside_tolerance"),
    *("nonfinite_mismatches", "total_elements"),
)
FIGURES = (*DISTANCES, *SIMILARITIES, *COUNTS)
Totals = dict[str, Any]
# Relative errors are taken against at least this magnitude.
RELATIVE_FLOOR = 1e-6
# Sums are taken over rows this long: short enough for float32 to stay accurate and for BLAS to
# start no threads, and with enough rows in a block (over 500) for numpy to release the GIL.
ROW = 512
BLOCK = 512 * ROW
# Smaller arrays, and those that float32 cannot hold, are compared in float64 on one thread.
LARGE, EXACT_BLOCK = 2 * BLOCK, 64 * ROW


def discrepancy(
    reference: ArrayLike, actual: ArrayLike, atol: float | None = None, rtol: float | None = None
) -> pd.Series:
    """Measure how far `actual` is from `reference`, in one pass and with little memory.

    Both are arrays or PyTorch tensors of one shape, in any ONNX element type. With
    e = |actual - reference|, the Series holds:

    max_abs_error, mean_abs_error, rmse
        The largest, mean and root mean square e. Differences of integers are exact.
    max_rel_error
        The largest e / max(|reference|, 1e-6).
    cosine, sqnr_db
        The cosine of the angle between the two, and 20 log10(|reference| / |e|).
    elements_above_0_1, elements_above_0_01, elements_outside_tolerance
        How many e exceed 0.1, 0.01 and atol + rtol |reference|. The tolerances default to 1e-4
        and 1e-3, and to 0 when neither side is floating point.
    nonfinite_mismatches
        Places where one side is NaN or infinite and the other differs. There e is infinite.
    total_elements, worst_index
        The size, and the index of the largest e.

    NaNs or infinities in the same places agree, but a reference with no finite value proves
    nothing, so its errors are NaN. For strings, e is 1 where they differ.
    """
    found = figures(totals(reference, actual, atol, rtol))
    return pd.Series(found, dtype=object, name="discrepancy")


def totals(reference: Any, actual: Any, atol: float | None, rtol: float | None) -> Totals:
    """What the figures are made from, but for masked elements. They add up, with `merged`."""
    check_tolerances(atol, rtol)
    masked = np.ma.getmask(reference)
    reference, actual = to_array(reference), to_array(actual)
    if reference.shape != actual.shape:
        raise OnnxBenchError(
            f"shapes differ: the reference is {reference.shape} and the actual is {actual.shape}; "
            "nothing is broadcast"
        )
    kinds = {kind_of(reference.dtype), kind_of(actual.dtype)}
    if "string" in kinds and len(kinds) > 1:
        raise OnnxBenchError(f"cannot compare {reference.dtype} with {actual.dtype}: one is text")
    if left_out := int(np.count_nonzero(masked)):
        blank = "" if "string" in kinds else False  # False is the zero of any type.
        reference, actual = (np.where(masked, blank, x) for x in (reference, actual))
    atol = ATOL * ("float" in kinds) if atol is None else float(atol)
    rtol = RTOL * ("float" in kinds) if rtol is None else float(rtol)
    narrow = kinds == {"float"} and max(reference.itemsize, actual.itemsize) <= 4
    narrow = narrow and reference.size >= LARGE
    step = BLOCK if narrow else EXACT_BLOCK
    # `flat` copies only the slice that is asked for.
    r, a = (x.reshape(-1) if x.flags.c_contiguous else x for x in (reference, actual))

    def block(start: int) -> Totals:
        left, right = ((x if x.ndim == 1 else x.flat)[start : start + step] for x in (r, a))
        with np.errstate(all="ignore"):
            found = _block(left, right, narrow, atol, rtol)
        index = np.unravel_index(start + found["worst_index"], reference.shape)
        return found | {"worst_index": tuple(map(int, index))}

    with ThreadPoolExecutor(2) as pool:
        blocks = list((pool.map if narrow else map)(block, range(0, reference.size, step)))
    size = reference.size - left_out
    return merged(*blocks) | {"is_text": "string" in kinds, "total_elements": size}


def check_tolerances(atol: float | None, rtol: float | None) -> None:
    for name, value in (("atol", atol), ("rtol", rtol)):
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise OnnxBenchError(f"{name} must be a finite number of at least 0, got {value!r}")


def merged(*parts: Totals) -> Totals:
    """The totals of several arrays, or blocks of one, as if they were joined."""
    sums = {name: sum(part[name] for part in parts) for name in (*COUNTS, "nonfinite", "error_sum")}
    norms = {name: math.hypot(*(part[name] for part in parts)) for name in ("error", "r", "a")}
    worst = max(parts, key=lambda part: part["max_abs_error"], default={})
    r, a = norms["r"], norms["a"]
    return {
        **sums,
        **norms,
        "max_abs_error": worst.get("max_abs_error", 0.0),
        "worst_index": worst.get("worst_index"),
        "max_rel_error": max((part["max_rel_error"] for part in parts), default=0.0),
        "cosine": sum(p["cosine"] * (p["r"] / r) * (p["a"] / a) for p in parts if p["cosine"]),
        "is_text": any(part.get("is_text") for part in parts),
    }


def figures(total: Totals) -> dict[str, Any]:
    """What `discrepancy` gives, as a dict."""
    error, size = total["error"], total["total_elements"]
    cosine = float(np.clip(total["cosine"], -1, 1))
    if total["nonfinite_mismatches"]:
        cosine, sqnr = math.nan, -math.inf
    elif not error:
        cosine, sqnr = 1.0, math.inf
    else:
        sqnr = 20 * (math.log10(total["r"]) - math.log10(error)) if total["r"] else -math.inf
    found = total | {"rmse": error / math.sqrt(size or 1), "cosine": cosine, "sqnr_db": sqnr}
    found["mean_abs_error"] = total["error_sum"] / (size or 1)
    if total["is_text"]:
        found |= dict.fromkeys(SIMILARITIES, math.nan)
    if size and total["nonfinite"] == size:
        found |= dict.fromkeys((*DISTANCES, *SIMILARITIES), math.nan)
    return {name: found[name] for name in (*FIGURES, "worst_index")}


def _block(reference: Array, actual: Array, narrow: bool, atol: float, rtol: float) -> Totals:
    """The figures of one block. Norms stand in for sums of squares, which could overflow."""
    r, a, error = _subtract(reference, actual, np.float32 if narrow else np.float64)
    at, mismatches, nonfinite = int(error.argmax()), 0, 0
    if not error[at] < 1e30:  # NaN, infinite, or too large to add up in float32.
        r, a, error = _subtract(reference, actual, np.float64)
        odd = ~(np.isfinite(r) & np.isfinite(a))
        wrong = odd & (r != a) & ~(np.isnan(r) & np.isnan(a))
        mismatches, nonfinite = int(wrong.sum()), int((~np.isfinite(r)).sum())
        r, a, error = (np.where(odd, 0, x) for x in (r, a, error))
        error[wrong] = np.inf
        at = int(error.argmax())
    largest = abs(float(a[at]) - float(r[at])) if error.itemsize == 4 else float(error[at])
    norms = {"error": _norm(error), "r": _norm(r), "a": _norm(a)}
    if norms["error"] < norms["r"] / 2:  # The law of cosines is then quicker, and more accurate.
        ratio = norms["a"] / norms["r"]
        cosine = (1 + ratio**2 - (norms["error"] / norms["r"]) ** 2) / (2 * ratio)
    else:
        cosine = _dot(r / norms["r"], a / norms["a"]) if norms["r"] and norms["a"] else 0.0

    def count(limit: Any) -> int:
        return int(np.count_nonzero(error > limit))

    # One spare array serves both: a new one for each step would double the time.
    spare, outside = np.empty_like(error), 0
    if largest > atol:
        np.multiply(np.abs(r, out=spare), rtol, out=spare)
        outside = count(np.add(spare, atol, out=spare))
    np.abs(r, out=spare).clip(RELATIVE_FLOOR, np.inf, out=spare)
    return norms | {
        "max_abs_error": largest,
        "worst_index": at,
        "cosine": cosine,
        "error_sum": np.einsum("ij->i", _rows(error)).sum(dtype=float).item(),
        "elements_above_0_1": count(_at_most(0.1, error.dtype)) if largest > 0.1 else 0,
        "elements_above_0_01": count(_at_most(0.01, error.dtype)) if largest > 0.01 else 0,
        "elements_outside_tolerance": outside,
        "max_rel_error": float(np.divide(error, spare, out=spare).max()),
        "nonfinite_mismatches": mismatches,
        "total_elements": error.size,
        "nonfinite": nonfinite,
    }


def _at_most(limit: float, dtype: np.dtype[Any]) -> Any:
    """The limit rounded down: float32's nearest to 0.1 is above 0.1, and must count as such."""
    rounded = dtype.type(limit)
    return rounded if float(rounded) <= limit else np.nextafter(rounded, dtype.type(0))


def _subtract(reference: Array, actual: Array, dtype: Any) -> tuple[Array, Array, Array]:
    """Both sides and their absolute difference, as floats."""
    if kind_of(reference.dtype) == "string":
        error = (as_strings(reference) != as_strings(actual)).astype(dtype)
        return np.ones(error.size), 1 - error, error
    r, a = np.asarray(reference, dtype), np.asarray(actual, dtype)
    error = a - r
    if {reference.dtype.name, actual.dtype.name} & {"int64", "uint64"}:
        # From 2**53 on, float64 rounds integers. Python's own are exact.
        for at in np.flatnonzero(np.isfinite(error) & (np.maximum(abs(r), abs(a)) >= 2**53)):
            error[at] = int(actual[at]) - int(reference[at])
    return r, a, np.abs(error, out=error)


def _norm(values: Array) -> float:
    square, limits = _dot(values, values), np.finfo(values.dtype)
    if float(limits.tiny) * 1e13 < square < float(limits.max) / 1e4:
        return math.sqrt(square)
    scale = float(np.abs(values).max())
    return scale * _norm(values / scale) if 0 < scale < math.inf else scale


def _dot(x: Array, y: Array) -> float:
    """In the arrays' own type within each row, and in float64 across the rows."""
    return float(np.vecdot(_rows(x), _rows(y)).sum(dtype=np.float64))


def _rows(values: Array) -> Array:
    return values.reshape(-1, math.gcd(values.size, ROW))
