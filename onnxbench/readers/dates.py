"""Dates as spreadsheets and people spell them."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from onnxbench.readers.results import parse_time

Dates = dict[str, datetime | None]

_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d\d")
_SPREADSHEET_EPOCH, _UNIX_EPOCH = datetime(1899, 12, 30), datetime(1970, 1, 1)


def read_dates(cells: Iterable[str]) -> Dates:
    """Each distinct cell's time. Raises ValueError if one cannot be read, or can be in two ways."""
    times = {cell: parse_time(cell) for cell in cells}
    others = [cell for cell, when in times.items() if cell and when is None]
    numeric = [found for cell in others if (found := _NUMERIC.match(cell))]
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in numeric)
    if not day_first and all(int(found[3]) <= 12 for found in numeric):
        for found in (found for found in numeric if int(found[1]) != int(found[3])):
            raise ValueError(f"the date {found.string!r} may have its day or its month first")
    return {**times, **{cell: parse_time(_spelled(cell, day_first)) for cell in others}}


def _spelled(cell: str, day_first: bool) -> datetime:
    from dateutil import parser

    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", cell):
        return _SPREADSHEET_EPOCH + timedelta(days=float(cell.replace(",", ".")))
    if re.fullmatch(r"\d{10}(?:\.\d+)?|\d{13}", cell):
        return _UNIX_EPOCH + timedelta(seconds=float(cell) / (1000 if cell[10:].isdigit() else 1))
    try:
        when = parser.parse(
            cell, default=datetime.min, dayfirst=day_first and not cell[:4].isdigit()
        )
    except (ValueError, OverflowError):
        when = datetime.min
    if when.year == 1:
        raise ValueError(f"{cell!r} is not a whole date")
    return when
