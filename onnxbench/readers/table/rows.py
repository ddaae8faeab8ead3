"""A table's rows, wide or long, as cases and observations."""

import json
import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from onnxbench.readers.names import plain
from onnxbench.readers.results import Options, Results
from onnxbench.readers.table.cells import to_date, to_numbers
from onnxbench.readers.table.columns import EMPTY, NAMES, TICKS, having, identity, is_size, roles_of
from onnxbench.readers.table.grid import ABSENT, FAILURE, Grid
from onnxbench.readers.table.metrics import DEVIATION, Measure, measures_of
from onnxbench.schema import Array

_GOOD = ["", "ok", "pass", "passed", "success", "successful", "succeeded", "complete", "completed"]
_GOOD += ["finished", "done", "good", "valid", "true", "yes", "y", "1", "1.0", "200"]
_UNSET = [*ABSENT, "false", "no", "n", "0", "0.0", "nan", "ok"]
_SKIPPED = ["skip", "skipped", "notrun", "not run", "disabled"]
_RANGE = "^(?:\u00b1|\\+/?-|stddev:) ?(\\d+\\.?\\d*(?:e[-+]?\\d+)?) ?(%)?"
_MAX_LISTED = 20  # of a setting's values


def to_results(grid: Grid, options: Options) -> list[Results]:
    """One `Results` for each run, variant and process."""
    if grid.cells.empty:
        raise grid.error("the table has a header, but no rows.")
    roles = roles_of(grid, options)
    measures, time_is = measures_of(grid, roles, options)
    names = pd.Index([one.header.name for one in measures])
    if not measures:
        raise grid.error(
            "no column holds measurements. If `time` is a duration and no time of day, name it "
            "`duration`. `onnxbench list FILE` shows what each column became."
        )
    if not any(one.header.better for one in measures):
        raise grid.error(
            f"nothing says if lower or higher is better for any of {list(names[:8])}. Say it with "
            "metrics={'NAME': 'lower'}."
        )
    if names.has_duplicates and not having(roles, "value"):
        twins = [one.label for one in measures if one.header.name == names[names.duplicated()][0]]
        raise grid.error(f"two columns hold one metric: {twins}. Choose with metrics=[...].")
    rows, keys = _describe_rows(grid, roles, measures, options)
    found, is_forked = [], rows["process"].max() > 1
    for (run, variant, process), at in _alike(rows, ["run", "variant", "process"]):
        own = rows.iloc[at].copy() if len(at) < len(rows) else rows
        own["case"], used = pd.factorize(own["key"])
        groups = pd.Index(own["group"][~own["case"].duplicated()])
        results = Results(keys[used], groups, run=run)  # type: ignore[arg-type]  # spare two lists
        results.source = f"process {process:.0f}" if is_forked else ""
        undated = _describe_run(results, grid, roles, own.index, time_is)
        for one in measures:
            is_main = one.header.name == "time" or len(measures) == 1 or "value" in roles.values()
            _add(results, one, own, variant, is_main, undated)
        found.append(results)
    return found


def _alike(rows: pd.DataFrame, columns: list[str]) -> Iterator[tuple[Any, Array]]:
    """Each combination of values in these columns and the positions of its rows, in row order."""
    varying = [name for name in columns if (rows[name].array != rows[name].array[0]).any()]
    sets = rows.groupby(varying).indices.values() if varying else [np.arange(len(rows))]
    ordered = sorted(map(np.asarray, sets), key=lambda at: at[0])
    firsts = [at[0] for at in ordered]
    labels = zip(*(rows[name].array[firsts].tolist() for name in columns), strict=True)
    return zip(labels, ordered, strict=True)


def _add(
    results: Results, one: Measure, rows: pd.DataFrame, variant: str, is_main: bool, undated: str
) -> None:
    """Add one metric of these rows. Their count and spread are those of the main metric."""
    name, unit, scale, better = one.header
    values = one.values
    if not values.index.equals(rows.index):
        rows, values = rows.align(values, join="inner", axis=0)
    if not is_main and values.hasnans:
        is_empty = one.cells[rows.index].str.lower().isin(ABSENT) & (rows["status"] == "ok")
        rows = rows.copy()
        rows.loc[is_empty, ["status", "note"]] = "skipped", "the cell is empty"
    value = values.to_numpy() * scale
    case, count, spread = (rows[name].to_numpy() for name in ("case", "count", "spread"))
    kinds = _alike(rows, ["status", "note", "independent"]) if len(rows) else ()
    for (status, note, independent), at in kinds:
        results.add(
            name,
            value[at],
            case[at],
            means=(unit, better),
            variant=variant,
            count=count[at] if is_main else 1,
            spread=spread[at] if is_main else np.nan,
            independent=independent,
            status=status,
            note="; ".join(filter(None, (note or one.note, undated))),
        )


def _describe_rows(
    grid: Grid, roles: dict[str, str], measures: list[Measure], options: Options
) -> tuple[pd.DataFrame, "pd.Index[str]"]:
    """By line: run, variant, note, group, key, process, status, count, spread and independent.

    `key` is a position among the distinct keys, which come second.
    """
    facts = {role: grid.cells[column] for column, role in roles.items()}
    blank = pd.Series("", grid.cells.index, dtype="str")
    named = [column for column in having(roles, "key") if plain(column) in NAMES]
    group = facts.get("group", grid.cells[named[0]] if named else blank)
    key, keys = pd.factorize(joined := _keys(grid, having(roles, "key")))
    if options.repeats != "samples" and len(keys) < len(key):
        key, keys = pd.factorize(_without_twins(joined, grid, roles, options))
    texts = {name: facts.get(name, blank) for name in ("run", "variant", "note")}
    defaults = {"process": 1, "status": "ok", "count": 1, "spread": np.nan, "independent": False}
    rows = pd.DataFrame({**texts, "group": group, "key": key, **defaults})
    if "process" in facts:  # each case numbers its own from 1
        rows["process"] = pd.factorize(facts["process"])[0]
        rows["process"] = rows.groupby(["run", "variant", "key"])["process"].rank("dense")
    if "independent" in facts:
        rows["independent"] = facts["independent"].str.lower().isin(["true", "yes", "1"])
    for column in having(roles, "count"):
        rows["count"] = to_numbers(grid, [column])[column].fillna(1).clip(1, 2**31 - 1)
    for column in having(roles, "spread"):
        rows["spread"] = to_numbers(grid, [column])[column]
    for one in measures:
        name, unit, scale, _ = one.header
        if unit == "s" and re.fullmatch(f"((latency|time)_)?({DEVIATION})(_latency|_time)?", name):
            rows.loc[one.values.index, "spread"] = one.values * scale
        elif "spread" in facts and ("value" in facts or name == "time"):
            rows.loc[one.values.index, "spread"] *= scale
        elif "range" in facts:  # `+/- 3`, `+/- 3%` or `stddev: 3`
            parts = facts["range"][one.values.index].str.extract(_RANGE)
            size = (one.values / 100).where(parts[1] == "%", 1) * scale
            rows.loc[one.values.index, "spread"] = parts[0].astype(float) * size
    _mark_problems(rows, grid, roles, measures)
    return rows, keys


def _mark_problems(
    rows: pd.DataFrame, grid: Grid, roles: dict[str, str], measures: list[Measure]
) -> None:
    """What is not known to be good fails, so that it cannot pass unseen. So does a cell `OOM`."""
    gaps = (one.cells.rename(one.label) for one in measures if one.values.hasnans)
    failures = [cells[cells.str.fullmatch(FAILURE)] for cells in gaps]
    for column in having(roles, "status", "error"):
        cells, good = grid.cells[column], _UNSET if roles[column] == "error" else _GOOD
        words = {c: normalize("NFKC", c).lower().strip(TICKS + ".!") for c in cells.unique()}
        if odd := [cell for cell in words if words[cell] not in good]:
            is_skipped = cells.isin([cell for cell in odd if words[cell] in _SKIPPED])
            rows.loc[is_skipped, "status"] = "skipped"
            failures.append(cells[cells.isin(odd) & ~is_skipped])
    for cells in failures:
        rows.loc[cells.index, "status"] = "failed"
        unsaid = cells[rows["note"][cells.index] == ""]
        rows.loc[unsaid.index, "note"] = f"{cells.name} is '" + unsaid + "'"
    if grid.is_open and roles[grid.cells.columns[-1]] in ("measure", "value"):
        rows.loc[rows.index[-1], "note"] = "the last line has no end, so it may be cut short"


def _keys(grid: Grid, columns: list[str]) -> "pd.Series[str]":
    """Keys such as `resnet/batch=8`, in an order that does not depend on that of the columns."""
    keys = pd.Series(f"/{grid.prefix}".rstrip("/"), grid.cells.index, dtype="str")
    order = {column: (*NAMES, plain(column)).index(plain(column)) for column in columns}
    for column in sorted(columns, key=lambda column: (order[column], plain(column))):
        name, cells = plain(column), grid.cells[column]
        if name in NAMES:
            keys += ("/" + cells).where(cells != "", "")
            continue
        codes, labels = pd.factorize(cells)  # a setting has few values
        if is_size(name):  # pandas writes 8 as 8.0 once its column has a gap
            labels = labels.str.removesuffix(".0")
        keys += (f"/{name}=" + labels).where(~labels.str.lower().isin(EMPTY), "").take(codes)
    return keys.str[1:]


def _without_twins(
    keys: "pd.Series[str]", grid: Grid, roles: dict[str, str], options: Options
) -> "pd.Series[str]":
    """Rows that nothing tells apart are an error, or with repeats="cases" get `#2` and so on."""
    same = [keys, *(grid.cells[column] for column in identity(roles))]
    nth = keys.groupby(same, sort=False).cumcount() + 1
    if nth.max() == 1:
        return keys
    if options.repeats is None:
        line = nth.index[nth > 1][0]
        lines = keys.index[np.all([cells == cells[line] for cells in same], axis=0)]
        raise grid.error(
            f"rows {', '.join(map(str, lines[:4]))} are all {keys[line] or 'model'!r}. If they "
            "repeat one case, pass repeats='samples'. If they are runs, name their column `run`. "
            "If they are separate, name the columns that tell them apart with keys=, or pass "
            "repeats='cases'."
        )
    return keys.where(nth == 1, keys.replace("", "model") + "#" + nth.astype("str"))


def _describe_run(
    results: Results, grid: Grid, roles: dict[str, str], lines: "pd.Index[int]", time_is: str
) -> str:
    """Record the run's settings and date. Returns why it has no date, if one could not be read."""
    first = {roles[c]: grid.cells[c][lines[0]] for c in having(roles, "env", "timestamp")}
    is_json = first.get("env", "").startswith("{")
    env = json.loads(first["env"]) if is_json else {"time_is": time_is}
    for column in having(roles, "setting", "outcome"):
        values = grid.cells[column][lines].unique()[:_MAX_LISTED]
        env[plain(column)] = ", ".join(filter(None, values))
    results.describe(env)
    if {"position", "better", "sample"} <= roles.keys():  # a tidy frame, which has its own order
        results.position = int(to_numbers(grid, ["position"])["position"].fillna(0)[lines[0]])
    try:
        for column in having(roles, "timestamp"):
            results.describe(env, to_date(first["timestamp"], grid.cells[column]))
    except ValueError as error:
        if any(grid.cells[column].nunique() > 1 for column in having(roles, "run")):
            raise grid.error(f"{error}. Write dates as 2027-01-31.") from None
        return f"undated, as {error}: write dates as 2027-01-31"
    return ""
