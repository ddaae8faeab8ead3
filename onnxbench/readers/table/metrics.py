"""A table's measurements, each with a name, a unit and a direction. None is guessed in silence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from onnxbench.readers.names import Header, has_word, interpret, plain, words
from onnxbench.readers.results import Options
from onnxbench.readers.table.cells import has_decimal_comma, to_quantities
from onnxbench.readers.table.columns import MAIN_TIME, find, having, needs_unit
from onnxbench.readers.table.grid import Grid

_DIRECTION = r"\b(?:lower|higher|info)\b"
DEVIATION = "std|stdev|stddev|std_dev|sd"
_TAIL = r"p?\d+|\d+th|percentile|min|max"
_TYPICAL = "avg|average|mean|median|p50"
# The words that the name of the main latency may have, from the first choice to the last.
_MAIN_TIMES = ("", "avg|average|mean", _TYPICAL, _TAIL)
_MAIN_RATE = "throughput|speed|tokens|tok|inferences|infer|samples|images|items|requests|req"
_MAIN_RATE += "|per|s|sec|second|[qftir]ps"


@dataclass
class Measure:
    """One metric: a column of a wide table, or some rows of a long one."""

    label: str  # as the table writes it
    cells: "pd.Series[str]"
    values: "pd.Series[float]"  # times `header.scale`, they are in base units
    header: Header
    note: str = ""


def measures_of(grid: Grid, roles: dict[str, str], options: Options) -> tuple[list[Measure], str]:
    """The measurements, and which latency `time` is, such as "p99", to compare it with its like."""
    comma = has_decimal_comma(grid, having(roles, "value", "measure"))
    sources = list(_sources(grid, roles, options))
    told = _told(grid, options, [label for label, _, _ in sources])
    stated = [(label, told.get(plain(label), beside), cells) for label, beside, cells in sources]
    measures = [_measure(grid, *source, comma) for source in stated]
    if having(roles, "better"):  # already tidy, so its names stand
        for one in measures:
            one.header, one.note = one.header._replace(name=one.label), ""
        return measures, "typical"
    _supply_units(grid, [one for one in measures if plain(one.label) not in told], stated)
    return measures, _give_main_names(measures)


def _sources(
    grid: Grid, roles: dict[str, str], options: Options
) -> Iterator[tuple[str, str, "pd.Series[str]"]]:
    """Each metric's label, the unit and direction stated beside it, and its cells."""
    yield from ((column, "", grid.cells[column]) for column in having(roles, "measure"))
    if having(roles, "value"):
        long = grid.cells[having(roles, "metric", "value", "unit", "better")].rename(columns=roles)
        if "better" in long:
            long["better"] = long["better"].str.lower().replace("", "info")
        long = long.reindex(columns=["metric", "unit", "better", "value"], fill_value="")
        for (label, unit, better), rows in long.groupby(["metric", "unit", "better"], sort=False):
            if not isinstance(options.metrics, list) or label in options.metrics:
                yield str(label), f"{unit} {better}", rows["value"]


def _told(grid: Grid, options: Options, labels: list[str]) -> dict[str, str]:
    """What `metrics=` states, by the plain name."""
    find(grid, "metrics", options.metrics, labels)
    asked = options.metrics if isinstance(options.metrics, dict) else {}
    told = {plain(name): v if isinstance(v, str) else " ".join(v) for name, v in asked.items()}
    for name, stated in told.items():
        unit = re.sub(_DIRECTION, "", stated).strip()
        if unit not in ("", "%") and not interpret("", unit).unit:
            raise grid.error(
                f"{unit!r}, given for {name!r}, is no known unit. Give one such as 'ms', 'MB', "
                "'1/s' or '%', or a direction: 'lower', 'higher' or 'info'."
            )
    return told


def _measure(grid: Grid, label: str, stated: str, cells: "pd.Series[str]", comma: bool) -> Measure:
    """A unit in the cells wins over a stated one, and that over the one in the name."""
    values, in_cells = to_quantities(grid, label, cells, comma)
    unit = re.sub(_DIRECTION, "", stated).strip()
    header = interpret(label, in_cells or unit)
    header = header._replace(name=header.name or "value", scale=1 if in_cells else header.scale)
    note = ""
    if directions := re.findall(_DIRECTION, stated):
        header = header._replace(better=directions[0].replace("info", ""))
    elif in_cells == "1/s" and not header.better:  # they say what is counted
        header = header._replace(
            better=interpret(f"{label} {cells[values.notna()].iloc[0]}").better
        )
    elif unit == "1/s" and not header.better:
        header = header._replace(better="higher")
    elif not header.better and not has_word(f"{DEVIATION}|variance", label):
        note = "not compared, as its direction is unknown: pass it in metrics= or keys="
    if header.name == "accuracy" and values.max() * header.scale > 1:
        note = f"accuracy is at most 1. If it is a percentage, pass metrics={{{label!r}: '%'}}"
    return Measure(label, cells, values, header, note)


def _supply_units(
    grid: Grid, measures: list[Measure], stated: list[tuple[str, str, "pd.Series[str]"]]
) -> None:
    """A throughput is per second, and a percentile is in the unit that the other latencies name."""
    headers = [interpret(label, re.sub(_DIRECTION, "", unit).strip()) for label, unit, _ in stated]
    latencies = {h.scale: h for h in headers if h.unit == "s" and has_word("latency", h.name)}
    lacking = []
    for one in measures:
        name, unit, scale, _ = one.header
        if unit or not needs_unit(name) or scale != 1 or not interpret(name, "s").better:
            continue
        if one.cells.str.endswith(("%", "x")).any():  # relative to another row
            continue
        if has_word("throughput", name):
            one.header, one.note = interpret(name, "1/s"), "no unit: taken as per second"
        elif len(latencies) == 1 and has_word("latency", name) and has_word(_TAIL, name):
            (sibling,) = latencies.values()
            one.header, one.note = sibling._replace(name=name), f"unit taken from {sibling.name}"
        else:
            lacking.append(one.label)
    if lacking:
        raise grid.error(
            f"{lacking[0]!r} has no unit. Find out if it is s, ms, us or ns, and put that for UNIT "
            f"in metrics={dict.fromkeys(lacking, 'UNIT')}."
        )


def _give_main_names(measures: list[Measure]) -> str:
    """The main latency is `time`, and a lone rate `throughput`, whatever their headers."""

    def made_of(pattern: str, names: set[str]) -> list[str]:
        return [name for name in names if all(re.fullmatch(pattern, w) for w in words(name))]

    headers = [one.header for one in measures]
    times = {h.name for h in headers if h.unit == "s" and h.better}
    rates = {h.name for h in headers if h.unit == "1/s" and h.better == "higher"}
    # Beside latencies, a bare duration may be that of the whole test.
    has_statistic = any(has_word(_TYPICAL, name) for name in times)
    chosen = times - {"duration", "elapsed"} if has_statistic else times
    choices = [made_of(f"{MAIN_TIME}|{more}", chosen) for more in _MAIN_TIMES]
    lone = [name for name in times if len(times) == 1 and has_word("latency", name)]
    found = {"time": next(filter(None, choices), lone), "throughput": made_of(_MAIN_RATE, rates)}
    taken = {h.name for h in headers}
    main = {names[0]: new for new, names in found.items() if len(names) == 1 and new not in taken}
    for one in measures:
        one.header = one.header._replace(name=main.get(one.header.name, one.header.name))
    kind = words(next((name for name in main if main[name] == "time"), ""))
    return " ".join(w for w in kind if not re.fullmatch(f"{MAIN_TIME}|{_TYPICAL}", w)) or "typical"
