"""Google Benchmark: JSON, CSV and the console's table."""

import re
from collections import Counter, defaultdict
from operator import itemgetter
from typing import Any

import numpy as np

from onnxbench.readers.file import File, objects_with
from onnxbench.readers.names import interpret_extra
from onnxbench.readers.results import Options, Results, named, parse_time
from onnxbench.readers.settings import as_env, crashes, told_apart
from onnxbench.readers.table.cells import to_numbers
from onnxbench.readers.table.grid import from_text
from onnxbench.schema import Array
from onnxbench.units import value_in

Row = dict[str, Any]

_TIMES = {"real_time": "time", "cpu_time": "cpu_time"}
_TEXT_FIELDS = {"name", "run_name", "run_type", "time_unit", "label", "big_o"}
_TEXT_FIELDS |= {"aggregate_name", "aggregate_unit", "error_occurred", "error_message"}
_TEXT_FIELDS |= {"skipped", "skip_message"}
_NOT_COUNTERS = _TEXT_FIELDS | {"family_index", "per_family_instance_index", "repetitions"}
_NOT_COUNTERS |= {"repetition_index", "threads", "iterations", "complexity_n", "rms"}
_NOT_COUNTERS |= {"cpu_coefficient", "real_coefficient", *_TIMES}
_STATISTICS = ("mean", "median", "stddev", "cv")
_IDENTITY = itemgetter("family_index", "per_family_instance_index", "run_name")
_CSV_HEADER = re.compile(r"^(?=.*iterations)(?=.*real_time)(?=.*cpu_time\W).*name", re.I | re.M)
_HEADER = re.compile(r"Benchmark\s+Time(?:\((\w+)\))?\s+CPU\S*\s+Iterations(.*)")
_NUMBER = r"-?(?:\d[\d.]*(?:e[-+]\d+)?|nan|inf)"
_FIGURES = re.compile(rf"\s({_NUMBER}) ([num]?s|%)\s+({_NUMBER}) \2\s+(\d+)(?=\s|$)")
_PROBLEM = re.compile(r"\s(ERROR OCCURRED|SKIPPED): '(.*)")
_COUNTER = rf"({_NUMBER})([kKMGTPEmunpfa]?)(i?)(?:/?s|%)?(?=\s|$)"


def matches(file: File) -> bool:
    if _is_json(file) or _is_csv(file):
        return True
    if file.head.startswith(("{", "<?")):
        return False
    # The table may come after a long build log, or be pasted without its header.
    has_header = file.mentions("Iterations") and _HEADER.search(file.text)
    return bool(has_header or re.search(rf"(?m)^BM_\S+ +{_FIGURES.pattern}", file.head))


def _is_csv(file: File) -> bool:
    is_text = not file.head.startswith(("{", "[{")) and not file.named(".md")
    return is_text and "cpu_time" in file.head.lower() and bool(_CSV_HEADER.search(file.head))


def _is_json(file: File) -> bool:
    head = file.head
    marked = '"benchmarks"' in head and ('"real_time"' in head or '"num_cpus"' in head)
    return marked and not file.named(".md")


def read(file: File, options: Options) -> list[Results]:
    if _is_json(file):
        # There are several if programs wrote to one file in turn.
        documents = list(objects_with(["benchmarks"], file.documents()))
        outputs = [document["benchmarks"] for document in documents]
        context = documents[0].get("context") or {}
    else:
        lines = file.lines()
        outputs = [_csv_rows(file, lines) if _is_csv(file) else _console_rows(file, lines)]
        context = _preamble(lines)
    rows = [row for output in outputs for row in output]
    if rows and (len(outputs) > 1 or "per_family_instance_index" not in rows[0]):
        _infer_structure(rows, repeats_have_aggregates=not _is_json(file))
    return [_to_results(rows, context)]


def _preamble(lines: list[str]) -> Row:
    top = [line.strip('",;\t') for line in lines[:50]]
    said = dict(re.findall(r"^(Running|Run on) (.*)", "\n".join(top), re.M))
    context = {"executable": said.get("Running"), "cpus": said.get("Run on")}
    if any("Library was built as DEBUG" in line for line in top):
        context["library_build_type"] = "debug"
    return {**context, "date": next(filter(parse_time, top), None)}


def _csv_rows(file: File, lines: list[str]) -> list[Row]:
    top = next(at for at, line in enumerate(lines) if _CSV_HEADER.search(line))
    grid = from_text(file, "\n".join(lines), top)
    grid.cells = grid.cells.rename(columns=lambda n: n.lower() if n.lower() in _NOT_COUNTERS else n)
    numeric = [n for n, cells in grid.cells.items() if cells.str.contains(r"\d|nan|inf").any()]
    numbers = to_numbers(grid, [str(n) for n in numeric if n not in _TEXT_FIELDS]).to_dict("index")
    rows = []
    for line, cells in grid.cells.to_dict("index").items():
        row: Row = {
            str(name): numbers[line].get(name, cell) for name, cell in cells.items() if cell
        }
        errored = row.pop("error_occurred", "").lower()
        if errored:  # "false" marks a skip
            row["error_occurred" if errored == "true" else "skipped"] = True
        rows.append(row)
    return rows


def _console_rows(file: File, lines: list[str]) -> list[Row]:
    rows: list[Row] = []
    columns: list[str] = []  # of counters, with --benchmark_counters_tabular
    for number, line in enumerate(lines, 1):
        line = line.lstrip("/#*> \t")  # pasted into a comment, or quoted
        if header := _HEADER.match(line):
            if header[1]:
                raise file.error("this table has no units in its rows. Use --benchmark_out=FILE.")
            columns = header[2].replace("UserCounters...", "").split()
        elif found := _FIGURES.search(line):
            row = {"real_time": float(found[1]), "cpu_time": float(found[3]), "time_unit": found[2]}
            row |= {"name": line[: found.start()].strip(), "iterations": int(found[4])}
            if found[2] != "%":  # that is the deviation over the mean
                rows.append(_counters(line[found.end() :], columns) | row)
        elif found := _PROBLEM.search(line):
            kind = "skipped" if found[1] == "SKIPPED" else "error_occurred"
            name, message = line[: found.start()].strip(), found[2].removesuffix("'")
            rows.append({"name": name, kind: True, "error_message": message})
        elif rows and re.match(r"\S+\s{2,}\d[\d.,]* [num]?s\b", line):
            raise file.error("this row lacks a time or its iterations. Paste it whole.", number)
    for crash in crashes(lines):
        rows.append({"name": crash.name, "error_occurred": True, "error_message": crash.failure})
    return rows


def _counters(text: str, columns: list[str]) -> Row:
    """`bytes_per_second=1.5Gi/s`, or a value under each column's name. The rest is the label."""
    text = " ".join([*map("{}={}".format, columns, text.split()), *text.split()[len(columns) :]])
    row: Row = {}
    while found := re.match(rf"\s*([^=]+)={_COUNTER}", text):
        name, value, prefix, binary = found.groups()
        power = "afpnum kMGTPE".index(prefix.replace("K", "k") or " ") - 6
        base = 1024.0 if binary or name == "bytes_per_second" else 1000.0  # old versions omit `i`
        row[name], text = float(value) * base**power, text[found.end() :]
    return row | ({"label": text.strip()} if text.strip() else {})


def _infer_structure(rows: list[Row], repeats_have_aggregates: bool) -> None:
    """Only recent JSON marks the aggregates, and which rows repeat one benchmark."""
    names = {row["name"] for row in rows}
    summarised = {name.removesuffix("_stddev") for name in names if name.endswith("_stddev")}
    stems = names | summarised
    family: Counter[Any] = Counter()
    closed = set()
    mean: Row = {}
    for row in rows:
        name = row["name"]
        stem, _, last = name.rpartition("_")
        # The name must bear the mark out: `BM_One` is no statistic "One" of a benchmark `BM`.
        is_statistic = "aggregate_name" in row or last in _STATISTICS or stem in stems
        is_marked = (row.get("run_type") == "aggregate" and is_statistic) or last in ("BigO", "RMS")
        if is_marked or (last == "mean" and stem in summarised and "run_type" not in row):
            mean = row
            row |= {"run_name": stem, "aggregate_name": last} | row
        elif (  # the other statistics, a user's too, follow the mean and share its count
            "run_type" not in row
            and name.startswith(f"{mean.get('run_name')}_")
            and row.get("iterations") == mean.get("iterations")
        ):
            stem = mean["run_name"]
            row |= {"run_name": stem, "aggregate_name": name[len(stem) + 1 :]}
        else:
            mean = {}
        name, kind = row.setdefault("run_name", name), row.get("aggregate_name")
        if name in closed and kind in (None, "mean"):
            family[name] += 1
            closed.discard(name)
        # A second benchmark of one name sorts after the first.
        row.update(per_family_instance_index=row.get("family_index", 0), family_index=family[name])
        is_alone = repeats_have_aggregates and name not in summarised and "real_time" in row
        if kind == "stddev" or is_alone:
            closed.add(name)


def _to_results(rows: list[Row], context: Row) -> Results:
    fields = set().union(*rows)
    if "aggregate_name" in fields:
        rows = [row for row in rows if row.get("aggregate_name") not in ("BigO", "RMS")]
    identities = list(map(_IDENTITY, rows))
    # Sorted by family, so that random interleaving does not swap duplicates' numbers.
    distinct = sorted(dict.fromkeys(identities), key=itemgetter(0, 1))
    names = [name for _, _, name in distinct]
    env = {name: value for name, value in context.items() if name != "date"}
    if "label" in fields:
        last_row = dict(zip(identities, rows, strict=True))
        labels = [{"label": last_row[one].get("label", "")} for one in distinct]
        names = told_apart(names, labels)
        env |= as_env(names, labels)
    results = named(names, (name.partition("/")[0] for name in names))
    results.describe(env, context.get("date"))
    position = {identity: case for case, identity in enumerate(distinct)}
    cases = np.fromiter(map(position.get, identities), int)
    counters = sorted(fields - _NOT_COUNTERS)
    if fields & {"aggregate_name", "error_occurred", "skipped"}:
        kept = _set_aside_problems_and_aggregates(results, rows, cases, counters)
        rows, cases = [rows[at] for at in kept], cases[kept]
    _add_fields(results, rows, cases, counters)
    return results


def _set_aside_problems_and_aggregates(
    results: Results, rows: list[Row], cases: Array, counters: list[str]
) -> list[int]:
    """The positions of the plain repetitions. Aggregates serve only where there are none."""
    kept = []
    aggregates: dict[int, dict[str, Row]] = defaultdict(dict)
    for at, (row, case) in enumerate(zip(rows, cases.tolist(), strict=True)):
        if row.get("error_occurred"):
            results.problems[case] = ("failed", str(row.get("error_message", "")))
        elif row.get("skipped"):
            reason = row.get("skip_message") or row.get("error_message", "")
            results.problems.setdefault(case, ("skipped", str(reason)))
        elif "aggregate_name" in row:
            aggregates[case][row["aggregate_name"]] = row
        else:
            kept.append(at)
    means = {}
    for case in sorted(aggregates.keys() - set(cases[kept].tolist())):
        if mean := aggregates[case].get("mean") or aggregates[case].get("median"):
            means[case] = {**mean, "stddev": aggregates[case].get("stddev", {})}
            continue
        for name, row in aggregates[case].items():  # a custom statistic: its meaning is unknown
            results.add(f"real_time_{name}", row.get("real_time"), case, independent=False)
    _add_fields(results, list(means.values()), np.array(list(means)), counters)
    return kept


def _add_fields(results: Results, rows: list[Row], cases: Array, counters: list[str]) -> None:
    """Add repetitions, or means, which bring the row of their `stddev`."""
    units = [row.get("time_unit", "ns") for row in rows]
    scales = {unit: value_in("s", f"1 {unit}") for unit in set(units)}
    seconds = np.fromiter(map(scales.get, units), float)
    for field in [*_TIMES, *counters]:
        if field in _TIMES:
            metric, scale, means, having, at = _TIMES[field], seconds, None, rows, cases
        else:
            metric, unit, factor, better = interpret_extra(field)
            scale, means = np.array(factor), (unit, better)
            present = [n for n, row in enumerate(rows) if _is_number(row.get(field))]
            having, at = [rows[n] for n in present], cases[present]
        summary: dict[str, Any] = {}
        if having and isinstance(having[0].get("stddev"), dict):
            summary["count"] = np.array([row.get("iterations", 1) for row in having], int)
            spreads = [row["stddev"].get(field) for row in having]
            summary["spread"] = np.array(spreads, float) * scale
        if having:
            values = np.fromiter(map(itemgetter(field), having), float) * scale
            results.add(metric, values, at, means=means, independent=False, **summary)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or bool(value and re.fullmatch(_NUMBER, str(value)))
