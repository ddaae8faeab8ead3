"""Any table: find its header and cells in CSV, TSV, xlsx, Parquet, JSON or a DataFrame."""

import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from onnxbench.readers.file import COLOUR, File, is_json_lines, opens_with
from onnxbench.readers.grid import DELIMITERS, NUMBER, NumberedRow, sniff_delimiter, split_rows
from onnxbench.readers.headers import interpret, interpret_column
from onnxbench.readers.results import Options, Results
from onnxbench.readers.table_columns import Table, names_a_metric
from onnxbench.readers.table_results import to_results
from onnxbench.schema import ACCURACY

if TYPE_CHECKING:
    import pandas as pd

MAX_TITLE_ROWS = 50
MAX_WORKBOOK_BYTES = 2**30
MAX_PARQUET_CELLS = 10**8
_CELL_BREAK = re.compile(f"[{DELIMITERS}]")
_JSON_FIELD = re.compile(r'"([^"\n]{1,80})"\s*:')
_JSON_RECORDS = re.compile(rb"\s*\[\s*\{")


def matches(file: File, options: Options) -> bool:
    if file.binary:
        return True  # only the whole file tells
    if opens_with(file.head, b"<") or b"\0" in file.head:
        return False
    text = file.head.decode()
    if _is_json(file):
        return names_a_metric(_JSON_FIELD.findall(text), options)
    return (
        not opens_with(file.head, b"{")
        and _text_header(file, text.splitlines(), options) is not None
    )


def read(file: File, options: Options) -> list[Results]:
    tables = [table for table in _tables(file, options) if names_a_metric(table.header, options)]
    found = []
    for table in tables:
        for results in to_results(table, options):
            if len(tables) > 1:  # the sheets of a workbook
                results.cases = [f"{table.sheet}/{case}".rstrip("/") for case in results.cases]
            found.append(results)
    return found


def from_frame(frame: "pd.DataFrame", name: str) -> Table:
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    columns = []
    for label, column in frame.items():
        if column.dtype.kind == "m":
            column = column.dt.total_seconds().map("{} s".format, na_action="ignore")
        # pandas has one value for "absent" and "not a number". For an error, assume the worse.
        blank = "nan" if interpret_column(str(label)).name in ACCURACY else ""
        cells = column.astype(object).where(column.notna(), blank)
        columns.append([_text(cell) for cell in cells])
    return Table(name, [str(name) for name in frame.columns], columns, range(1, len(frame) + 1))


def _is_json(file: File) -> bool:
    lone_line = file.named(".jsonl", ".ndjson")
    return bool(_JSON_RECORDS.match(file.head)) or is_json_lines(file.head) or lone_line


def _tables(file: File, options: Options) -> Iterator[Table]:
    if file.head.startswith(b"PAR1"):
        yield from _parquet(file, options)
    elif file.binary:
        yield from _workbook(file, options)
    elif _is_json(file):
        records = [dict(_flattened(record)) for record in file.records()]
        header = list(dict.fromkeys(name for record in records for name in record))
        columns = [[_text(record.get(name)) for record in records] for name in header]
        yield Table(file.path, header, columns, range(1, len(records) + 1))
    else:
        lines = COLOUR.sub("", file.utf8().decode()).splitlines()
        top = _text_header(file, lines, options) or 0
        delimiter = sniff_delimiter(lines[top])
        yield _table(file.path, split_rows(file, lines, top, delimiter), delimiter)


def _table(path: str, rows: list[NumberedRow], delimiter: str = "", sheet: str = "") -> Table:
    (_, header), *body = rows
    body = [(line, cells) for line, cells in body if cells != header]  # appended runs repeat it
    first = body[0][1] if body else []
    if any(
        _is_unit(cell) and names_a_metric([name]) for name, cell in zip(header, first, strict=False)
    ) and not any(re.search(r"\d", cell) for cell in first if cell != "1/s"):
        units = [unit if _is_unit(unit) or unit == "%" else "" for unit in body.pop(0)[1]]
        header = [f"{name} {unit}".strip() for name, unit in zip(header, units, strict=True)]
    if len(body) > 1 and _is_total([cells for _, cells in body]):
        body.pop()
    columns = [list(column) for column in zip(*(cells for _, cells in body), strict=True)]
    lines = [line for line, _ in body]
    return Table(path, header, columns or [[] for _ in header], lines, delimiter, sheet)


def _is_unit(cell: str) -> bool:
    return bool(
        re.fullmatch(r"[(\[]?(?:\w+/)?[^\W\d]+[)\]]?", cell) and interpret(f"size {cell}").unit
    )


def _is_total(rows: list[list[str]]) -> bool:
    """Whether the last row only adds up the others. A case may be called `total` too."""
    if not re.fullmatch(r"(?:grand )?totals?:?", next(filter(None, rows[-1])), re.I):
        return False
    try:
        columns = [
            [float(cell.replace(",", ".") or 0) for cell in column]
            for column in zip(*rows, strict=True)
            if NUMBER.fullmatch(column[-1])
        ]
    except ValueError:
        return False
    return all(math.isclose(sum(parts), total, rel_tol=1e-3) for *parts, total in columns)


def _text_header(file: File, lines: list[str], options: Options) -> int | None:
    rows = [[cell.strip(' "') for cell in _CELL_BREAK.split(line)] for line in lines[:500]]
    top = _header([row if max(map(len, row)) < 80 else ["title"] for row in rows], options)
    if top is None or file.named(".csv", ".tsv"):
        return top
    # Words such as `latency` turn up in prose and logs too, but not above a row of numbers.
    below = next((row for row in rows[top + 1 :] if any(row)), [])
    is_table = len(below) >= len(rows[top]) and any(map(NUMBER.fullmatch, below))
    return top if is_table else None


def _header(rows: Sequence[list[str]], options: Options) -> int | None:
    """Of the rows that name a metric before the numbers start, the one with the most cells."""
    best, width = None, 0
    filled = ((at, [cell for cell in row if cell]) for at, row in enumerate(rows) if any(row))
    for seen, (at, cells) in enumerate(filled):
        has_numbers = any(map(NUMBER.fullmatch, cells))
        if seen > MAX_TITLE_ROWS or (has_numbers and 2 < width <= len(cells)):
            break
        if not has_numbers and len(cells) > width and names_a_metric(cells, options):
            best, width = at, len(cells)
    return best


def _workbook(file: File, options: Options) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    stream = io.BytesIO(file.raw())
    members = zipfile.ZipFile(stream).infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        return
    if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
        raise file.error(
            f"expands past the limit of {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV."
        )
    try:
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        sheets = [book.get_sheet_by_name(n, load_merged_cells=True) for n in book.sheet_names]
    except CalamineError as error:
        raise file.damaged(error) from None
    for sheet in sheets:
        rows = [[_text(cell) for cell in row] for row in sheet.to_python(False)]
        for (first, column), (last, _) in sheet.merged_cell_ranges or ():
            for row in rows[first + 1 : last + 1]:  # a model's name, merged down over its cases
                row[column : column + 1] = rows[first][column : column + 1]
        top = _header(rows, options)
        if top is not None:
            numbered = [(at, row) for at, row in enumerate(rows[top:], top + 1) if any(row)]
            yield _table(file.path, numbered, sheet=sheet.name)


def _parquet(file: File, options: Options) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.raw()))
        if names_a_metric(parquet.schema_arrow.names, options):
            if parquet.metadata.num_rows * parquet.metadata.num_columns > MAX_PARQUET_CELLS:
                raise file.error(
                    f"has more than the limit of {MAX_PARQUET_CELLS:,} cells. Split it."
                )
            yield from_frame(parquet.read().to_pandas(), file.path)
    except pa.ArrowException as error:
        raise file.damaged(error) from None


def _flattened(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A nested field goes by its own name where that is free, else by its path."""
    taken = set(record)
    for name, value in record.items():
        if isinstance(value, dict):
            for inner, leaf in _flattened(value):
                yield (
                    (f"{name}_{inner}" if inner in taken or names_a_metric([name]) else inner),
                    leaf,
                )
                taken.add(inner)
        else:
            yield name, value


def _text(cell: Any) -> str:
    """A typed cell as text that reads back as the same number; 8.0 is the label `8`."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else repr(float(cell))
    return "" if cell is None else str(cell).strip()
