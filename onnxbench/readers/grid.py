"""Cells and numbers, as spreadsheets and locales write them."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from onnxbench.errors import OnnxBenchError
from onnxbench.schema import Array

DELIMITERS = ",;\t|"
NUMBER = re.compile(
    r"[-+\u2212]?[.,]?\d[\d.,' \u00a0\u202f]*(?:[eE][-+]?\d+)?"
    r"(?: ?\u00b1 ?[\d.,]+)?(?: ?(?:[nu\u00b5m]?s|%))?"
)
NumberedRow = tuple[int, list[str]]

_GROUPING = re.compile("[ '\u2019_\u00a0\u202f](?=\\d{3})")
# Spellings that can only be read one way. `1,234` and `1.234` are not among them.
_COMMA_DECIMAL = re.compile(r"^[-+]?0?,\d|,(?:\d{1,2}|\d{4,})(?![\d,.])|\d{4},|\.\d{3},|,\d+[eE]")
_POINT_DECIMAL = re.compile(
    r"^[-+]?0?\.\d|\.(?:\d{1,2}|\d{4,})(?![\d,.])|\d{4}\.|,\d{3}[.,]|\.\d+[eE]"
)


class Source(Protocol):
    def error(self, cause: str, line: int | None = None) -> OnnxBenchError: ...


def sniff_delimiter(header: str) -> str:
    """The header line's delimiter, which titles above and decimal commas below cannot confuse."""
    bare = re.sub(r'"[^"]*"|\([^)]*\)', "x", header)
    if not set(DELIMITERS) & set(bare):
        return ";"  # one column: keep any decimal commas in it
    # Among several candidates, a comma is the likeliest to be part of a name.
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", "|", ","]
    return sniffer.sniff(bare, DELIMITERS).delimiter


def split_rows(source: Source, lines: list[str], top: int, delimiter: str) -> list[NumberedRow]:
    """The header at `top` and the rows below it, all of one width, with their line numbers."""
    reader = csv.reader(
        (line + "\n" for line in lines[top:]),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    rows: list[NumberedRow] = []
    width = 0
    for raw in _strictly(source, reader, top):
        cells = list(map(str.strip, raw))
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if not rows:
            width = max(at for at, cell in enumerate(cells) if cell) + 1
        line = top + reader.line_num
        if len(cells) < width or any(cells[width:]):
            raise source.error(
                f"cut off or malformed: this row has {len(cells)} cells, and the header {width}.",
                line,
            )
        rows.append((line, cells[:width]))
    return rows


def _strictly(source: Source, reader: Any, top: int) -> Iterator[list[str]]:
    """A quote that is never closed would swallow all the rows after it."""
    start = 0
    try:
        for row in reader:
            yield row
            start = reader.line_num
    except csv.Error as error:
        raise source.error(
            f"a quote is misplaced or not closed ({error}).", top + start + 1
        ) from None


class NumberReader:
    """Settles from all of a table's numbers whether a comma is a decimal mark or groups digits."""

    def __init__(self, source: Source, cells: Iterable[str], delimiter: str) -> None:
        cells = list(cells)
        with_comma = [cell for cell in cells if "," in cell]
        comma = next(filter(_COMMA_DECIMAL.search, with_comma), None)
        point = next(filter(_POINT_DECIMAL.search, cells), None) if with_comma else None
        if comma and point:
            raise source.error(f"{comma!r} has a decimal comma, but {point!r} a point. Use one.")
        if with_comma and not comma and not point and delimiter != ";":
            raise source.error(
                f"the comma in {with_comma[0]!r} may be a decimal mark or group thousands. "
                "Save the numbers with a decimal point and no grouping."
            )
        if delimiter == ";" and not with_comma and not any(map(_POINT_DECIMAL.search, cells)):
            dotted = next((cell for cell in cells if "." in cell), None)
            if dotted and any(len(cell) == 3 and cell.isdigit() for cell in cells):
                raise source.error(
                    f"the point in {dotted!r} may be a decimal mark or group thousands. "
                    "Save the numbers without grouping, or with commas between the cells."
                )
        self.decimal_comma = bool(with_comma) and not point

    def __call__(self, cell: str) -> float:
        text = _GROUPING.sub("", cell).replace("\u2212", "-")
        if self.decimal_comma:
            text = text.replace(".", "").replace(",", ".")
        try:
            return float(text.replace(",", ""))
        except ValueError:
            raise ValueError(f"{cell!r} is not a number") from None

    def plain(self, cells: list[str]) -> Array | None:
        """All cells at once, if they need no more than `float`."""
        try:
            return None if self.decimal_comma else np.array(cells, dtype=float)
        except ValueError:
            return None
