"""What differs between two sides beside the compared numbers: settings, and information."""

import re

import numpy as np
import pandas as pd

from onnxbench.analysis.statistics import LARGE
from onnxbench.analysis.summarize import environment
from onnxbench.schema import group_numbers, used
from onnxbench.views.wording import some

_CHANGES_EVERY_RUN = ["variant", "timestamp", "date"]


def environment_differences(frame: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """A row per field in which the compared runs or variants differ, and a column a side."""
    by, against, frame = _compared(frame, rows)
    table = environment(frame)
    fields = table.drop(columns=["run", *_CHANGES_EVERY_RUN], errors="ignore")
    sides = {
        label: fields[table[by] == label].apply(_listed)
        for label in [against, *used(rows, by)[-3:]]
    }
    both = pd.DataFrame(sides if len(fields.columns) else {}, columns=list(sides))
    return both[both.nunique(axis=1) > 1].rename_axis("setting").reset_index()


def changed_information(frame: pd.DataFrame, rows: pd.DataFrame) -> list[str]:
    """The metrics without a direction that changed much in some case. They may count failures."""
    by, _, frame = _compared(frame[(frame["better"] == "") & (frame["unit"] == "")], rows)
    within = "variant" if by == "run" else "run"
    frame = frame.assign(series=group_numbers(frame, [within, "key", "metric"]))
    sizes = frame.groupby(["series", by], observed=True)["value"].median().abs().groupby("series")
    changed = sizes.max() > sizes.min() * np.exp(LARGE)
    return used(frame[frame["series"].isin(changed.index[changed])], "metric")


def _compared(frame: pd.DataFrame, rows: pd.DataFrame) -> tuple[str, str, pd.DataFrame]:
    """The column of the sides, the newest baseline, and the results that these rows compare."""
    by, against = str(rows["by"].iloc[0]), used(rows, "last_baseline")[0]
    other = "variant" if by == "run" else "run"
    is_side = frame[by].isin([against, *used(rows, by)])
    is_case = frame[other].isin(used(rows, other)) & frame["key"].isin(rows["key"].unique())
    return by, against, frame[is_side & is_case]


def _listed(values: pd.Series) -> str:
    """A few of a setting's values. A hash is cut to its start, as git does."""
    texts = {re.sub(r"^([0-9a-f]{12})[0-9a-f]{28,}$", r"\1", str(one)) for one in values.dropna()}
    return ", ".join(some(sorted(texts), 3))
