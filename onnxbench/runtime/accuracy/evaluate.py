"""The accuracy of variants of a model over a whole data set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.accuracy.discrepancy import Totals, figures
from onnxbench.runtime.accuracy.outputs import Arrays, Outputs, Postprocess, Rules, comparisons
from onnxbench.runtime.inputs.batches import batches
from onnxbench.runtime.inputs.cases import Inputs, InputSet, fingerprint
from onnxbench.runtime.inputs.data_sets import Folder, check_unused, saving
from onnxbench.runtime.measurement import labelled
from onnxbench.runtime.model.elements import is_extended, kind_of
from onnxbench.runtime.model.model import Providers
from onnxbench.runtime.variants import ModelLike, OnnxVariant, prepare, with_shared
from onnxbench.schema import Array

KEY = "dataset"
# Hugging Face and PyTorch give this label to the tokens that do not count.
NO_LABEL = -100
WORST = {"cosine": "min", "max_abs_error": "max", "top1_agreement": "min", "accuracy": "min"}
# Sessions take turns, and the idle threads of one would halve the speed of the next.
STOP_SPINNING = {"session.force_spinning_stop": "1"}


def evaluate(
    models: Mapping[str, ModelLike] | ModelLike,
    inputs: Inputs | None = None,
    postprocess: Postprocess | None = None,
    labels: ArrayLike | str | None = None,
    per_example: bool = False,
    *,
    batch_size: int | None = None,
    outputs: Outputs = None,
    save_outputs: Folder | None = None,
    include_padding: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    threads: int | None = None,
    providers: Providers = None,
    session_options: Mapping[str, object] | None = None,
    custom_ops: str | PathLike[str] | None = None,
    run: str | None = None,
    name: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Compare each variant's outputs with the first's over a data set, a batch at a time.

    >>> df = evaluate({"fp32": "model.onnx", "int8": "int8.onnx"}, "sentences.npz")
    >>> tradeoff(df, limits={"cosine": 0.98})

    Parameters
    ----------
    models
        `{label: model}`, as for `measure`. The first is the reference. It may be a folder that
        `save_outputs` wrote, whose inputs are then the default.
    inputs
        As for `measure`, or any iterable of batches. Examples are on the first axis.
    postprocess
        `postprocess(outputs, inputs)` takes two dicts of arrays, and returns what to compare: an
        array or a dict of them, with examples on the first axis.
    labels
        The right class of each example, or the name under which `inputs` holds it. They are
        compared with the first output: with its argmax, if it has one more axis.
    per_example
        Give a row for each variant and example instead, the worst first: `variant`, `example`
        (its position), `cosine`, `max_abs_error`, `top1_agreement` and, with labels, `accuracy`.
    batch_size
        The most examples in a batch. By default 32 for a single set, and batches stay as given.
    outputs
        The names of the outputs to compare, or `{reference's name: variant's name}`.
    save_outputs
        A new folder for the inputs and the reference's outputs.
    include_padding
        Also compare the positions where `attention_mask` is 0.
    atol, rtol, threads, providers, session_options, custom_ops, run, name
        As for `measure`.

    Returns
    -------
    The tidy frame, with the one case "dataset". It has the figures of `discrepancy` over all
    examples, but `cosine` is the mean of the examples' cosines. Also `min_cosine`,
    `top1_agreement` (how often the first output's argmax is the reference's), `examples`,
    `model_size` and, with labels, `accuracy`. A variant that cannot run has a `failed` row.
    """
    rules = Rules(outputs, atol, rtol, include_padding, postprocess)
    check_unused(save_outputs)
    given = with_shared(labelled(models), session_options=session_options, custom_ops=custom_ops)
    variants, cases, found = prepare(given, inputs, None, 0, providers, threads, run, name, KEY)
    if inputs is None and not cases.saved:
        raise OnnxBenchError("evaluate needs inputs=; for generated ones, use measure")
    reference = None if cases.saved else next(iter(found.env))
    if reference is not None and reference not in variants:
        raise OnnxBenchError(f"the reference cannot be used: {found.failures[reference, KEY]}")
    compared = comparisons(found, variants, cases, rules)
    scores: dict[str, list[pd.DataFrame]] = {label: [] for label in variants}
    with ExitStack() as stack:
        for variant in variants.values():
            if isinstance(variant, OnnxVariant):
                options = STOP_SPINNING | dict(variant.settings.session_options)
                variant.settings = replace(variant.settings, session_options=options)
            stack.enter_context(variant.opened(cases))
        save = stack.enter_context(saving(save_outputs))
        for number, (feeds, rows, truth) in enumerate(batches(cases, batch_size, labels, progress)):
            if cases.saved:
                expected = cases.saved.outputs(number, feeds)
            else:
                expected = variants[reference or ""].run(feeds)
            save(feeds, rules.chosen(expected))
            found.case_env[KEY] = fingerprint(feeds, found.case_env.get(KEY, {}))
            for label in filter(found.pending, variants):
                # What goes wrong with the reference is a fault of the arguments, and is raised.
                with nullcontext() if label == reference else found.attempt(label):
                    scores[label] += _scored(*compared[label].add(feeds, expected), rows, truth)

    tables = {label: pd.concat(scores[label]) for label in filter(found.pending, variants)}
    for label, table in tables.items():
        results = found.results[label, KEY]
        more = _means(table, compared[label].totals)
        compared[label].record(results, compared.get(reference or ""), more)
        results.add("accuracy", table["accuracy"].mean() if "accuracy" in table else None)
        results.add("examples", table.index.nunique())
        results.add("model_size", variants[label].size)
    df = found.frame("max_abs_error")
    if not per_example:
        return df
    if len(failed := df[df["status"] == "failed"]):
        raise OnnxBenchError(f"{failed['variant'].iloc[0]} failed: {failed['note'].iloc[0]}")
    others = {label: table for label, table in tables.items() if label != reference}
    return _worst_first(others or tables)


def input_batches(
    models: Mapping[str, ModelLike] | ModelLike,
    inputs: Inputs,
    batch_size: int | None = None,
    labels: ArrayLike | str | None = None,
) -> Iterator[InputSet]:
    """The batches that `evaluate` would give these models, without the labels.

    Use it to time or examine only the first of a data set:

    >>> measure(models, next(input_batches(models, "sentences.npz", labels="label")))
    """
    _, cases, _ = prepare(models, inputs, None, 0, None, None, None, None, KEY)
    return (feeds for feeds, _, _ in batches(cases, batch_size, labels, progress=False))


def _scored(expected: Arrays, actual: Arrays, rows: range, truth: Any) -> Iterator[pd.DataFrame]:
    """For each output, a row for each example: `output`, and those of WORST that have a meaning."""
    first = next(iter(expected))  # The answer. An argmax of the others, such as caches, is noise.
    for name, r in expected.items():
        a, found = actual.get(name), {}
        if name == first and truth is not None:
            found["accuracy"] = _accuracy(name, np.asanyarray(a), truth)
        is_pair = isinstance(r, np.ndarray) and isinstance(a, np.ndarray) and r.shape == a.shape
        if is_pair and expected is not actual:  # The reference is compared with nothing.
            found |= _differences(r, a, len(rows), is_answer=name == first)
        columns = {figure: np.broadcast_to(values, len(rows)) for figure, values in found.items()}
        yield pd.DataFrame({"output": name, **columns}, rows)


def _means(table: pd.DataFrame, totals: Mapping[str, Totals]) -> dict[str, dict[str, float]]:
    """Each output's figures over the examples. Those without a cosine have the data set's."""
    found = {}
    for output, total in totals.items():
        rows = table[table["output"] == output].reindex(columns=list(WORST))
        cosines = rows["cosine"].fillna(figures(total)["cosine"])
        found[output] = {"cosine": cosines.mean(), "min_cosine": cosines.min()}
        found[output]["top1_agreement"] = rows["top1_agreement"].mean()
    return found


def _worst_first(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each variant and example, with the figures of its worst output."""
    rows = pd.concat(tables, names=["variant", "example"])
    rules = {figure: rule for figure, rule in WORST.items() if figure in rows}
    if not rules:
        raise OnnxBenchError("there is nothing to compare; give a second variant, or labels")
    found = rows.groupby(["variant", "example"], sort=False).agg(rules).reset_index()
    if "cosine" in found:  # One output has no cosine, so the others' must not stand in.
        found["cosine"] = found["cosine"].mask(found["max_abs_error"] == np.inf)
    by = list(rules)[:2]
    ascending = [rules[figure] == "min" for figure in by]
    return found.sort_values(by, ascending=ascending, na_position="first", ignore_index=True)


def _differences(r: Any, a: Any, size: int, is_answer: bool) -> dict[str, Array]:
    # An output without a row for each example, such as a list of boxes, counts for them all.
    rows, found = size if r.shape[:1] == (size,) else 1, {}
    if is_answer and kind_of(r.dtype) != "float":
        found["top1_agreement"] = _share(r == a, rows)
    elif is_answer and _has_classes(r):
        found["top1_agreement"] = _share(_top1(r) == _top1(a), rows)
    if "string" in (kind_of(r.dtype), kind_of(a.dtype)):
        return found
    r, a = (np.ma.filled(side.astype(float), 0).reshape(rows, -1) for side in (r, a))
    with np.errstate(all="ignore"):
        if not np.isfinite(r.sum()):  # The same NaN or infinity on both sides agrees.
            agreed = ~np.isfinite(r) & np.isclose(r, a, equal_nan=True)
            r[agreed] = a[agreed] = 0
        ra, rr, aa = (np.einsum("ij,ij->i", x, y) for x, y in ((r, a), (r, r), (a, a)))
        largest = np.abs(np.subtract(a, r, out=a), out=a).max(axis=1, initial=0)
        cosine = np.where(rr * aa == 0, 0, ra / np.sqrt(rr * aa)).clip(-1, 1)
    if r.shape[1] > 1:  # Any two single numbers of one sign would have a cosine of 1.
        found["cosine"] = np.where(largest == 0, 1, cosine)
    return found | {"max_abs_error": np.where(np.isnan(largest), np.inf, largest)}


def _accuracy(name: str, answer: Array, truth: Array) -> Array:
    # A column, as a table gives, is one class for each example.
    answer, truth = (x[:, 0] if x.shape[1:2] == (1,) else x for x in (answer, truth))
    classes = answer.shape[-1] if answer.ndim == truth.ndim + 1 and _has_classes(answer) else 0
    answer = _top1(answer) if classes else answer
    kinds = [kind_of(side.dtype) for side in (answer, truth)]
    is_score = kinds[0] == "float" and (answer != answer.round()).any()
    if answer.shape != truth.shape or is_score or kinds.count("string") == 1:
        raise OnnxBenchError(
            f"labels: output {name!r} gives {answer.dtype}{list(answer.shape)} for labels of "
            f"{truth.dtype}{list(truth.shape)}; make it give classes, with outputs= or postprocess="
        )
    right = np.ma.masked_where(truth == NO_LABEL, answer == truth)
    counted = truth[~np.ma.getmaskarray(right)]
    if classes and len(strange := np.setdiff1d(counted, range(classes))):
        raise OnnxBenchError(
            f"labels: output {name!r} has the classes 0 to {classes - 1}, but a label is "
            f"{strange[0]}; number the labels so, or give classes with postprocess="
        )
    return _share(right, len(truth))


def _has_classes(scores: Array) -> bool:
    """Whether the last axis is one of classes. An image's may as well be its width."""
    return scores.ndim in (2, 3) and scores.shape[-1] > 1


def _top1(scores: Array) -> Any:
    """The best class. It is -1 beside a NaN, which argmax would take for the best."""
    scores = scores.astype(float) if is_extended(scores.dtype) else scores
    has_nan = np.isnan(scores).any(-1)  # It is masked where all the scores are.
    return np.ma.masked_array(np.where(has_nan, -1, scores.argmax(-1)), np.ma.getmask(has_nan))


def _share(right: Array, rows: int) -> Array:
    """How much of each row is right. NaN for a row in which nothing counts."""
    return np.ma.filled(right.reshape(rows, -1).mean(1), np.nan)
