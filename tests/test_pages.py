"""Each notebook's own cells, run in this process on the data that is hardest to show."""

import ast
import re
from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest

import onnxbench as ob
from onnxbench.reporting.bundled import notebooks
from tests.support import AWKWARD, runs, write, write_benchmark, write_operators

OF_RESULTS = [name for name in notebooks() if name != "ship"]


def code_of(name):
    return [cell for cell in nbformat.read(notebooks()[name], 4).cells if cell.cell_type == "code"]


def page(name, **parameters):
    """The notebook's variables, with `sections`: the text of what each heading has below it."""
    names, sections, shown = {}, {}, []
    with plt.rc_context(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("IPython.display.display", lambda thing: shown.append(thing))
        patch.setattr("builtins.print", lambda *words, **_: shown.extend(words))
        patch.setattr(plt, "show", lambda: None)
        heading = ""
        for cell in nbformat.read(notebooks()[name], 4).cells:
            if cell.cell_type == "markdown":
                heading = cell.source.splitlines()[0].lstrip("# ")
                continue
            tree = ast.parse(re.sub(r"(?m)^%.*", "", cell.source))
            last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
            exec(ast.unparse(tree), names)
            shown.append(last and eval(ast.unparse(last), names))
            names.update(parameters if "parameters" in cell.metadata.get("tags", ()) else {})
            for figure in map(plt.figure, plt.get_fignums()):
                figure.draw_without_rendering()
                shown += [ax.get_title("left") for ax in figure.axes]
                shown += [label.get_text() for ax in figure.axes for label in ax.get_yticklabels()]
            plt.close("all")
            texts = [str(thing) for thing in shown if thing is not None]
            sections[heading] = "\n".join([sections.get(heading, ""), *texts]).strip()
            shown.clear()
    return SimpleNamespace(**names, sections=sections)


def results(situation):
    keys = {"one case": ["only"], "awkward names": AWKWARD[:-1]}.get(situation, list("abc"))
    value = "failed" if situation == "all failed" else [1.0, 1.01, 0.99]
    nights = {f"night{at}": dict.fromkeys(keys, value) for at in range(5)}
    metrics = ["peak_memory"] if situation == "no time" else ["time", "ttft", "ttfn", "throughput"]
    frames = [runs(metric, **nights) for metric in metrics]
    if situation != "all failed":
        frames += [
            runs(m, **nights).query("sample == 0") for m in ("max_abs_error", "matching_tokens")
        ]
    variants = AWKWARD[1:3] if situation == "awkward names" else ("torch", "genai")
    return pd.concat(frame.assign(variant=v, group=frame.key) for frame in frames for v in variants)


@pytest.mark.parametrize("situation", ["one case", "awkward names", "no time", "all failed"])
@pytest.mark.parametrize("name", OF_RESULTS)
def test_a_sensible_page(name, situation):
    df = results(situation)
    first, last = (df[df.run == run] for run in ("night0", "night4"))
    shown = page(name, baseline=first, candidate=last, results=df if name == "history" else last)
    text = "\n".join(shown.sections.values())
    assert ("FAIL" in text) is (situation == "all failed")
    assert name == "explore" or not re.search(r"\bnan\b", text, re.I)
    assert name == "explore" or str(last.key.iloc[0]) in shown.sections["Every case"]


@pytest.mark.parametrize("name", notebooks())
def test_a_notebook_uses_public_functions_and_plain_seaborn(name):
    code = "\n".join(cell.source for cell in code_of(name))
    assert set(re.findall(r"\bob\.(\w+)", code)) <= set(ob.__all__)
    assert re.search(r"sns\.\w+plot\(", code)


def test_the_operator_that_lost_most_time_comes_first(here):
    """Every case of `conv` is a little slower, and single cases of others are much slower."""
    old = {f"/z/{op}/case/{at}.pb": 100.0 for op in ("abs", "conv", "sqrt") for at in range(40)}
    new = {case: time * (1.6 if "conv" in case else 1) for case, time in old.items()}
    new |= {"/z/abs/case/1.pb": 400.0, "/z/sqrt/case/2.pb": 300.0}
    sides = {"baseline": here / "old.xml", "candidate": here / "new.xml"}
    write_operators(sides["baseline"], old), write_operators(sides["candidate"], new)
    for name, table in (("operators", "operators"), ("compare", "groups")):
        ranked = getattr(page(name, **sides), table)
        assert list(ranked.group) == ["conv", "abs", "sqrt"]
        assert list(ranked.delta) == pytest.approx([2400e-6, 300e-6, 200e-6])


@pytest.mark.parametrize("second", [None, "profiles/optimized.json"])
def test_the_operators_page_takes_one_profile_or_two(second):
    first = ob.example("profiles/unoptimized.json")
    shown = page("operators", baseline=first, candidate=second and ob.example(second))
    assert "Conv" in shown.sections["Where the time goes"]
    assert ("Conv" in shown.sections["Which operators lost time"]) is bool(second)


def archive(folder, nights=12, tonight=1.0):
    """Ten cases. All but the last step to a higher level halfway; the last changes tonight."""
    rng = np.random.default_rng(0)
    for night in range(nights):
        levels = {f"case{at}": 1.0 + (night >= nights // 2) for at in range(9)}
        levels["last"] = tonight if night == nights - 1 else 1.0
        times = {key: level * rng.lognormal(0, 0.005) for key, level in levels.items()}
        write_benchmark(folder / f"night{night}.json", times)
    return str(folder / "*.json")


def test_history_plots_tonights_rejected_case_first(here):
    shown = page("history", results=archive(here, tonight=1.4))
    assert list(shown.verdict.rejected.key) == ["last"]
    assert "last" in shown.sections["Trends"].splitlines()[0]


def test_history_outlives_an_old_damaged_file_and_a_waiver_for_a_case_that_has_gone(here):
    pattern = archive(here, tonight=3)
    write(here / "night2.json", (here / "night2.json").read_text()[:200])
    budget = write(here / "budget.toml", WAIVER)
    assert list(page("history", results=pattern, budget=budget).verdict.rejected.key) == ["last"]


def test_history_finds_steps_by_the_budgets_thresholds(here):
    budget = write(here / "budget.toml", LENIENT)
    steps = page("history", results=archive(here), budget=budget).steps
    assert sorted(steps.key) == [f"case{at}" for at in range(1, 9)]


WAIVER = '[[waiver]]\npattern = "gone"\nreason = "known"\nexpires = 2999-01-01\n'
LENIENT = '[[case]]\npattern = "case0"\nthreshold = 1.5\n'


def test_olives_page_has_all_four_ratios_and_whispers():
    text = page("discrepancy").sections["Ratios between engines"]
    for ratio in ("3.49x", "1.74x", "1.41x", "1.23x", "25.7x"):
        assert f"{ratio} faster" in text


@pytest.mark.parametrize("example", ["olive", "generation/smollm2.parquet"])
def test_ratios_follow_from_the_times_beside_them_and_equal_speedups(example):
    df = ob.load(ob.example(example))
    table, wide = ob.ratios(df), ob.speedups(df).set_index("key")
    assert list(table.speedup) == pytest.approx(list(table.baseline / table.value))
    assert list(table.speedup) == pytest.approx(
        list(map(wide.at.__getitem__, zip(table.key, table.ratio, strict=True)))
    )
    assert len(table) == {"olive": 9}.get(example, 24)


def test_ship_names_the_choice_the_worst_example_and_a_broken_variant(here):
    models = {name: ob.example(f"models/{name}.onnx") for name in ("fp32", "int8")}
    features = np.random.default_rng(1).standard_normal((50, 64), np.float32)
    fp32, int8 = (ob.Model(path).run({"features": features}) for path in models.values())
    np.savez(here / "data.npz", features=features, answer=fp32["logits"].argmax(1))
    models["broken"] = write(here / "broken.onnx", b"no model")
    given = {"inputs": "data.npz", "labels": "answer", "batch_size": 50, "limits": {"cosine": 1}}
    shown = page("ship", models=models, **given)
    assert list(shown.variants.variant[shown.variants.fastest]) == ["fp32"]
    assert set(shown.verdict.rejected.variant) == {"int8", "broken"}
    worst = np.max([np.abs(fp32[name] - int8[name]).max(1) for name in fp32], axis=0)
    assert list(shown.examples.sort_values("example").max_abs_error) == pytest.approx(list(worst))
    assert "int8: nodes_to_exclude=['layer" in shown.sections["Nodes to keep in float"]


def test_models_are_located_with_the_pages_own_seed_and_tolerances():
    models = {name: ob.example(f"models/{name}.onnx") for name in ("fp32", "int8")}
    options = {"seed": 7, "atol": 0, "rtol": 0}
    shown = page("discrepancy", results=results("one case"), models=models, measure_options=options)
    expected = ob.locate(*models.values(), **options)
    pd.testing.assert_frame_equal(shown.located["int8"], expected)
    assert "layer1/MatMul" in shown.sections["Where the models diverge"]


@pytest.mark.parametrize("name", ["compare", "operators", "history"])
def test_every_rejected_and_waived_case_is_listed(name, here):
    old = {f"case{at}": 1.0 for at in range(200)}
    df = runs(night1=old, night2=old | {f"case{at}": 3.0 for at in range(12)})
    budget = write(here / "budget.toml", WAIVER.replace("gone", "case7"))
    sides = {"baseline": df[df.run == "night1"], "candidate": df[df.run == "night2"]}
    text = page(name, **sides, results=df, budget=budget).sections["Cases to look at"]
    assert set(re.findall(r"case\d+", text)) == {f"case{at}" for at in range(12)}
    assert re.search(r"waived +case7 .*2999-01-01", text)


def test_ship_times_one_batch_of_any_form_of_inputs(here):
    models = {name: ob.example(f"models/{name}.onnx") for name in ("fp32", "int8")}
    np.save(here / "data.npy", np.random.default_rng(1).standard_normal((50, 64), np.float32))
    shown = page("ship", models=models, inputs="data.npy", batch_size=4)
    assert set(ob.environment(shown.cost).inputs_shapes) == {"features=4x64"}
