"""One module per format. Each has `matches(file)` and `read(file, options)`."""

import csv
import os
import re
import zipfile
import zlib
from types import ModuleType
from typing import NamedTuple

from onnxbench.collector import collector_paused
from onnxbench.errors import OnnxBenchError
from onnxbench.readers import (
    genai_e2e,
    google_benchmark,
    gtest,
    llama_bench,
    mlu_log,
    olive,
    openvino,
    optimum,
    ort_perf_test,
    ort_profile,
    pytest_benchmark,
    table,
    trtexec,
)
from onnxbench.readers.file import File, damage_at, opens_with
from onnxbench.readers.results import Options, Results

# The first that matches reads the file. Any other table comes after all of these.
READERS: tuple[ModuleType, ...] = (
    gtest,
    google_benchmark,
    pytest_benchmark,
    olive,
    ort_profile,
    trtexec,
    genai_e2e,
    optimum,
    llama_bench,
    openvino,
    mlu_log,
    ort_perf_test,
)
SAVED = "saved"  # the format of any Parquet file that `save` wrote; the loader reads those itself
SAVED_MARK = b"onnxbench_format"

# The characters that such a file can begin with. Sound workbooks and Parquet never get that far.
_OPENINGS = {
    ".json": b'{["/0123456789',
    ".jsonl": b'{["',
    ".xml": b"<",
    ".xlsx": b"",
    ".parquet": b"",
}
_COMMENT = re.compile(rb"(?:^|[\s,{])(?://|/\*)")
# What a reader raises when a file has its format's marks, but not its shape.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, csv.Error)
_UNZIPPING = (EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError)


class Outcome(NamedTuple):
    """A file's format ("" if it is not a results file) and results, or why it was not read."""

    format: str
    results: list[Results]
    error: str = ""


@collector_paused()
def read_files(paths: list[str], options: Options, folder: str = "") -> list[Outcome]:
    outcomes = []
    for path in paths:
        try:
            outcomes.append(_read(os.path.join(folder, path) if folder else path, options))
        except OnnxBenchError as error:
            outcomes.append(Outcome("", [], str(error)))
    return outcomes


def _read(path: str, options: Options) -> Outcome:
    try:
        file = File(path)
        if file.head.startswith(b"PAR1") and _is_saved(path):
            return Outcome(SAVED, [])
        reader = None if file.binary else next((one for one in READERS if one.matches(file)), None)
        if reader is None and table.matches(file, options):
            reader = table
        if reader is None:
            _refuse_if_cut_off(file)
            return Outcome("", [])
        found = reader.read(file, options)
        if any(not results.columns and not results.problems for results in found):
            raise file.error("it holds no results. Check that the run included any cases.")
        return Outcome(reader.__name__.rpartition(".")[2] if found else "", found)
    except (*_MALFORMED, *_UNZIPPING) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise damage_at(path, cause) from error
    except OSError as error:
        raise OnnxBenchError(f"{path}: cannot be read ({error.strerror or error}).") from error


def _is_saved(path: str) -> bool:
    import pyarrow.parquet as pq

    return SAVED_MARK in (pq.read_metadata(path).metadata or {})


def _refuse_if_cut_off(file: File) -> None:
    """A file cut before its format shows must not be passed over as something else."""
    head = file.head.strip()
    if file.named(*_OPENINGS, ".csv", ".tsv") and not head.strip(b"\0"):
        raise file.error("the file is empty. Write it again from a complete run.", 1)
    if any(
        file.named(suffix) and not opens_with(head, first) for suffix, first in _OPENINGS.items()
    ):
        raise file.damaged("it does not begin as such a file does", 1)
    if file.small and file.named(".json", ".jsonl"):
        try:
            file.records()
        except OnnxBenchError as error:
            # Settings files with comments or trailing commas are not JSON, but are whole.
            if not (_COMMENT.search(head) or "trailing comma" in str(error)):
                raise
    elif file.named(".csv", ".tsv") and (
        b"\0" in head or b"\n" not in file.head.replace(b"\r", b"\n")
    ):
        raise file.damaged("it has NUL bytes, or ends in its first line", head.count(b"\n") + 1)
    elif file.small and file.named(".xml") and b"</" not in head and not head.endswith(b"/>"):
        raise file.damaged("no element is closed", head.count(b"\n") + 1)
