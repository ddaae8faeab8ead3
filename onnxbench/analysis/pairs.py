"""Stage 2: the outer merge of each candidate's estimates with the baseline's."""

import numpy as np
import pandas as pd

from onnxbench.analysis.estimates import ESTIMATE
from onnxbench.analysis.likeness import clock_ticks
from onnxbench.schema import ACCURACY, CASE, SERIES, Array, group_numbers, is_metric

_DESCRIBING = ["group", "unit", "better", "note", "row"]


def pair(old: pd.DataFrame, new: pd.DataFrame, by: str, candidates: list[str]) -> pd.DataFrame:
    """A row per candidate, case and metric that either side has. `by` is `run` or `variant`.

    group, unit, better, note, row
        Those of the candidate's estimate, or of the baseline's if only that is present.
    old_*, new_*
        Each side's `ESTIMATE`, `failed`, `status`, `note`, `env` and clock `tick`; whether it is
        `listed` at all; and whether it is `present`, as a number or as a failure.
    case
        A number for the run, variant and key.
    blank
        Whether the candidate ran the case, but left this number out.
    ambiguous
        Whether the case shares its name with others, and the sides have unequal numbers of them.
    """
    labels = pd.DataFrame({by: pd.Series(candidates, dtype=new[by].dtype)})
    once_per_candidate = _numbered(old, "old").drop(columns=by).merge(labels, how="cross")
    merged = once_per_candidate.merge(_numbered(new, "new"), on=SERIES, how="outer")
    within = "variant" if by == "run" else "run"
    merged = merged.sort_values([by, within, "key", "metric"], ignore_index=True)
    old_at, new_at = (merged[side].fillna(-1).to_numpy(int) for side in ("old", "new"))
    pairs = merged[SERIES].assign(**_side(old, old_at, "old"), **_side(new, new_at, "new"))

    both = pd.concat([old[_DESCRIBING], new[_DESCRIBING]], ignore_index=True)
    at = np.where(pairs["new_present"] | ~pairs["old_listed"], len(old) + new_at, old_at)
    pairs[_DESCRIBING] = both.take(at).reset_index(drop=True)
    pairs["case"] = group_numbers(pairs, CASE)
    pairs["blank"] = pairs["new_listed"] & ~pairs["new_present"]
    pairs["blank"] &= in_case(pairs, pairs["new_status"] == "ok")
    pairs["ambiguous"] = _unequal_namesakes(pairs)
    wanted = pairs["old_present"] | pairs["new_present"] | pairs["blank"]
    return pairs if wanted.all() else pairs[wanted]


def in_case(pairs: pd.DataFrame, flag: pd.Series) -> pd.Series:
    """Per row, whether any row of its case has the flag."""
    case = pairs["case"].to_numpy()
    return pd.Series(np.isin(case, case[flag]), pairs.index)


def between_variants(pairs: pd.DataFrame) -> pd.DataFrame:
    """A metric that a variant never reports in a run is not missing, so its rows are dropped.

    Accuracy is measured against the reference variant, so where that reports none, it is perfect.
    """
    kinds = pairs.groupby(["run", "variant", "metric"], observed=True)
    in_old, in_new = (kinds[name].transform("any") for name in ("old_present", "new_listed"))
    pairs = against_perfect(pairs, ~in_old & ~in_case(pairs, pairs["old_failed"]))
    in_old |= pairs["old_present"]
    return pairs[(in_new & in_old) | pairs["new_failed"] | pairs["old_failed"]]


def against_perfect(pairs: pd.DataFrame, chosen: pd.Series | Array) -> pd.DataFrame:
    """The pairs, with a perfect reference as the baseline of the chosen accuracy figures."""
    old_value = pairs["old_value"].fillna(perfect_accuracy(pairs).where(chosen))
    return pairs.assign(old_value=old_value, old_present=pairs["old_present"] | old_value.notna())


def perfect_accuracy(rows: pd.DataFrame) -> pd.Series:
    """What a reference has against itself: errors of 0, and agreement of 1. Else NaN."""
    is_error = is_metric(rows, ACCURACY) & (rows["better"] == "lower")
    agrees = is_metric(rows, ["cosine", "min_cosine", "top1_agreement"])
    return pd.Series(np.select([is_error, agrees], [0.0, 1.0], np.nan), rows.index)


def _numbered(table: pd.DataFrame, side: str) -> pd.DataFrame:
    """Only the names are merged, since a merge copies all of its columns several times."""
    return table[SERIES].assign(**{side: np.arange(len(table))})


def _side(table: pd.DataFrame, at: Array, side: str) -> dict[str, pd.Series]:
    """The columns of one side, from the rows at these positions. -1 is a row that it lacks."""
    table = table.assign(tick=clock_ticks(table)).reset_index(drop=True)
    rows = table[[*ESTIMATE, "status", "note", "env", "tick"]].reindex(at).reset_index(drop=True)
    rows["failed"] = table["failed"].reindex(at, fill_value=False).to_numpy()
    rows["listed"] = at >= 0
    rows["present"] = rows["failed"] | rows["value"].notna()
    return {f"{side}_{name}": column for name, column in rows.items()}


def _unequal_namesakes(pairs: pd.DataFrame) -> pd.Series:
    """`BM_Dup` and `BM_Dup#2` are told apart only by their order."""
    keys = pairs["key"].cat.categories
    if not keys.str.contains("#", regex=False).any():
        return pd.Series(False, pairs.index)
    stems = keys.str.replace(r"#\d+$", "", regex=True)
    names = np.where(stems.isin(keys), stems, keys)  # `issue#12` is a name of its own
    namesakes = [pairs["run"], pairs["variant"], names[pairs["key"].cat.codes]]
    old, new = (
        pairs["case"].where(pairs[listed]).groupby(namesakes, observed=True).transform("nunique")
        for listed in ("old_listed", "new_listed")
    )
    return (old != new) & pairs["old_listed"] & pairs["new_listed"]
