"""`verdict`: the outcome and why, as the first screen of a report or a terminal summary."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

import pandas as pd

from onnxbench.analysis.budget import BudgetPath, Limits
from onnxbench.analysis.gate import review
from onnxbench.schema import checked, env_field, is_comparison, used
from onnxbench.views.differences import changed_information, environment_differences
from onnxbench.views.explained import with_reasons
from onnxbench.views.findings import Findings, findings
from onnxbench.views.formatting import urgency
from onnxbench.views.markup import styled, tiles
from onnxbench.views.table import first_page
from onnxbench.views.wording import brief, printable, shorten, some

_REASONS_SHOWN, _SETTINGS_SHOWN, _TERMINAL_ROWS = 6, 12, 20
_NO_DIRECTION = (
    "Changed much, but not compared, as it is unknown if more is worse: {}. "
    "For a table, say so with --metric NAME=lower, or load's metrics=."
)
_RUN_AB = "Run both benchmarks in turns: onnxbench ab 'OLD COMMAND' 'NEW COMMAND'"
_RUN_LONGER = "Run it again with a larger --max-rounds and --max-time, or on a quieter machine."


@dataclass(repr=False)
class Verdict:
    """The gate's answer. It is true only for a pass.

    `rows` is the comparison with the gate's columns, such as `limit`, `rejected` and `reason`.
    """

    rows: pd.DataFrame
    findings: Findings
    differences: pd.DataFrame | None
    divergences: list[str]
    remedy: str  # for what is not settled

    @property
    def outcome(self) -> str:
        """`"pass"`, `"fail"`, or `"unsure"` if something large could not be settled."""
        return self.findings.outcome

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    @property
    def rejected(self) -> pd.DataFrame:
        """The rows that the gate rejects."""
        return self.rows[self.rows["rejected"]]

    @property
    def word(self) -> str:
        return self.outcome.upper()

    @property
    def why(self) -> str:
        return self.findings.why

    def __bool__(self) -> bool:
        return self.passed

    def tally(self) -> str:
        return ", ".join(f"{n:,} {name}" for name, n in self.findings.counts.items() if n)

    def facts(self) -> Iterator[tuple[str, list[str]]]:
        """Headings, each with its lines."""
        found = self.findings
        sections = {
            "Geomean": found.speed,
            "Time lost": found.time_lost,
            "Outputs": [found.accuracy, *self.divergences],
            "Environment": self._environment(),
            "Notes": found.caveats,
            "To settle it": [self.remedy] * bool((self.rejected["cause"] == "unsure").any()),
        }
        return ((name, list(map(printable, lines))) for name, lines in sections.items() if lines)

    def summary(self) -> list[tuple[str, list[str]]]:
        """The facts below the case counts, for text that has no tiles."""
        tally = self.tally()
        return [*([("Cases", [tally])] if tally else []), *self.facts()]

    def _environment(self) -> list[str]:
        if self.differences is None:
            return []
        _, *sides = self.differences.columns
        lines = []
        for setting, *values in self.differences.head(_SETTINGS_SHOWN).itertuples(index=False):
            shown = [value or "(none)" for value in shorten(values, 48)]
            labelled = ", ".join(f"{v} in {side}" for v, side in zip(shown, sides, strict=True))
            lines.append(f"{setting}: " + (" \u2192 ".join(shown) if len(sides) == 2 else labelled))
        more = len(self.differences) - len(lines)
        return [*lines, *[f"and {more} more"] * bool(more)] or ["no recorded setting differs"]

    def _reasons(self) -> str:
        """A few of the rejected or excused cases, taking turns between the kinds of cause."""
        faults = self.rows[self.rows["cause"] != ""]
        rows = faults.iloc[urgency(faults)[0]].drop_duplicates(["run", "variant", "key"])
        turn = rows.groupby(["cause", "rejected"], observed=True).cumcount()
        shown = rows[turn.rank(method="first") <= _REASONS_SHOWN]
        several = [name for name in ("variant", "run") if len(used(self.rows, name)) > 1]
        lines = [
            f"<code>{escape(key)}</code> "
            + escape("".join(f"({printable(row[name])}) " for name in several if row[name]))
            + escape(brief(row["reason"], 150))
            for key, row in zip(shorten(shown["key"], 70), shown.to_dict("records"), strict=True)
        ]
        more = f'<span class="ob-quiet">and {len(rows) - len(shown):,} more</span>'
        return "<br>".join(lines + [more] * (len(rows) > len(shown)))

    def _repr_html_(self) -> str:
        facts = [(name, "<br>".join(map(escape, lines))) for name, lines in self.facts()]
        if (self.rows["cause"] != "").any():
            heading = {"pass": "Excused", "fail": "Rejected", "unsure": "Not settled"}[self.outcome]
            facts.insert(bool(self.findings.speed), (heading, self._reasons()))
        items = "".join(f"<dt>{name}</dt><dd>{text}</dd>" for name, text in facts)
        is_clean = self.passed and not self.findings.has_reservations
        hue = "worse" if self.outcome == "fail" else "better" if is_clean else "unsure"
        return styled(
            f'<div class="ob-card" data-verdict="{hue}">'
            f'<div class="ob-head"><b>{self.word}</b> {escape(self.why)}</div>'
            f'<div class="ob-quiet">{escape(self.findings.title)}</div>'
            + (tiles(self.findings.counts) if self.findings.counts else "")
            + f'<dl class="ob-facts">{items}</dl></div>'
        )

    def __repr__(self) -> str:
        lines = [f"{self.word}: {self.why}", printable(self.findings.title), ""]
        for name, texts in self.summary():
            lines += [f"{name if at == 0 else '':<13}{text}" for at, text in enumerate(texts)]
        if len(notable := self.notable()):
            lines += ["", repr(first_page(notable, _TERMINAL_ROWS))]
        return "\n".join(lines)

    def notable(self) -> pd.DataFrame:
        """The rows that are rejected, waived or changed. A case that is gone shows once."""
        rows = self.rows
        changed = rows["judged"] & rows["verdict"].isin(["worse", "unsure", "better"])
        rows = rows[changed | (rows["reason"] != "")]
        gone = rows["verdict"].isin(["failed", "missing"])
        whole = rows["value"].isna() | (rows["verdict"] == "failed")
        return rows[~(gone & whole & rows.duplicated(["run", "variant", "key", "verdict"]))]


def verdict(
    cmp_or_df: pd.DataFrame,
    limits: Limits | None = None,
    allow_missing: bool = False,
    budget: BudgetPath = None,
    allow_unsure: bool = False,
    *,
    df: pd.DataFrame | None = None,
    located: Mapping[str, pd.DataFrame] | None = None,
) -> Verdict:
    """Pass, fail or unsure, and why: the case counts, the speedup, accuracy and the environments.

    It shows as a card in a notebook, and prints as text. It has `.outcome`, `.passed`, `.rejected`
    and `.rows`. In a notebook run by `report`, a verdict that is shown decides the exit code.

    Parameters
    ----------
    cmp_or_df, limits, allow_missing, budget, allow_unsure
        As for `gate`.
    df
        The frame that was compared, to show what differs between the environments.
    located
        A frame from `locate` for each variant, to name the node at which it diverges.

    Examples
    --------
    >>> ob.verdict(ob.compare(df), limits={"max_abs_error": 1e-2}, df=df)
    """
    rows = with_reasons(review(cmp_or_df, limits, allow_missing, budget, allow_unsure))
    given = df if is_comparison(cmp_or_df) else cmp_or_df
    results = None if given is None else checked(given)
    found, differences = findings(rows), None
    if results is not None and (rows["by"] != "").all():
        differences = environment_differences(results, rows)
        if metrics := changed_information(results, rows):
            found.caveats.append(_NO_DIRECTION.format(", ".join(some(metrics, 6))))
    divergences = [
        f"{variant} first diverges at {row['node'] or row['tensor']} ({row['op_type']})."
        for variant, tensors in (located or {}).items()
        for row in tensors[tensors["first_divergence"]].head(1).to_dict("records")
    ]
    is_of_ab = results is not None and env_field(results, "looks") is not None
    remedy = _RUN_LONGER if is_of_ab else _RUN_AB
    return Verdict(rows, found, differences, divergences, remedy)
