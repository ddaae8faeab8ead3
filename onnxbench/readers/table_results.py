"""A table's rows, wide or long, as cases and observations."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from onnxbench.readers.grid import number_reader
from onnxbench.readers.headers import Header, plain
from onnxbench.readers.results import Options, Results
from onnxbench.readers.table_columns import ABSENT, NAMES, Layout, Table, lay_out
from onnxbench.readers.table_metrics import settle_metrics
from onnxbench.schema import UNITS, Array

Label = TypeVar("Label", bound=Hashable)

_PASSED = {
    "",
    "ok",
    "pass",
    "passed",
    "success",
    "succeeded",
    "completed",
    "done",
    "true",
    "yes",
    "1",
}
_SKIPPED = {"skip", "skipped", "notrun", "disabled"}
_FAILURE_WORD = re.compile(r"fail.*|error.*|oom|out of memory|timeout|timed out|crash.*", re.I)
_WITH_UNIT = re.compile(r"(.*\d) ?([^\W\d]+|%)")
_DEVIATION = re.compile(r"(?:(?:latency|time)_)?(?:std|stdev|stddev|std_dev|sd)(?:_latency|_time)?")


class _Series(NamedTuple):
    """One metric's cells: a column of a wide table, or some rows of a long one."""

    header: Header
    note: str
    rows: Array
    values: Array


def to_results(table: Table, options: Options) -> list[Results]:
    if not table.lines:
        raise table.error("the table has a header, but no rows.")
    layout = lay_out(table, options)
    status, note = _statuses(table, layout)
    series = list(_series(table, layout, options, status, note))
    if not any(one.header.better for one in series):
        raise table.error(
            "no column says its unit or direction. Name one as in 'latency_ms', or pass metrics=."
        )
    keys = _keys(table, layout, options)
    text = {role: _role(table, layout, role) for role in ("run", "variant", "group", "independent")}
    named_by = [at for at in layout.keys if plain(table.header[at]) in NAMES]
    groups = (
        text["group"] if "group" in layout.roles or not named_by else table.columns[named_by[0]]
    )
    looped = "sample" in layout.roles and "iter" in plain(table.header[layout.roles["sample"]])
    count, spread = _summary_columns(table, layout, series)
    parts = _group(zip(text["run"], text["variant"], strict=True))
    part_of = np.empty(len(keys), int)
    case_of = np.empty(len(keys), int)
    found = []
    for part, ((run, _), rows) in enumerate(parts.items()):
        cases = {keys[row]: groups[row] for row in rows}
        position = {key: case for case, key in enumerate(cases)}
        part_of[rows], case_of[rows] = part, [position[keys[row]] for row in rows]
        found.append(Results(list(cases), list(cases.values()), run=run))
        _describe(found[-1], table, layout, rows)
    is_long = "metric" in layout.roles
    for one in series:
        kinds = (
            (part_of[row], text["variant"][row], status[row], note[row], text["independent"][row])
            for row in one.rows.tolist()
        )
        summarised = is_long or one.header.name == "time"
        for (part, variant, state, remark, independent), members in _group(kinds).items():
            rows = one.rows[members]
            found[part].add(
                one.header.name,
                one.values[members] * one.header.scale,
                case_of[rows],
                means=(one.header.unit, one.header.better),
                variant=variant,
                count=count[rows] if summarised else 1,
                spread=spread[rows] * (one.header.scale if is_long else 1)
                if summarised
                else np.nan,
                independent=not looped and independent.lower() != "false",
                status=state,
                note=remark or one.note,
            )
    return found


def _group(labels: Iterable[Label]) -> dict[Label, list[int]]:
    rows: dict[Label, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return rows


def _role(table: Table, layout: Layout, role: str) -> list[str]:
    return table.columns[layout.roles[role]] if role in layout.roles else table.blank


def _statuses(table: Table, layout: Layout) -> tuple[list[str], list[str]]:
    """A status that is not known to be good is a failure, so that it cannot pass in silence."""
    notes = list(_role(table, layout, "note"))
    is_error = "note" in layout.roles and "error" in plain(table.header[layout.roles["note"]])
    statuses = []
    for row, stated in enumerate(_role(table, layout, "status")):
        if stated.lower() in _SKIPPED:
            statuses.append("skipped")
        elif stated.lower() in _PASSED and not (is_error and notes[row].lower() not in ABSENT):
            statuses.append("ok")
        else:
            statuses.append("failed")
            notes[row] = notes[row] or f"its status is {stated!r}"
    return statuses, notes


def _series(
    table: Table, layout: Layout, options: Options, status: list[str], note: list[str]
) -> Iterator[_Series]:
    """Also marks in `status` and `note` the rows that have a word such as OOM for a number."""
    if "metric" in layout.roles:
        better = _role(table, layout, "better")
        better = [b.lower() or "info" for b in better] if "better" in layout.roles else better
        stated = map(" ".join, zip(_role(table, layout, "unit"), better, strict=True))
        members = _group(zip(_role(table, layout, "metric"), map(str.strip, stated), strict=True))
        wanted = options.metrics if isinstance(options.metrics, list) else None
        sources = [
            (label, layout.roles["value"], rows)
            for label, rows in members.items()
            if wanted is None or label[0] in wanted
        ]
    else:
        everything = list(range(len(table.lines)))
        sources = [((table.header[at], ""), at, everything) for at in layout.numbers]
    columns = {at for _, at, _ in sources}
    number = number_reader(table, (c for at in columns for c in table.columns[at]), table.delimiter)
    parsed, labels = [], []
    for (name, stated_unit), at, rows in sources:
        kept, values, units = [], [], set()
        for row in rows:
            cell = table.columns[at][row]
            if _FAILURE_WORD.fullmatch(cell):
                status[row], note[row], cell = "failed", f"{name} is {cell!r}", "nan"
            elif cell.lower() in ABSENT:
                if status[row] == "ok" and len(columns) > 1:
                    continue
                cell = "nan"  # the row stays, so that the case does
            suffixed = _WITH_UNIT.fullmatch(cell)
            unit, scale = UNITS.get(suffixed[2].lower(), ("", 0.01)) if suffixed else ("", 1.0)
            try:
                known = suffixed and (unit or suffixed[2] == "%")
                values.append(number(suffixed[1] if suffixed and known else cell) * scale)
            except ValueError as error:
                raise table.error(f"in column {name!r}, {error}.", table.lines[row]) from None
            kept.append(row)
            units.update([unit] if cell != "nan" else [])
        if len(units) > 1:
            raise table.error(
                f"only some cells of {name!r} have a unit. Put it in the header alone."
            )
        labels.append((name, "".join(units) or stated_unit))
        parsed.append((np.array(kept, int), np.array(values, float)))
    settled = settle_metrics(table, labels, options)
    if "better" in layout.roles:  # already tidy, so its names stand
        settled = [
            (h._replace(name=name), "") for (h, _), (name, _) in zip(settled, labels, strict=True)
        ]
    repeated = [name for name, n in Counter(h.name for h, _ in settled).items() if n > 1]
    if repeated and "metric" not in layout.roles:
        raise table.error(f"two columns both hold {repeated[0]!r}. Choose one with metrics=[...].")
    for (header, caveat), (rows_kept, numbers) in zip(settled, parsed, strict=True):
        yield _Series(header, caveat, rows_kept, numbers)


def _summary_columns(table: Table, layout: Layout, series: list[_Series]) -> tuple[Array, Array]:
    """How many repeats each row's time stands for, and their deviation."""

    def numbers(role: str, default: float) -> Array:
        cells = _role(table, layout, role)
        number = number_reader(table, set(cells), table.delimiter)
        return np.array([default if cell.lower() in ABSENT else number(cell) for cell in cells])

    spread = numbers("spread", np.nan)
    for one in series:
        if one.header.unit == "s" and _DEVIATION.fullmatch(one.header.name):
            spread[one.rows] = one.values * one.header.scale
    return np.nan_to_num(numbers("count", 1), nan=1).clip(1, 2**31 - 1).astype(int), spread


def _keys(table: Table, layout: Layout, options: Options) -> list[str]:
    def identities(keys: list[str]) -> list[tuple[str, ...]]:
        roles = (_role(table, layout, role) for role in ("run", "variant", "metric", "sample"))
        return list(zip(keys, *roles, strict=True))

    keys = _join(table, layout.keys)
    rows = _group(identities(keys))
    if len(rows) == len(keys) or options.repeats == "samples":
        return keys
    telling = [
        at
        for at in layout.settings
        if any(len({table.columns[at][row] for row in same}) > 1 for same in rows.values())
    ]
    keys = _join(table, layout.keys + telling)
    for same in _group(identities(keys)).values():
        if len(same) > 1 and options.repeats is None:
            lines = ", ".join(str(table.lines[row]) for row in same[:4])
            raise table.error(
                f"rows {lines} are all {keys[same[0]] or 'model'!r}. Pass repeats='samples' if they "
                "repeat one case, repeats='cases' if they are separate ones, or keys= to name the "
                "columns that tell them apart."
            )
        for nth, row in enumerate(same[1:], 2):
            keys[row] = f"{keys[row] or 'model'}#{nth}"
    return keys


def _join(table: Table, positions: Sequence[int]) -> list[str]:
    """Keys from these columns, in an order that does not depend on the table's."""
    names = {at: plain(table.header[at]) for at in positions}
    order = sorted(positions, key=lambda at: ((*NAMES, names[at]).index(names[at]), names[at]))
    columns = [
        table.columns[at]
        if names[at] in NAMES
        else [cell and f"{names[at]}={cell}" for cell in table.columns[at]]
        for at in order
    ]
    keys = ["/".join(filter(None, cells)) for cells in zip(*columns, strict=True)]
    return keys or table.blank.copy()


def _describe(results: Results, table: Table, layout: Layout, rows: list[int]) -> None:
    env = json.loads(_role(table, layout, "env")[rows[0]] or "{}")
    for at in layout.settings:
        values = dict.fromkeys(table.columns[at][row] for row in rows)
        env[plain(table.header[at])] = ", ".join(filter(None, values))
    results.describe(env, _role(table, layout, "timestamp")[rows[0]])
