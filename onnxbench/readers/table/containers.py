"""Find the tables in a file: CSV, TSV, Markdown, xlsx, Parquet or JSON."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from onnxbench.readers.file import COLOUR, File, is_json_lines
from onnxbench.readers.names import interpret
from onnxbench.readers.results import Options, numbered
from onnxbench.readers.table.columns import names_a_metric
from onnxbench.readers.table.grid import (
    NUMBER,
    Grid,
    from_columns,
    from_markdown,
    from_rows,
    from_text,
    loose_cells,
    timed,
)
from onnxbench.schema import ACCURACY

MAX_WORKBOOK_BYTES = 2**30
MAX_CELLS = 10**7  # of a sheet; ten times as many in Parquet
MAX_ROWS, MAX_TITLE_ROWS = 2 * 10**6, 50


def matches(file: File, options: Options) -> bool:
    if file.binary:
        return True  # only the whole file tells
    if re.match("### (PASS|FAIL|UNSURE): ", file.head):  # our own report
        return False
    if _is_json(file):
        return names_a_metric(re.findall(r'"([^"\n]{1,80})"\s*:', file.head), options)
    if (file.head.startswith(("<", "{")) and not file.named(".md")) or "\0" in file.head:
        return False
    return _is_markdown(file) or _text_header(file, file.head, options) is not None


def grids_in(file: File, options: Options) -> list[Grid]:
    """The tables that hold results. Where there are several, each has a name to start its keys."""
    if file.binary:
        grids = list((_parquet if file.start.startswith(b"PAR1") else _workbook)(file, options))
    elif _is_json(file):
        records = pd.DataFrame([dict(_flattened(one)) for one in file.records()], dtype=object)
        grid = from_columns(records.fillna("").astype("str"), file.path)
        grids = [grid] if names_a_metric(grid.cells.columns, options) else []
    else:
        grids = _text_tables(file, options)
    for grid, name in zip(grids, numbered([grid.prefix or "table" for grid in grids]), strict=True):
        grid.prefix = f"{name}/" if len(grids) > 1 else ""
    return grids


def from_frame(frame: pd.DataFrame, name: str) -> Grid:
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    columns = []
    for label, column in frame.items():
        if column.dtype.kind == "m":
            column = column.dt.total_seconds().astype("str") + " s"
        # pandas has one value for "absent" and "not a number". For an error, assume the worse.
        blank = "nan" if interpret(str(label)).name in ACCURACY else ""
        is_float = column.dtype.kind == "f"
        text = column.astype(float).map(_text) if is_float else column.astype("str").str.strip()
        columns.append(text.astype("str").where(column.notna(), blank).rename(str(label)))
    cells = pd.concat(columns, axis=1) if columns else pd.DataFrame()
    return from_columns(cells.set_axis(range(1, len(cells) + 1)), name)


def _is_json(file: File) -> bool:
    is_array = bool(re.match(r"\s*\[\s*\{", file.head))
    return is_array or is_json_lines(file.head) or file.named(".jsonl", ".ndjson")


def _is_markdown(file: File) -> bool:
    has_rule = re.search(r"\|[ :]*--|--[ :]*\||\n\|(?:[ :]*-[ :]*\|)+\s*\n", file.head)
    return bool(has_rule) and not file.named(".csv", ".tsv")


def _text_tables(file: File, options: Options) -> list[Grid]:
    text = COLOUR.sub("", file.text)
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    if text.count("\n") > MAX_ROWS:
        raise file.error(f"is past the limit of {MAX_ROWS:,} lines. Split it, or use Parquet.")
    if _is_markdown(file):  # one that only describes things has no numbers
        tables = from_markdown(file, file.lines(), lambda header: names_a_metric(header, options))
        return [grid for grid in tables if any(map(NUMBER.fullmatch, grid.cells.to_numpy().flat))]
    return [from_text(file, text, _text_header(file, text, options) or 0)]


def _text_header(file: File, text: str, options: Options) -> int | None:
    rows = list(map(loose_cells, re.split(r"\r\n?|\n", text[:65536], maxsplit=200)[:200]))
    top = _header([row if max(map(len, row)) < 80 else ["title"] for row in rows], options)
    if top is None or file.named(".csv", ".tsv"):
        return top
    # Words such as `latency` turn up in prose and logs too, but not above a row of numbers.
    below = next((row for row in rows[top + 1 :] if any(row)), [])
    return top if len(below) >= len(rows[top]) and any(map(NUMBER.fullmatch, below)) else None


def _header(rows: Sequence[list[str]], options: Options) -> int | None:
    """Of the rows that name a metric before the numbers start, the one with the most cells."""
    best, width = None, 0
    filled = ((at, [cell for cell in row if cell]) for at, row in enumerate(rows) if any(row))
    for seen, (at, cells) in enumerate(filled):
        has_numbers = any(map(NUMBER.fullmatch, cells))
        if seen > MAX_TITLE_ROWS or (has_numbers and 2 < width <= len(cells)):
            break
        below = timed(rows[at + 1]) if at + 1 < len(rows) else []
        if not has_numbers and len(cells) > width and names_a_metric(cells + below, options):
            best, width = at, len(cells)
    return best


def _workbook(file: File, options: Options) -> Iterator[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook

    archive = zipfile.ZipFile(io.BytesIO(file.raw()))
    if not any(name.startswith("xl/") for name in archive.namelist()):
        return
    _check_size(file, archive)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.raw()))
        if book.workbook_properties.creator == "onnxbench" and book.sheet_names[0] == "Summary":
            return  # our own report
        sheets = [book.get_sheet_by_name(n, load_merged_cells=True) for n in book.sheet_names]
    except CalamineError as error:
        raise file.damaged(error) from None
    for sheet in sheets:
        typed = sheet.to_python(False, preserve_errors=True)
        rows = [[_text(getattr(cell, "value", cell)) for cell in row] for row in typed]
        for (first, column), (last, _) in sheet.merged_cell_ranges or ():
            for row in rows[first + 1 : last + 1]:  # a model's name, merged down over its cases
                row[column : column + 1] = rows[first][column : column + 1]
        if (top := _header(rows, options)) is None:
            continue
        if re.search("(?i)%|pct|percent", str(rows[top : top + 2])):
            _show_percents(file, sheet.name, rows)
        numbered_rows = pd.DataFrame(rows, range(1, len(rows) + 1), dtype="str")
        yield from_rows(numbered_rows.iloc[top:], file.path, prefix=sheet.name)


def _check_size(file: File, archive: zipfile.ZipFile) -> None:
    """calamine gives memory to every cell up to the farthest one, so one stray cell can fill it."""
    from openpyxl.utils import column_index_from_string

    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise file.error("expands past the limit of 1 GiB. Save it as CSV.")
    for name in (name for name in archive.namelist() if "sheets/" in name):
        found = re.findall(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>', archive.read(name))
        letters = max({cell[0] for cell in found}, key=lambda x: (len(x), x), default=b"A").decode()
        height = int(found[-1][1]) if found else 0
        if column_index_from_string(letters) * height > MAX_CELLS:
            raise file.error(
                f"a sheet reaches to {letters}{height}, past the limit of {MAX_CELLS:,} cells. "
                "Delete any stray cell there, or save the table as CSV."
            )


def _show_percents(file: File, sheet: str, rows: list[list[str]]) -> None:
    """A cell that shows 92.5% holds 0.925, which a header with `%` must not divide again."""
    from openpyxl import load_workbook

    for row in load_workbook(io.BytesIO(file.raw()), read_only=True, data_only=True)[sheet].rows:
        for cell in row:
            shown = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
            if "%" in shown and isinstance(cell.value, int | float):
                rows[cell.row - 1][cell.column - 1] = f"{cell.value * 100:.15g}%"


def _parquet(file: File, options: Options) -> Iterator[Grid]:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.raw()))
        if names_a_metric(parquet.schema_arrow.names, options):
            if parquet.metadata.num_rows * parquet.metadata.num_columns > 10 * MAX_CELLS:
                raise file.error(f"is past the limit of {10 * MAX_CELLS:,} cells. Split it.")
            yield from_frame(parquet.read().to_pandas(), file.path)
    except pa.ArrowException as error:
        raise file.damaged(error) from None


def _flattened(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A nested field goes by its own name where that is free, else by its path."""
    taken = set(record)
    for name, value in record.items():
        if not isinstance(value, dict):
            yield name, _text(value)
            continue
        for inner, leaf in _flattened(value):
            yield f"{name}_{inner}" if inner in taken or names_a_metric([name]) else inner, leaf
            taken.add(inner)


def _text(cell: Any) -> str:
    """A typed cell as text that reads back as the same number; 8.0 is the label `8`."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else repr(float(cell))
    return "" if cell is None else str(cell).strip()
