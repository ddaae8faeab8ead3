"""`load` and `inventory`: any supported results as one tidy frame."""

from __future__ import annotations  # `load?` then shows the types as they are written here

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from math import nan
from typing import Any, Literal

import pandas as pd

from onnxbench.collector import collector_paused
from onnxbench.errors import OnnxBenchError
from onnxbench.loading.archives import split_archives
from onnxbench.loading.copies import without_copies
from onnxbench.loading.keys import assign_keys, move_to_variant
from onnxbench.loading.reading import UNKNOWN_FORMAT, read_members
from onnxbench.loading.repeats import gather_sides, mark_repeats
from onnxbench.loading.runs import in_order, settle_labels
from onnxbench.loading.saved import gather_saved, open_saved, place_saved
from onnxbench.loading.sources import Member, Part, Run, key_stem, label_runs, resolve
from onnxbench.readers.results import Options, Results, to_frame
from onnxbench.readers.table import explain
from onnxbench.schema import TEXT, UNREAD, UNREADABLE, as_text, checked, tidy

Source = Any  # a path, a pattern, a DataFrame, or a list or dict of those


def load(
    *sources: Source,
    variant: str | None = None,
    root: str | list[str] | dict[str, str] | None = None,
    metrics: dict[str, str] | list[str] | None = None,
    keys: list[str] | None = None,
    repeats: Literal["samples", "cases"] | None = None,
    select: dict[str, str | list[str]] | None = None,
    on_error: Literal["raise", "record"] = "raise",
    executor: Executor | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Load results into one tidy frame, a row per observation. The content tells the format.

    Parameters
    ----------
    *sources
        A file or a folder is one run. A dict names its runs: `{"old": path, "new": path}`.
        A glob gives a run per match. A template, `"results/{run}/{model}/{variant}/*.json"`,
        makes columns of its fields. A DataFrame is read as a table. Files such as `run1.json`
        and `run2.json`, in a folder or in each of two globs, are repeats of one run. A folder of
        many nights, such as `archive/2027-01-31/bert.json`, gives a run for each.
    variant
        A regular expression. Its first group, or its whole match, moves from the key to `variant`.
    root
        For cases that record their own path, the folder that keys start below: one, a list, or a
        dict by run. By default the deepest folder above all of a run's operator folders.
    metrics
        For tables, what a header does not tell: `{"p50 latency": "us", "score": "higher"}`.
        A list names the only columns to load.
    keys
        For tables, the columns that identify a case.
    repeats
        For tables, whether rows with the same identity are `"samples"` or separate `"cases"`.
    select
        The rows to keep, by `run`, `variant`, `key`, `group` or `metric`: `{"metric": ["time"]}`.
        Saved Parquet is then read only in part.
    on_error
        `"record"` turns a damaged file into a `failed` row, and loads the rest.
    executor
        A `concurrent.futures.Executor` to read files on. By default large loads use all cores.
    progress
        Show a bar when loading takes more than a second.

    Examples
    --------
    >>> df = ob.load("last_night.xml", "tonight.xml")
    >>> df = ob.load("old/*.json", "new/*.json")
    >>> df = ob.load("nightly/*/", select={"metric": "time"})
    """
    options: dict[str, Any] = {"variant": variant, "root": root, "metrics": metrics, "keys": keys}
    options |= {"repeats": repeats, "select": select, "on_error": on_error}
    return load_runs(resolve(sources), **options, executor=executor, progress=progress)[0]


@collector_paused()
def load_runs(runs: list[Run], **given: Any) -> tuple[pd.DataFrame, list[Run]]:
    """The steps of `load`. Also returns the runs as they were gathered and labelled."""
    variant, on_error = given.get("variant"), given.get("on_error", "raise")
    _check_choice("on_error", on_error, ("raise", "record"))
    chosen = _selection(given.get("select"))
    options = _table_options(given.get("metrics"), given.get("keys"), given.get("repeats"))
    read_members(_members(runs), options, given.get("executor"), given.get("progress", True))
    if (options.metrics or options.keys) and not any(
        member.format == "table" or member.error for member in _members(runs)
    ):
        raise OnnxBenchError(
            "metrics= and keys= describe a table's columns, and no table was loaded. "
            "To choose rows, use load's select=, or compare's metrics=."
        )
    runs = _with_results(runs)
    open_saved(runs, {} if variant else chosen)
    in_archive = not any(member.results for member in _members(runs))
    for member in _members(runs):
        if member.error and on_error == "raise":
            raise OnnxBenchError(member.error)
        if member.error:
            _record_failure(member, in_archive)

    runs = gather_sides(gather_saved(split_archives(runs)))
    mark_repeats(runs)
    label_runs(runs)
    place_saved(runs)
    settle_labels(runs)

    parts = without_copies([Part(one, found) for one in _members(runs) for found in one.results])
    pieces = [frame for run in runs for _, frame in run.frames]
    if parts:
        assign_keys(parts, given.get("root"))
        pieces.insert(0, to_frame([results for _, results in parts]))
    df = in_order(_concatenated(pieces), runs)
    df = _selected(move_to_variant(df, variant) if variant else df, chosen)
    return _with_unread(df, runs), runs


def inventory(*sources: Source, **table_options: Any) -> pd.DataFrame:
    """List the files below these sources, and what `load` makes of each.

    `table_options` are `load`'s `metrics`, `keys` and `repeats`.

    Returns
    -------
    file, format, error
        The path, its format, and why it cannot be read. With neither, `load` passes it over.
    note
        Why a file that might hold results is passed over.
    columns
        For a table, a dict of what each of its columns became.
    """
    members, options = _members(resolve(sources)), _table_options(**table_options)
    read_members(members, options)
    rows = [(member.path, member.format, member.error, member.advice) for member in members]
    files = pd.DataFrame(rows, columns=["file", "format", "error", "note"], dtype="str")
    is_table = [member.format == "table" and os.path.isfile(member.path) for member in members]
    columns = [
        dict(explain(path, options).to_numpy()) if table else {}
        for path, table in zip(files["file"], is_table, strict=True)
    ]
    return files.assign(columns=pd.Series(columns, dtype=object))


def _members(runs: list[Run]) -> list[Member]:
    return [member for run in runs for member in run.members]


def _check_choice(argument: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise OnnxBenchError(f"{argument} must be one of {choices}, not {value!r}.")


def _listed(values: Any) -> list[str]:
    is_many = isinstance(values, Iterable) and not isinstance(values, str)
    return list(map(str, values)) if is_many else [str(values)]


def _selection(select: Any) -> dict[str, list[str]]:
    if not isinstance(select, Mapping | None):
        raise OnnxBenchError(f"select must be a dict such as {{'metric': 'time'}}, not {select!r}.")
    for name in select or ():
        _check_choice("a column of select", name, ("run", "variant", "key", "group", "metric"))
    return {name: _listed(values) for name, values in (select or {}).items()}


def _table_options(metrics: Any = None, keys: Any = None, repeats: Any = None) -> Options:
    _check_choice("repeats", repeats, (None, "samples", "cases"))
    if not isinstance(metrics, Mapping):
        metrics = _listed(metrics or ())
    elif not all(isinstance(told, str | tuple | list) for told in metrics.values()):
        raise OnnxBenchError(
            f"metrics must give each column a unit or a direction, not {metrics!r}."
        )
    return Options(metrics or None, None if keys is None else _listed(keys), repeats)


def _with_results(runs: list[Run]) -> list[Run]:
    """Drop the files that a pattern matched by the way. A folder without results is an error."""
    kept: list[Run] = []
    empty: list[Run] = []
    for run in runs:
        has_results = any(member.format or member.error for member in run.members)
        (kept if has_results else empty).append(run)
    last = {run.source: run for run in kept}
    for run in empty:
        advice = [f"{member.path}: {member.advice}" for member in run.members if member.advice]
        if [member.path for member in run.members] != [run.path]:
            where = f"{run.path} (run {run.label!r})" if run.named else run.path
            nothing = f"{where}: no results among its {len(run.members)} files."
            raise OnnxBenchError(" ".join([nothing, *advice[:1]]))
        if not run.pattern or run.source not in last:
            raise OnnxBenchError(advice[0] if advice else f"{run.path}: {UNKNOWN_FORMAT}")
        last[run.source].members += run.members  # so that it can be named as unread
    return kept


def _record_failure(member: Member, in_archive: bool) -> None:
    results = Results()
    results.add(UNREADABLE, nan, status="failed", note=member.error)
    member.format = ""
    if in_archive and member.path.endswith(".parquet"):  # there it stands for a run
        results.run, results.source = key_stem(os.path.basename(member.path)), member.path
        member.frame = to_frame([results])
    else:
        member.results = [results]


def _with_unread(df: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """Add a `skipped` row for each file that was passed over, but might hold results."""
    unread = [
        (run.labels[-1], os.path.basename(member.path), member.path, member.advice)
        for run in runs
        for member in run.members
        if member.advice and run.labels
    ]
    if not unread:
        return df
    # They take these from their run, so that they make no variant, group or machine of their own.
    shared = df.drop_duplicates("run")[["run", "variant", "group", "env", "timestamp", "position"]]
    rows = pd.DataFrame(unread, columns=["run", "key", "source", "note"]).merge(shared, on="run")
    rows["sample"] = rows.groupby(["run", "key"], observed=True).cumcount()
    return _concatenated([df, tidy(rows.assign(metric=UNREAD, status="skipped"))])


def _concatenated(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    """Join frames without turning their text columns into plain text on the way."""
    if len(pieces) == 1:
        return pieces[0]
    dtypes = {name: dtype for frame in pieces for name, dtype in frame.dtypes.items()}
    texts = [name for name, dtype in dtypes.items() if dtype == TEXT]
    df = pd.concat([f.drop(columns=texts, errors="ignore") for f in pieces], ignore_index=True)
    for name in texts:
        columns = [as_text(f[name]) if name in f else as_text([""] * len(f)) for f in pieces]
        df[name] = pd.api.types.union_categoricals(columns)
    return checked(df[list(dtypes)])


def _selected(df: pd.DataFrame, chosen: dict[str, list[str]]) -> pd.DataFrame:
    if chosen:
        wanted = df[list(chosen)].isin(chosen).all(axis="columns")
        df = df[wanted | (df["metric"] == UNREADABLE)].reset_index(drop=True)
        for name in df.select_dtypes("category"):
            df[name] = df[name].cat.remove_unused_categories()
    for name, values in chosen.items():
        if absent := [value for value in values if value not in df[name].cat.categories]:
            raise OnnxBenchError(f"select= finds no row whose {name} is {absent[0]!r}.")
    return df
