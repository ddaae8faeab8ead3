"""The name, unit and direction of each of a table's metrics. None is guessed in silence."""

import re
from typing import NamedTuple

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.headers import (
    Header,
    interpret,
    interpret_column,
    is_undirected,
    plain,
    words,
)
from onnxbench.readers.results import Options
from onnxbench.readers.table_columns import AVERAGES, MAIN_TIME_WORDS, Table, lacks_unit
from onnxbench.schema import METRICS, base_metric

_DIRECTIONS = ("lower", "higher", "info")
_TAIL = re.compile(r"p\d+|\d+|percentile|min|max")
_RATE_WORDS = {"throughput", "tokens", "tok", "inferences", "infer", "samples", "images", "items"}
_RATE_WORDS |= {"requests", "req", "per", "s", "sec", "second", "qps", "fps", "tps", "ips", "rps"}


class Metrics(NamedTuple):
    columns: list[tuple[Header, str]]  # each with a caveat
    time_is: str  # which latency `time` is, such as "p99", to be compared only with its like


def settle_metrics(table: Table, labels: list[tuple[str, str, str]], options: Options) -> Metrics:
    """The metric and a caveat for each of a table's numbers.

    A label is a name, the unit and direction stated beside it, and the base unit to which its
    cells were already converted, if they each named one.
    """
    asked = options.metrics if isinstance(options.metrics, dict) else {}
    told = {plain(n): v if isinstance(v, str) else " ".join(v) for n, v in asked.items()}
    for name in options.metrics or ():
        if plain(name) not in {plain(label) for label, _, _ in labels}:
            raise table.error(f"metrics= names {name!r}, which the table does not have.")
    for name, stated in told.items():
        unit = " ".join(word for word in stated.split() if word not in _DIRECTIONS)
        if unit not in ("", "%") and not interpret(f"memory {unit}").unit:
            raise _unknown_unit(table, name, unit)
    headers = [_header(table, name, told.get(plain(name), stated)) for name, stated, _ in labels]
    scales = {h.scale: h for h in headers if h.unit == "s" and "latency" in words(h.name)}
    settled = []
    for (text, stated, converted), header in zip(labels, headers, strict=True):
        if converted == "%":
            header = header._replace(scale=1.0)
        elif converted:
            direction = header.better or _header(table, header.name, converted).better
            header = Header(header.name, converted, 1.0, direction)
        parts, note = words(header.name), ""
        undirected = not header.better and not is_undirected(header.name)
        if undirected and not header.unit and lacks_unit(header.name):
            if "throughput" in parts:
                header, note = (
                    Header(header.name, "1/s", 1.0, "higher"),
                    "no unit: taken as per second",
                )
            elif len(scales) == 1 and "latency" in parts and any(map(_TAIL.fullmatch, parts)):
                (sibling,) = scales.values()
                header, note = sibling._replace(name=header.name), f"unit taken from {sibling.name}"
            else:
                raise table.error(
                    f"{text!r} has no unit. Name it as in '{text} (ms)', or pass "
                    f"metrics={{{text!r}: 'ms'}} (on the command line, --metric '{text}=ms')."
                )
        elif undirected and not told.get(plain(text), stated):
            note = "not compared, as its direction is unknown: pass it in metrics= or keys="
        settled.append((header, note))
    return _with_main_names(settled)


def _header(table: Table, name: str, stated: str) -> Header:
    """`stated` is a unit, a direction (`lower`, `higher` or `info`), or both."""
    header = interpret_column(name)
    if base_metric(name) in METRICS:
        header = header._replace(name=name, better=interpret(base_metric(name)).better)
    directions = [word for word in stated.split() if word in _DIRECTIONS]
    unit = " ".join(word for word in stated.split() if word not in directions)
    if unit:
        measure = interpret(f"memory {unit}")
        if not measure.unit and not directions and not header.better:
            raise _unknown_unit(table, name, unit)
        if unit == "%":
            header = header._replace(scale=0.01)
        if measure.unit:
            better = "" if is_undirected(header.name) else measure.better
            header = measure._replace(name=header.name, better=better)
    return header._replace(better=directions[0].replace("info", "")) if directions else header


def _unknown_unit(table: Table, name: str, unit: str) -> OnnxBenchError:
    return table.error(
        f"{unit!r}, given for {name!r}, is no known unit. Give one such as 'ms', 'MB' or '1/s', "
        "or a direction: 'lower' or 'higher'."
    )


def _with_main_names(settled: list[tuple[Header, str]]) -> Metrics:
    """The main latency is `time`, and a lone rate `throughput`, whatever their headers."""

    def rank(name: str) -> int:
        extra = [word for word in words(name) if word not in MAIN_TIME_WORDS]
        return max(
            (AVERAGES.get(word, 3 if _TAIL.fullmatch(word) else 9) for word in extra), default=0
        )

    names = {header.name for header, _ in settled}
    times = {h.name: rank(h.name) for h, _ in settled if h.unit == "s" and h.better}
    if len(times) == 1 and "latency" in words(*times):
        times = dict.fromkeys(times, 0)
    best = [name for name, place in times.items() if place == min(times.values()) < 9]
    rates = {h.name for h, _ in settled if h.unit == "1/s" and {*words(h.name)} <= _RATE_WORDS}
    renamed = {
        next(iter(candidates)): main
        for main, candidates in (("time", best), ("throughput", rates))
        if len(candidates) == 1 and main not in names
    }
    source = next((name for name, main in renamed.items() if main == "time"), "")
    kind = [word for word in words(source) if word not in MAIN_TIME_WORDS and word not in AVERAGES]
    columns = [(h._replace(name=renamed.get(h.name, h.name)), note) for h, note in settled]
    return Metrics(columns, " ".join(kind) or "typical")
