"""`compare`: each other run or variant against a baseline."""

from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from onnxbench.analysis.baseline import MIN_HISTORY, oldest_first, pooled
from onnxbench.analysis.choices import Labels, check_threshold, choose_metrics
from onnxbench.analysis.estimates import estimates, is_broken, weights, with_own_columns
from onnxbench.analysis.judge import (
    ERROR_FLOOR,
    ERROR_GROWTH,
    THRESHOLD,
    VERDICTS,
    Rules,
    by_threshold,
    judge,
)
from onnxbench.analysis.likeness import refuse_mixed_meanings
from onnxbench.analysis.pairs import against_perfect, between_variants, in_case, pair
from onnxbench.analysis.sides import choose_sides, reference_variant
from onnxbench.analysis.statistics import MIN_CASES
from onnxbench.errors import OnnxBenchError
from onnxbench.schema import (
    ACCURACY,
    SERIES,
    UNREAD,
    UNREADABLE,
    as_text,
    categorical,
    checked,
    env_field,
    group_numbers,
    is_comparison,
    is_metric,
    used,
)

# The columns of a comparison, and their types.
COLUMNS = {
    **dict.fromkeys(["run", "variant", "key", "group", "metric", "unit"], "category"),
    **dict.fromkeys(["baseline", "value", "change"], "float64"),
    **dict.fromkeys(["speedup", "speedup_low", "speedup_high"], "float64"),
    **dict.fromkeys(["verdict", "evidence"], "category"),
    **dict.fromkeys(["judged", "beyond_noise", "much_slower"], "bool"),
    **dict.fromkeys(["threshold", "weight"], "float64"),
    **dict.fromkeys(["better", "by", "against", "last_baseline"], "category"),
    **dict.fromkeys(["noise_from", "caveat", "message", "unread"], "category"),
    "repeats_needed": "float64",
}


def compare(
    df: pd.DataFrame,
    baseline: Labels = None,
    by: Literal["run", "variant"] = "run",
    threshold: float = THRESHOLD,
    *,
    candidate: Labels = None,
    metrics: Labels = None,
    error_growth: float = ERROR_GROWTH,
    error_floor: float = ERROR_FLOOR,
) -> pd.DataFrame:
    """Compare each other run (or variant) with the baseline: a row per case and metric.

    Parameters
    ----------
    df
        A frame from `load` or `measure`.
    baseline
        The label to compare with, by default the earliest. Several runs make one baseline: the
        recent ones give the level, and all of them the noise.
    by
        `"run"`, or `"variant"` to compare the variants within each run.
    threshold
        The smallest change that matters: 0.05 calls up to 1.05x, either way, `same`.
    candidate
        The labels to judge, by default all others.
    metrics
        The metrics to judge beside accuracy and size. By default `time`, `ttft` and `ttfn`, or for
        a case whose sides share none of those, every metric that has a direction.
    error_growth, error_floor
        An error, or 1 - `cosine`, is `worse` when it has grown by more than this factor, and is
        above this floor.

    Returns
    -------
    baseline, value, change
        Each side's estimate in `unit`, and value / baseline - 1.
    speedup, speedup_low, speedup_high
        Above 1 is better, for times and rates alike; with its 95% interval.
    verdict
        `better`, `worse`, `same`, `unsure`, `added`, `missing`, `failed` or `fixed`.
    evidence, noise_from
        `samples`, `summary`, `single` or `exact`; and what the noise was estimated from.
    note
        In words: the results' own `message`, a `caveat`, and the `repeats_needed` if `unsure`.
    judged
        Whether the row counts in `gate` and in headlines.
    beyond_noise, threshold, much_slower
        What the verdict on a ratio rests on, and whether it looks too much slower to pass.
        `threshold` is NaN where another rule decides.
    weight, better
        The case's `repeat_num`, and the metric's direction.
    by, against, last_baseline, unread
        What was compared with what, and the files that were passed over.

    Examples
    --------
    >>> cmp = ob.compare(ob.load("old.json", "new.json"))
    >>> cmp[cmp.judged & (cmp.verdict == "worse")]
    """
    frame = checked(df)
    if by not in ("run", "variant"):
        raise OnnxBenchError(f"by must be 'run' or 'variant', not {by!r}.")
    check_threshold(threshold)
    if by == "variant" and len(used(frame, by)) == 1 and _against_saved(frame).any():
        return uncompared(frame)
    baselines, candidates = choose_sides(frame, by, baseline, candidate)
    if not all(isinstance(figure, Real) for figure in (error_growth, error_floor)):
        raise OnnxBenchError("error_growth and error_floor must be numbers.")
    asked = choose_metrics(frame, metrics)
    frame = frame[frame[by].isin([*baselines, *candidates])]
    old, new = _estimates_by_side(frame, by, baselines)
    earlier = None
    sides = {"by": by, "against": baselines[0], "last_baseline": baselines[-1]}
    if len(baselines) > 1:
        sides["against"] = f"{len(baselines)} runs, {baselines[0]} to {baselines[-1]}"
        runs = oldest_first(old, baselines)
        old = pooled(runs, new)
        new = new.assign(processes=1, repeats=1.0, dof=0.0)  # a run is one repeat
        earlier = runs if runs["position"].nunique() >= MIN_HISTORY else None
    pairs = pair(old, new, by, candidates)
    pairs = between_variants(pairs) if by == "variant" else pairs
    _refuse_nothing_shared(pairs, old, new, by, sides["against"], candidates)

    looks = env_field(new, "looks")  # `ab` says how often it looked before it stopped
    times_looked = 1 if looks is None else int(looks.astype(float).fillna(1).max())
    rows = judge(
        pairs, by, Rules(threshold, error_growth, error_floor, asked, times_looked), earlier
    )
    if asked and (absent := set(asked) - set(used(rows[rows["verdict"] != "added"], "metric"))):
        raise OnnxBenchError(f"metrics= names {min(absent)!r}, which the baseline does not have.")
    return _finished(rows, frame, sides)


def _estimates_by_side(
    frame: pd.DataFrame, by: str, baselines: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    compared = directed(frame)
    refuse_mixed_meanings(compared, ["variant" if by == "run" else "run", "key", "metric"])
    if by == "run":
        compared = _without_stray_failures(compared, baselines)
    table = estimates(compared.assign(independent=_are_processes(compared, by)))
    if by == "run" and len(table["variant"].cat.categories) > 1:
        table = _without_own_accuracy(table, table[~table["run"].isin(baselines)])
    is_baseline = table[by].isin(baselines)
    return table[is_baseline], table[~is_baseline]


def uncompared(frame: pd.DataFrame) -> pd.DataFrame:
    """Each run in the shape of a comparison with nothing, for the gate and for summaries."""
    table = estimates(directed(frame))
    pairs = pair(table[:0], _without_own_accuracy(table, table), "run", [])
    pairs = against_perfect(pairs, _against_saved(frame).reindex(pairs["row"]).to_numpy())
    sides = dict.fromkeys(["by", "against", "last_baseline"], "")
    return _finished(judge(pairs, "run", Rules()), frame, sides)


def directed(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the numbers that are only information."""
    return frame[(frame["better"] != "") | (frame["status"] == "failed")]


def as_comparison(frame: pd.DataFrame) -> pd.DataFrame:
    """A comparison as it is; a tidy frame's runs compared, or its one run set against nothing."""
    if is_comparison(frame):
        return checked_comparison(frame)
    frame = checked(frame)
    return compare(frame) if len(used(frame, "run")) > 1 else uncompared(frame)


def checked_comparison(cmp: pd.DataFrame) -> pd.DataFrame:
    """A comparison that the user may have filtered, concatenated or converted, as it was."""
    if not is_comparison(cmp):
        raise OnnxBenchError("expected a comparison. Pass the frame through compare first.")
    if absent := [name for name in COLUMNS if name not in cmp]:
        raise OnnxBenchError(f"the comparison has lost its columns {absent}. Keep them.")
    cmp = cmp.reset_index(drop=True)
    for name, dtype in COLUMNS.items():
        if dtype == "category":
            cmp[name] = as_text(cmp[name])
        elif cmp[name].dtype != dtype:
            cmp[name] = pd.to_numeric(cmp[name]).astype(np.dtype(dtype))
    if unknown := set(used(cmp, "verdict")) - set(VERDICTS):
        raise OnnxBenchError(f"{min(unknown)!r} is not one of the verdicts {VERDICTS}.")
    return cmp.assign(verdict=cmp["verdict"].cat.set_categories(VERDICTS))


def with_threshold(cmp: pd.DataFrame, threshold: pd.Series | float) -> pd.DataFrame:
    """The comparison as it would be with another threshold, for all rows or for each."""
    applies = cmp["threshold"].notna()
    again = by_threshold(cmp["speedup"], cmp["beyond_noise"], threshold)
    return cmp.assign(
        verdict=cmp["verdict"].mask(applies, again),
        threshold=cmp["threshold"].mask(applies, threshold),
    )


def _without_stray_failures(rows: pd.DataFrame, baselines: list[str]) -> pd.DataFrame:
    """A case that failed in only some of the baseline's processes is judged against the others.

    It would otherwise be `fixed`, however slow it had become.
    """
    broken = is_broken(rows)
    stray = broken & rows["run"].isin(baselines)
    if not stray.any():
        return rows
    sound = ~broken & (rows["status"] == "ok") & rows["value"].notna()
    return rows[~(stray & sound.groupby(group_numbers(rows, SERIES)).transform("any"))]


def _are_processes(rows: pd.DataFrame, by: str) -> pd.Series:
    """Which rows count as a process by themselves."""
    if by == "variant" and (interleaved := env_field(rows, "interleaved")) is not None:
        # Variants that took turns in one process met the same noise, so each turn is a repeat.
        return rows["independent"] | interleaved.eq(True)
    if by == "run" and rows["independent"].any() and rows["key"].nunique() >= MIN_CASES:
        # Where the suite can show the noise, a file's word that its rows are apart is not needed.
        return rows["independent"] & (rows["source"] == "")
    return rows["independent"]


def _against_saved(frame: pd.DataFrame) -> pd.Series:
    """The rows whose reference is saved outputs, which are a baseline of their own."""
    saved = env_field(frame, "saved_reference")
    return pd.Series(False, frame.index) if saved is None else saved.eq(True)


def _without_own_accuracy(table: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """A reference is not compared with itself, so figures that it lacks are no loss."""
    is_figure = is_metric(table, set(ACCURACY) - {"accuracy"}) & ~table["failed"]
    if not is_figure.any() or new.empty or len(used(table, "variant")) < 2:
        return table
    reference = reference_variant(new)
    has = new.loc[(new["variant"] == reference) & new["value"].notna(), "metric"].unique()
    is_trivial = table["value"].isna() | (env_field(new, "reference") is not None)
    return table[
        ~(is_figure & is_trivial & (table["variant"] == reference) & ~table["metric"].isin(has))
    ]


def left_open(cmp: pd.DataFrame) -> pd.Series:
    """The rows in which more processes could yet show a slowdown that matters."""
    worst = 1 / cmp["speedup_low"]  # the slow end of the interval
    looks_slower = (cmp["verdict"] == "unsure") & (cmp["speedup"] < 1)
    likely = looks_slower & (worst > np.where(cmp["speedup_high"] < 1, 1.15, 1.25))
    possible = (worst > 1 + cmp["threshold"].clip(lower=0.5)) | cmp["much_slower"]
    return cmp["judged"] & cmp["verdict"].isin(["same", "unsure"]) & (likely | possible)


def _refuse_nothing_shared(
    pairs: pd.DataFrame,
    old: pd.DataFrame,
    new: pd.DataFrame,
    by: str,
    against: str,
    candidates: list[str],
) -> None:
    sharing = set(pairs[by][pairs["new_listed"] & in_case(pairs, pairs["old_listed"])].unique())
    only_failed = set(used(new, by)) - set(new[by][~new["failed"]].unique())
    strangers = [label for label in candidates if label not in sharing | only_failed]
    # Between variants, some may well share nothing with the baseline, such as another engine's.
    if not strangers or (by == "variant" and strangers != candidates):
        return

    def example(label: str, rows: pd.DataFrame) -> str:
        if rows.empty:
            return f"{label!r} has no numbers with a direction"
        key, variant = rows[["key", "variant"]].iloc[0]
        return f"{label!r} has {key!r}" + (f" ({variant})" if variant else "")

    raise OnnxBenchError(
        f"no case in common was measured: {example(against, old)}, and "
        f"{example(strangers[0], new[new[by] == strangers[0]])}. In a folder, a key starts with "
        "its file's path. Write 'FOLDER/*' for a folder of runs, or 'FOLDER/{sample}.json' to "
        "leave the files' names out. For cases keyed by their own paths, see root=."
    )


def _finished(rows: pd.DataFrame, frame: pd.DataFrame, sides: dict[str, str]) -> pd.DataFrame:
    files = frame["source"][is_metric(frame, [UNREAD, UNREADABLE])].unique()
    facts = {**sides, "unread": ", ".join(files)}
    constants = {name: categorical(np.zeros(len(rows), "int8"), [facts[name]]) for name in facts}
    cmp = rows.assign(weight=weights(frame, rows), **constants)[list(COLUMNS)]
    return with_own_columns(cmp, frame, rows["row"])
