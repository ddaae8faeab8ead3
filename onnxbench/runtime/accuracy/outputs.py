"""Pair the outputs of two variants, add up their errors, and turn those into rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results
from onnxbench.runtime.accuracy import discrepancy
from onnxbench.runtime.accuracy.discrepancy import Totals, figures, merged, totals
from onnxbench.runtime.accuracy.padding import Padding
from onnxbench.runtime.inputs.cases import Cases, fingerprint
from onnxbench.runtime.inputs.data_sets import Folder, by_name, saving
from onnxbench.runtime.measurement import Measurement
from onnxbench.runtime.model.elements import leaves, to_array
from onnxbench.runtime.variants import OnnxVariant, Variant
from onnxbench.schema import Array

Arrays = dict[str, Any]
Outputs = Sequence[str] | Mapping[str, str] | None
Postprocess = Callable[[dict[str, Array], dict[str, Array]], object]
NOT_FINITE = "has no finite value, which proves nothing; give inputs that the model can use"
# A model whose own runs differ by more than 1% cannot show what another model changes.
RANDOM_SQNR_DB = 40


@dataclass(frozen=True)
class Rules:
    """The arguments of `measure` and `evaluate` that say how outputs are compared."""

    outputs: Outputs = None
    atol: float | None = None
    rtol: float | None = None
    include_padding: bool = False
    postprocess: Postprocess | None = None

    def __post_init__(self) -> None:
        discrepancy.check_tolerances(self.atol, self.rtol)

    def chosen(self, outputs: Arrays) -> Arrays:
        wanted = [self.outputs] if isinstance(self.outputs, str) else self.outputs
        return {name: outputs.get(name) for name in wanted} if wanted else outputs

    def view(self, feeds: Any, outputs: Arrays) -> Arrays:
        """What is compared of a model's outputs."""
        outputs = self.chosen(outputs)
        if self.postprocess is None:
            return outputs
        # Copies, because it may write into them.
        result = self.postprocess(deepcopy(outputs), deepcopy(by_name(feeds)))
        named = result if isinstance(result, Mapping) else {"output": result}
        if result is None or not named:
            raise OnnxBenchError("postprocess returned nothing; return an array or a dict of them")
        return {str(name): to_array(value).copy() for name, value in named.items()}

    def totals(self, reference: Any, actual: Any) -> Totals:
        """The totals of one output: a tensor, or all tensors of a sequence or map."""
        left, right = dict(leaves(reference)), dict(leaves(actual))
        if left.keys() != right.keys():
            raise OnnxBenchError(
                f"the structures differ: the reference has {len(left)} items and the actual has "
                f"{len(right)}, with {min(left.keys() ^ right.keys(), key=str)} on one side only"
            )
        return merged(*(totals(left[path], right[path], self.atol, self.rtol) for path in left))


class Comparison:
    """One variant's errors against the reference, added up over batches."""

    def __init__(
        self, run: Callable[[Any], Arrays], rules: Rules, need_all: bool = False, own: bool = False
    ) -> None:
        """`need_all` makes a lost output a failure. `own` says that `run` is the reference."""
        self._run, self._rules, self._need_all, self.own = run, rules, need_all, own
        self._padding = Padding(lambda feeds: rules.view(feeds, self._outputs(feeds)))
        self._names: list[str] = []
        self._unpaired: list[str] = []
        self.totals: dict[str, Totals] = defaultdict(merged)
        self.problems: dict[str, str] = {}
        self.random: dict[str, Arrays] = {}  # The figures of a second run against a first.

    def _outputs(self, feeds: Any) -> Arrays:
        """The variant's outputs, under the reference's names."""
        outputs, names = self._run(feeds), self._rules.outputs
        if isinstance(names, Mapping) and not self.own:
            outputs |= {ours: outputs[its] for ours, its in names.items() if its in outputs}
        in_order = paired_in_order(self._names, list(outputs))
        return {ours: outputs[its] for ours, its in in_order.items()} or outputs

    def view(self, feeds: Any, outputs: Arrays) -> Arrays:
        """What is compared of the outputs, with the padding masked."""
        found = self._rules.view(feeds, outputs)
        return found if self._rules.include_padding else self._padding.masked(feeds, found)

    def add(self, feeds: Any, reference: Arrays) -> tuple[Arrays, Arrays]:
        """Run the variant on a batch. Gives both sides as they are compared."""
        is_first, self._names = not self._names, list(reference)
        expected = self.view(feeds, reference)
        actual = expected if self.own else self.view(feeds, self._outputs(feeds))
        self._add(expected, actual)
        if is_first:
            again = Comparison(self._run, Rules(None, self._rules.atol, self._rules.rtol))
            again._add(actual, self.view(feeds, self._outputs(feeds)))
            differ = [n for n, total in again.totals.items() if total["elements_outside_tolerance"]]
            self.random = {name: figures(again.totals[name]) for name in differ}
        return expected, actual

    def _add(self, expected: Arrays, actual: Arrays) -> None:
        wanted = self._rules.outputs and not self._rules.postprocess
        lacking = [n for n in expected if n not in actual or (wanted and actual[n] is None)]
        if lacking and (self._need_all or wanted or lacking == list(expected)):
            self.problems[""] = (
                f"output {lacking[0]!r} is not on both sides: the reference gives {self._names}; "
                "choose what to compare with outputs=, which also maps names that differ"
            )
            return
        self._unpaired = lacking + [name for name in actual if name not in expected]
        for name in (name for name in expected if name in actual):
            try:
                part = self._rules.totals(expected[name], actual[name])
                self.totals[name] = merged(self.totals[name], part)
            except OnnxBenchError as error:
                self.problems[name] = f"output {name!r}: {error}"

    def record(
        self, rows: Results, reference: "Comparison | None", more: Mapping[str, Arrays] = {}
    ) -> None:
        """Add the worst figures over the outputs, and each output's own if there are several.

        The reference gets none, because it is compared with nothing. `more` has further figures.
        """
        flaws = {name: self._flaw(name, reference) for name in self.totals}
        flaws |= {name: ("failed", why) for name, why in self.problems.items()}
        found = {n: figures(total) | more.get(n, {}) for n, total in self.totals.items()}
        groups = {"": list(flaws)}
        if len(flaws) + len(self._unpaired) > 1:
            groups |= {f":{name}": [name] for name in flaws if name}
        for suffix, names in groups.items():
            # "failed" sorts before "skipped".
            status = min((flaws[n][0] for n in names if flaws[n][0]), default="")
            notes = [flaws[n][1] for n in names if flaws[n][1]]
            if not status and not any(found[n]["total_elements"] for n in names):
                status, notes = "skipped", ["nothing was compared, because the output is empty"]
            if status == "failed" or (status and not self.own):
                rows.add(f"max_abs_error{suffix}", math.nan, status=status, note="; ".join(notes))
            elif not self.own:
                note = "; ".join(notes if suffix else notes + self._notes())
                for metric, value in _worst([found[n] for n in names]).items():
                    rows.add(metric + suffix, value, note=note)

    def _flaw(self, name: str, reference: "Comparison | None") -> tuple[str, str]:
        """The status of an output whose figures would mislead, or none, and a note."""
        total = self.totals[name]
        odd, size = total["nonfinite"], total["total_elements"]
        if size and odd == size:
            return "failed", f"the reference's output {name!r} {NOT_FINITE}"
        for who, side in (("the reference", reference), ("this variant", self)):
            if noise := side and side.random.get(name):
                hides = side is reference and noise["sqnr_db"] < RANDOM_SQNR_DB
                note = (
                    f"{who} is random: two runs differ by {noise['max_abs_error']:.3g} in {name!r}"
                )
                return "skipped" if hides else "", note
        if odd:
            hides = odd > size / 2 and not total["elements_outside_tolerance"]
            note = f"{odd} of the {size} values of the reference's {name!r} are NaN or infinite"
            return "skipped" if hides else "", note
        return "", ""

    def _notes(self) -> list[str]:
        notes = sorted(self._padding.notes)
        if names := self._unpaired:
            shown = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
            notes.append(f"not compared, because one side lacks them: {shown}")
        return notes


def comparisons(
    measurement: Measurement, variants: Mapping[str, Variant], cases: Cases, rules: Rules
) -> dict[str, Comparison]:
    """A comparison for each variant that loaded, the reference too."""
    reference = None if cases.saved else next(iter(measurement.env))
    # An export seldom has just the outputs of its module; two ONNX files should agree.
    strict = reference is None or isinstance(variants.get(reference), OnnxVariant)
    return {
        label: Comparison(v.run, rules, strict and isinstance(v, OnnxVariant), label == reference)
        for label, v in variants.items()
    }


def compare_outputs(
    measurement: Measurement,
    variants: Mapping[str, Variant],
    cases: Cases,
    rules: Rules,
    folder: Folder | None,
) -> None:
    """Run each variant again on each case, and add its errors. Only one is open at a time."""
    reference = None if cases.saved else next(iter(measurement.env))
    by_case = {key: comparisons(measurement, variants, cases, rules) for key in cases.feeds}
    expected = {}
    for label, variant in variants.items():
        with measurement.attempt(label), variant.opened(cases):
            for key in measurement.pending(label):
                with measurement.attempt(label, key):
                    feeds, found = cases.feeds[key], by_case[key]
                    if cases.saved:
                        expected[key] = cases.saved.outputs(measurement.keys.index(key), feeds)
                    elif label == reference:
                        expected[key] = variant.run(feeds)
                    if key in expected:
                        found[label].add(feeds, expected[key])
                        found[label].record(
                            measurement.results[label, key], found.get(reference or "")
                        )
                    else:
                        measurement.not_compared(label, key, "max_abs_error")
    with saving(folder) as save:
        for key, feeds in cases.feeds.items():
            measurement.case_env[key] = fingerprint(feeds)
            if key in expected:
                save(feeds, rules.chosen(expected[key]))


def paired_in_order(reference: Sequence[str], actual: Sequence[str]) -> dict[str, str]:
    """Two models with as many outputs, but no name in common, have the same ones renamed."""
    renamed = not set(reference) & set(actual) and len(reference) == len(actual)
    return dict(zip(reference, actual, strict=True)) if renamed else {}


def _worst(outputs: list[Arrays]) -> dict[str, float]:
    """The largest errors, the lowest similarities, and the counts summed."""
    rules = dict.fromkeys(discrepancy.DISTANCES, max) | dict.fromkeys(discrepancy.COUNTS, sum)
    worst = {}
    for metric in (*discrepancy.FIGURES, "min_cosine", "top1_agreement"):
        # A similarity is NaN where it has no meaning, as for strings.
        if values := [f[metric] for f in outputs if not math.isnan(f.get(metric, math.nan))]:
            worst[metric] = rules.get(metric, min)(values)
    if worst["nonfinite_mismatches"]:  # One output has no cosine, so the others' must not stand in.
        worst = {metric: value for metric, value in worst.items() if "cosine" not in metric}
    return worst
