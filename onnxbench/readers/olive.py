"""Olive's discrepancy check, and its workflow metrics and footprints."""

import re
from math import nan
from typing import Any

from onnxbench.readers.file import File, is_json_lines
from onnxbench.readers.names import interpret, words
from onnxbench.readers.results import Options, Results, numbered, scaled
from onnxbench.readers.settings import Settings, as_env, flattened, told_apart
from onnxbench.schema import meaning

_MARKS = re.compile(
    r'"(?:total_elements|elements_above_0_1|skip_reason|component_discrepancy|parent_model_id'
    r"|discrepancy_check_results|higher_is_better|longest_common_token_sequence|max_abs_error"
    r'|(?:pytorch|onnx)_latency_s|(?:transformers|genai|llama_cpp)_ttfn_s)"\s*:'
)
_ACCURACY = ("max_abs_error", "elements_above_0_1", "elements_above_0_01", "total_elements")
_ENGINES = {"transformers": "torch", "genai": "genai", "llama_cpp": "llama_cpp"}
_TOKENS = {
    "genai": "longest_common_token_sequence",
    "llama_cpp": "llama_cpp_longest_common_token_sequence",
}
_CLOCKS = (
    "Olive's genai and llama.cpp clocks leave out prompt processing, and its torch clock does not"
)
_ONLY_IN_A_CHECK = {*_ACCURACY[1:], *_TOKENS.values(), "skip_reason", "component_discrepancy"}
_ONLY_IN_A_CHECK |= {"pytorch_latency_s", "onnx_latency_s", *(f"{e}_ttfn_s" for e in _ENGINES)}
# Whose failure a message is. Any other is that of the ONNX model's outputs.
_BLAME = {"genai": "token sequence", "llama_cpp": "llama.cpp"}
_STATISTIC = re.compile(r"avg|min|max|p\d+")


def matches(file: File) -> bool:
    head = file.head
    is_workflow = '"passes"' in head  # its configuration, which names metrics too
    return (
        head.startswith("{")
        and not is_workflow
        and bool(_MARKS.search(head))
        and not is_json_lines(head)
    )


def read(file: File, options: Options) -> list[Results]:
    document = file.json()
    results = Results(reference="torch")
    entries = list(document.values()) if "status" not in document else []
    if entries and all(isinstance(e, dict) and "parent_model_id" in e for e in entries):
        _add_footprint(results, document)
    elif entries and all(isinstance(e, dict) and "higher_is_better" in e for e in entries):
        results.reference = "input"
        _add_metrics(results, document, "input" if "input_model" in file.path[-32:] else "output")
    elif (check := _check_inside(document) or document).keys() & _ONLY_IN_A_CHECK or (
        "max_abs_error" in check and "status" in check
    ):
        results.describe(_add_check(results, check, 0))
    return [results] if results.columns else []


def _check_inside(model: Any) -> dict[str, Any] | None:
    config = (model or {}).get("config")
    attributes = config.get("model_attributes") if isinstance(config, dict) else None
    return (attributes or {}).get("discrepancy_check_results")


def _add_footprint(results: Results, models: dict[str, Any]) -> None:
    # Model ids are hashes that change with every edit. The passes that made a model do not.
    passes = [str(model.get("from_pass") or "input") for model in models.values()]
    settings = [_lineage(models, model) for model in models.values()]
    labels = told_apart(passes, settings)
    labels = numbered(
        [label.replace(f"/{p}.", "/") for label, p in zip(labels, passes, strict=True)]
    )
    env = as_env(labels, settings)
    checks: list[dict[str, Any]] = []
    for label, model in zip(labels, models.values(), strict=True):
        made = model.get("model_config_data") or model.get("model_config") or {}
        if made.get("is_pruned"):
            results.add("time", nan, variant=label, status="failed", note="the pass failed")
        if (model.get("metrics") or {}).get("value"):
            results.reference = "input"
            _add_metrics(results, model["metrics"]["value"], label)
        check = _check_inside(made)
        if check and repr(check) not in map(repr, checks):  # later passes inherit the check
            env |= _add_check(results, check, _new_case(results, label) if checks else 0)
            checks.append(check)
    results.describe(env)


def _lineage(models: dict[str, Any], model: dict[str, Any]) -> Settings:
    """The settings of all the passes that led to a model."""
    parent = models.get(model["parent_model_id"])
    earlier = _lineage(models, parent) if parent else {}
    if parent and parent.get("from_pass"):
        earlier[f"{model['from_pass']}.after"] = parent["from_pass"]
    return earlier | flattened(model.get("pass_run_config"), f"{model.get('from_pass')}.")


def _add_metrics(results: Results, metrics: dict[str, Any], variant: str) -> None:
    """Entries are `NAME-SUBTYPE`. The user chooses NAME, and the file does not give the type."""
    parts = {label: label.rpartition("-")[::2] for label in metrics}
    stems = {label: _stem(*parts[label], metrics) for label in metrics}
    for label, entry in metrics.items():
        (name, subtype), stem = parts[label], stems[label]
        is_statistic = _STATISTIC.fullmatch(subtype)
        if not stem:  # Olive calls all of lm-eval's figures higher-is-better, perplexity too
            stated = "higher" if entry["higher_is_better"] else "lower"
            better = interpret(name if is_statistic else subtype).better or stated
            results.add(label, entry["value"], means=("", better), variant=variant)
            continue
        metric = f"{stem}_{subtype}" if is_statistic and subtype != "avg" else stem
        rivals = {parts[other][0] for other in metrics if stems[other] == stem} - {name}
        if rivals and name not in ("latency", "throughput", "accuracy"):
            metric = f"{metric}:{name}"
        value = scaled(entry["value"], 1e-3 if stem == "time" else 1.0)
        results.add(metric, value, means=meaning(stem), variant=variant)


def _stem(name: str, subtype: str, metrics: dict[str, Any]) -> str:
    """Which of Olive's own metrics an entry is, or "" for a custom one."""
    if not _STATISTIC.fullmatch(subtype):
        return {"bytes": "model_size", "accuracy_score": "accuracy"}.get(subtype, "")
    if {"throughput", "tps", "qps", "fps"} & set(words(name)):
        return "throughput"
    is_timed = {"latency", "lat", "time", "perf", "performance", "speed"} & set(words(name))
    if is_timed or any(re.fullmatch(rf"{re.escape(name)}-p\d+", label) for label in metrics):
        is_rate = metrics[f"{name}-{subtype}"]["higher_is_better"] and "latency" not in name
        return "throughput" if is_rate else "time"
    return ""


def _add_check(results: Results, check: dict[str, Any], case: int) -> Settings:
    """Add a check's figures, and give its settings."""
    reasons = check.get("failures") or []
    reasons = [reasons] if isinstance(reasons, str) else list(map(str, reasons))
    blamed: dict[str, list[str]] = {"genai": [], "llama_cpp": [], "onnxruntime": []}
    for reason in reasons:
        blamed[next((e for e in _BLAME if _BLAME[e] in reason), "onnxruntime")].append(reason)
    rest = blamed["onnxruntime"]
    components = check.get("component_discrepancy") or {}
    crashes = {engine: _crash(check, engine) for engine in _TOKENS}
    stated = str(check.get("status", "passed")).strip().lower()
    explained = reasons or any(crashes.values()) or any(c.get("error") for c in components.values())
    if stated not in ("passed", "skipped") and not explained:
        rest = [f"Olive's status is {stated!r}"]
    # `skipped` is said of the generation alone. Errors that were measured still count.
    skip = str(check.get("skip_reason") or "Olive skipped the check") if stated == "skipped" else ""
    _add_times(results, check, case, crashes)
    for name, component in components.items():
        name = f"{results.cases[case]}/{name}".lstrip("/")
        _add_accuracy(results, component, _new_case(results, name), "; ".join(rest), skip)
    if not components:  # otherwise the top-level figures only repeat the components' worst
        _add_accuracy(results, check, case, "; ".join(rest), skip)
    for engine, field in _TOKENS.items():
        if crashes[engine]:
            results.add("ttfn", nan, case, variant=engine, status="failed", note=crashes[engine])
        elif note := "; ".join(blamed[engine]):
            tokens = nan if check.get(field) is None else check[field]
            results.add("matching_tokens", tokens, case, variant=engine, status="failed", note=note)
        else:
            results.add("matching_tokens", check.get(field), case, variant=engine)
    return {"first_n": check.get("first_n_tokens_timed"), **flattened(check.get("export_info"))}


def _add_times(results: Results, check: dict[str, Any], case: int, crashes: dict[str, str]) -> None:
    def add(metric: str, field: str, variant: str, note: str = "") -> None:
        if check.get(field) is not None:
            results.add(metric, check[field], case, variant=variant, note=note)
        else:  # a row all the same, so that its ratios show as absent
            results.add(metric, nan, case, variant=variant, status="skipped", note=f"no {field}")

    if "pytorch_latency_s" in check or "onnx_latency_s" in check:
        add("time", "pytorch_latency_s", "torch")
        add("time", "onnx_latency_s", "onnxruntime")
    for prefix, engine in _ENGINES.items():
        first = check.get(f"{prefix}_ttft_s")
        if (first is not None or f"{prefix}_ttfn_s" in check) and not crashes.get(engine):
            add("ttfn", f"{prefix}_ttfn_s", engine, _CLOCKS)
        results.add("ttft", first, case, variant=engine, means=("s", ""), note=_CLOCKS)


def _add_accuracy(
    results: Results, part: dict[str, Any], case: int, failure: str, skip: str
) -> None:
    values = {metric: part.get(metric) for metric in _ACCURACY}
    error = values["max_abs_error"]
    failure = str(part.get("error") or failure)
    if not failure and error is not None and not float(error) < float("inf"):
        failure = f"max_abs_error is {error}: the outputs are not finite"
    status = "failed" if failure else "skipped" if skip and error is None else "ok"
    note = failure or skip
    if error is None and status != "ok":
        values["max_abs_error"] = nan
    for metric, value in values.items():
        results.add(metric, value, case, variant="onnxruntime", status=status, note=note)


def _crash(check: dict[str, Any], engine: str) -> str:
    """An engine's last words. Olive keeps llama.cpp's output only, and still says "passed"."""
    text = check.get(f"{engine}_error") or check.get(f"{engine}_generation_error")
    if engine == "genai" and "comparison failed" in str(check.get("skip_reason")):
        text = check["skip_reason"]
    if not text and engine == "llama_cpp" and "llama_cpp_out" in check:
        ran = any(check.get(f"llama_cpp_{k}") is not None for k in ("ttfn_s", "first_token_id"))
        text = "" if ran else check["llama_cpp_out"] or check.get("llama_cpp_err") or "no output"
    return f"{engine} crashed: {(str(text).strip().splitlines() or [''])[-1]}" if text else ""


def _new_case(results: Results, name: str) -> int:
    results.cases.append(str(name))
    results.groups.append("")
    return len(results.cases) - 1
