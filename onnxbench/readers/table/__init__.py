"""Any table. The path through it:

containers.py  a CSV, Markdown, xlsx, Parquet or JSON file, or a DataFrame -> grids (grid.py)
columns.py     a grid of text -> the role of each column
metrics.py     its measurements -> numbers (cells.py), each with a name, a unit and a direction
rows.py        its other columns -> each row's key and status; then all of it as results
"""

import pandas as pd

from onnxbench.readers.file import File
from onnxbench.readers.results import Options, Results
from onnxbench.readers.table.columns import roles_of
from onnxbench.readers.table.containers import from_frame, grids_in, matches
from onnxbench.readers.table.metrics import measures_of
from onnxbench.readers.table.rows import to_results

__all__ = ["explain", "matches", "read", "read_frame"]

_ROLES = {role: f"{role}: in env, not in the key" for role in ("setting", "outcome")}


def read(file: File, options: Options) -> list[Results]:
    return [results for grid in grids_in(file, options) for results in to_results(grid, options)]


def read_frame(frame: pd.DataFrame, name: str, options: Options) -> list[Results]:
    return to_results(from_frame(frame, name), options)


def explain(path: str, options: Options) -> pd.DataFrame:
    """What each `column` of a file's tables `became`, in words."""
    rows = []
    for grid in grids_in(File(path), options):
        roles = roles_of(grid, options)
        became = {column: _ROLES.get(role, role) for column, role in roles.items()}
        for one in measures_of(grid, roles, options)[0]:
            name, unit, scale, better = one.header
            read_as = f", 1 is {scale:g} {unit}".rstrip() if scale != 1 else ""
            way = f"{better} is better" if better else "information only"
            became[one.label] = f"metric {name}{read_as}, {way}"
        rows += [(grid.prefix + column, text) for column, text in became.items()]
    return pd.DataFrame(rows, columns=["column", "became"])
