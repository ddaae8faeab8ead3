"""llama-bench: its Markdown table, JSON, JSON lines and CSV."""

import re
from typing import Any

import numpy as np

from onnxbench.readers.file import File, objects_with
from onnxbench.readers.results import Options, Results
from onnxbench.readers.settings import Case, collected, crashes
from onnxbench.readers.table.cells import to_numbers
from onnxbench.readers.table.grid import from_markdown, grids_with

Test = dict[str, Any]

# These join the key unless they are at their default, so that a case keeps its key when a sweep
# is added beside it. The default thread count depends on the machine.
_DEFAULTS = {
    "n_threads": (),
    "n_batch": ("2048",),
    "n_ubatch": ("512",),
    "cpu_mask": ("0x0",),
    "poll": ("50",),
    "type_k": ("f16",),
    "type_v": ("f16",),
    "n_gpu_layers": ("99", "999", "-1"),
    "split_mode": ("layer",),
    "devices": ("auto",),
    "tensor_split": ("0.00", "0"),
    "tensor_buft_overrides": ("none",),
    "use_mmap": ("1",),
    "flash_attn": ("0", "-1"),
    **dict.fromkeys(("cpu_strict", "n_cpu_moe", "main_gpu", "no_kv_offload", "embeddings"), ("0",)),
    **dict.fromkeys(("use_direct_io", "no_op_offload", "no_host", "fit_target"), ("0",)),
}
_HEADINGS = {"threads": "n_threads", "ngl": "n_gpu_layers", "sm": "split_mode", "dev": "devices"}
_HEADINGS |= {"ts": "tensor_split", "ot": "tensor_buft_overrides", "mmap": "use_mmap"}
_HEADINGS |= {"fa": "flash_attn", "nkvo": "no_kv_offload", "embd": "embeddings", "noh": "no_host"}
_HEADINGS |= {"dio": "use_direct_io", "nopo": "no_op_offload", "fitt": "fit_target"}
_HEADINGS |= {"model": "model_filename", "backend": "backends"}
_FIGURES = ["avg_ns", "stddev_ns", "avg_ts", "stddev_ts"]
_NOT_SETTINGS = {*_FIGURES, "samples_ns", "samples_ts", "test_time", "n_prompt", "n_gen", "n_depth"}
_TABLE = re.compile(r"\|\s*test\s*\|\s*t/s\s*\|", re.I)
_WORK = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?d(\d+))?")
_RATE = re.compile(r"(\d+(?:[.,]\d+)?)(?:[^\d,.]+(\d+(?:[.,]\d+)?))?")  # however `±` was saved


def matches(file: File) -> bool:
    return _has_fields(file) or (file.mentions("t/s") and bool(_TABLE.search(file.text)))


def _has_fields(file: File) -> bool:
    head = file.head.lower()
    return "avg_ns" in head and "n_prompt" in head and "model_filename" in head


def read(file: File, options: Options) -> list[Results]:
    lines = file.lines()
    if _TABLE.search(file.text):
        tests = _markdown_tests(file, lines)
    elif re.search(r'"avg_ns"\s*:', file.head):
        tests = list(objects_with(("avg_ns", "n_prompt"), file.documents()))
    elif "INSERT INTO" in file.head or file.named(".md"):
        return []
    else:
        (grid,) = grids_with(file, lambda header: "avg_ns" in map(str.lower, header))
        grid.cells = grid.cells.rename(columns=str.lower)
        table = grid.cells.assign(**to_numbers(grid, _FIGURES))
        tests = [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy()]
    when = tests[0].get("test_time") if tests else None
    return collected([*map(_case, tests), *crashes(lines)], options, when=when)


def _markdown_tests(file: File, lines: list[str]) -> list[Test]:
    # Models load, and log, between the rows. An empty row keeps the table going across that.
    headers = [at for at, line in enumerate(lines) if _TABLE.search(line)]
    tests = []
    for top, end in zip(headers, [*headers[1:], len(lines)], strict=True):
        width = lines[top].count("|")
        rows = [line if line.count("|") == width else "|" for line in lines[top:end]]
        build = re.search(r"^build: (\w+)", "\n".join(lines[top:end]), re.M)
        for grid in from_markdown(file, [""] * top + rows, lambda header: True):
            for line, cells in zip(grid.cells.index, grid.cells.to_dict("records"), strict=True):
                row = {_HEADINGS.get(str(n).lower(), str(n).lower()): x for n, x in cells.items()}
                work, rate = _WORK.fullmatch(row.pop("test")), _RATE.fullmatch(row.pop("t/s"))
                if not work or not work[0] or not rate:
                    raise file.error("expected a test and a rate, as in `tg128 | 40.5`.", line)
                prompt, generated, depth = map(int, work.groups("0"))
                mean, spread = (float(text.replace(",", ".")) for text in rate.groups("nan"))
                ns = 1e9 * (prompt + generated) / mean if mean else np.nan
                row |= {"n_prompt": prompt, "n_gen": generated, "n_depth": depth}
                row |= {"avg_ts": mean, "stddev_ts": spread, "avg_ns": ns}
                row |= {"stddev_ns": ns * spread / (mean or 1), "build_commit": build and build[1]}
                tests.append(row)
    return tests


def _case(test: Test) -> Case:
    settings = {
        name: _spelled(value)
        for name, value in test.items()
        if name not in _NOT_SETTINGS and value not in (None, "")
    }
    model = re.split(r"[\\/]", settings.get("model_filename", "model"))[-1].removesuffix(".gguf")
    prompt, generated, depth = (int(test.get(n, 0)) for n in ("n_prompt", "n_gen", "n_depth"))
    work = "+".join(f"{tag}{n}" for tag, n in (("pp", prompt), ("tg", generated)) if n)
    chosen = [
        f"{name}={settings[name]}"
        for name, defaults in _DEFAULTS.items()
        if name in settings and settings[name] not in defaults
    ]
    case = Case("/".join([model, work + (f"@d{depth}" if depth else ""), *chosen]), model, settings)
    for metric, unit, scale in (("time", "ns", 1e-9), ("throughput", "ts", 1.0)):
        if test.get(f"samples_{unit}"):
            case.add(metric, np.array(test[f"samples_{unit}"], dtype=float) * scale)
        else:  # the tables do not say how many repeats there were
            mean, spread = (float(test[f"{name}_{unit}"]) * scale for name in ("avg", "stddev"))
            case.add(metric, mean, spread=spread)
    return case


def _spelled(value: Any) -> str:
    """One spelling for JSON's `true`, the CSV's `1` and a spreadsheet's `1.0`."""
    text = str(value).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text.lower(), text)
