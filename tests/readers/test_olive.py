import json
import math

import pytest

import onnxbench as ob
from tests.support import SAMPLES, values, write

OLIVE = SAMPLES / "olive"
RATIOS = {
    "speedup": ("speedup_time_onnxruntime_torch", "pytorch_latency_s", "onnx_latency_s"),
    **{
        f"speedup_ttfn_{a}_{b}": (f"speedup_ttfn_{a}_{b}", f"{top}_ttfn_s", f"{a}_ttfn_s")
        for a, b, top in [
            ("genai", "torch", "transformers"),
            ("llama_cpp", "torch", "transformers"),
            ("genai", "llama_cpp", "llama_cpp"),
        ]
    },
}


def document(name):
    return json.loads((OLIVE / name / "discrepancy_check_results.json").read_text())


def load(tmp_path, check):
    return ob.load(write(tmp_path / "discrepancy_check_results.json", check))


@pytest.mark.parametrize(
    "name", ["smollm2_fp32", "smollm2_int4", "genai_only", "llama_cpp_crashed"]
)
@pytest.mark.parametrize("stored", [True, False])
def test_ratios_equal_olives(tmp_path, name, stored):
    check = document(name)
    kept = {k: v for k, v in check.items() if stored or not k.startswith("speedup")}
    (row,) = ob.speedups(load(tmp_path, kept)).to_dict("records")
    for theirs, (ours, _, _) in RATIOS.items():
        assert row.get(ours, math.nan) == pytest.approx(check.get(theirs, math.nan), nan_ok=True)


@pytest.mark.parametrize("field", sorted({f for _, *fields in RATIOS.values() for f in fields}))
@pytest.mark.parametrize("damage", ["missing", None, 0])
def test_a_bad_operand_takes_only_its_own_ratios(tmp_path, field, damage):
    check = document("smollm2_fp32")
    changed = {**check, field: damage}
    if damage == "missing":
        del changed[field]
    (row,) = ob.speedups(load(tmp_path, changed)).to_dict("records")
    for theirs, (ours, *operands) in RATIOS.items():
        expected = math.nan if field in operands else check[theirs]
        assert row[ours] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "reason"), [("nan_logits", "not finite"), ("llama_cpp_crashed", "No module named")]
)
def test_what_olive_passes_wrongly_fails(name, reason):
    assert document(name)["status"] == "passed"
    df = ob.load(OLIVE / name)
    assert reason in ob.gate(df).reason.iloc[0]
    assert len(ob.gate(ob.compare(df, by="variant") if name != "nan_logits" else df))


def test_ttft_is_information_and_ttfn_has_the_caveat():
    df = ob.load(OLIVE / "smollm2_fp32")
    assert not ob.speedups(df).filter(like="ttft").size
    assert df[df.metric == "ttfn"].note.str.contains("prompt processing").all()
    assert ob.gate(df).empty


def test_copies_beside_the_result_count_once():
    df = ob.load(OLIVE / "smollm2_int4")
    assert values(df, "max_abs_error") == [10.82907485961914]
    assert set(df[df.metric == "time"].status) == {"ok"}


def test_folders_are_keys_and_components_are_cases():
    df = ob.load(OLIVE)
    assert values(df, "max_abs_error", key="whisper_tiny::encoder") == [7.05718994140625e-05]
    assert values(df, "matching_tokens", key="smollm2_int4", variant="llama_cpp") == [20]
    assert df.variant.cat.categories[0] == "torch"


def test_a_component_with_only_an_error_fails_alone(tmp_path):
    check = document("whisper_tiny")
    check["component_discrepancy"]["decoder"] = {"error": "no such input"}
    offending = ob.gate(load(tmp_path, {**check, "status": "partial"}))
    assert list(zip(offending.key, offending.note, strict=True)) == [("decoder", "no such input")]


def test_a_skipped_check_is_no_pass(tmp_path):
    df = load(tmp_path, {"status": "skipped", "skip_reason": "no reference"})
    assert df.note.tolist() == ["no reference"]
    with pytest.raises(ob.OnnxBenchError, match="nothing to judge"):
        ob.gate(df)


def test_different_n_is_an_error(tmp_path):
    other = write(tmp_path / "other.json", {**document("smollm2_fp32"), "first_n_tokens_timed": 10})
    with pytest.raises(ob.OnnxBenchError, match=r"5 tokens .* 10"):
        ob.compare(ob.load(OLIVE / "smollm2_fp32", other))


def test_a_workflow_folder_gives_each_model_once():
    df = ob.load(SAMPLES / "olive_workflow")
    assert values(df) == pytest.approx([0.64209e-3, 0.15903e-3])
    assert values(df, "model_size", variant="onnxdynamicquantization") == [2098559]
    assert values(df, "throughput", variant="input") == [1486.41417]
    assert values(ob.load(SAMPLES / "olive_workflow/metrics.json"), "time_p99") == pytest.approx(
        [0.22918e-3]
    )
