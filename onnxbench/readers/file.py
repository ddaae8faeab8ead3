"""One input file, as bytes, lines or JSON, within the stated limits."""

import gzip
import os
import re
from typing import Any

import jiter

from onnxbench.errors import OnnxBenchError

MAX_BYTES = 4 * 2**30
# Results shrink up to about 100 times under gzip. Far beyond that is a decompression bomb.
MAX_EXPANSION, FREE_EXPANSION_BYTES = 300, 64 * 2**20
MAX_NESTING = 200  # also jiter's own limit
HEAD_BYTES = 64 * 1024

_GZIP = b"\x1f\x8b"
_ZIP_OR_PARQUET = (b"PK\x03\x04", b"PAR1")
COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CI_STAMP = re.compile(
    r"^\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]? ", re.M
)


def error_at(path: str, cause: str, line: int | None = None) -> OnnxBenchError:
    return OnnxBenchError(f"{path}{f':{line}' if line else ''}: {cause}")


def damage_at(path: str, cause: object, line: int | None = None) -> OnnxBenchError:
    remedy = "Write the file again from a complete run."
    return error_at(path, f"cut off or malformed ({cause}). {remedy}", line)


class File:
    """A file whose first bytes, `head`, tell its format. The rest is read only when asked for."""

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb", buffering=0) as stream:
            self._start = stream.read(HEAD_BYTES)
        self._gzipped = self._start.startswith(_GZIP)
        if self._gzipped:
            with gzip.open(path) as unzipped:
                self._start = unzipped.read(HEAD_BYTES)
        self.small = len(self._start) < HEAD_BYTES
        self.binary = self._start.startswith(_ZIP_OR_PARQUET)
        self.head = self._start if self.binary else _utf8(self._start)

    def named(self, *suffixes: str) -> bool:
        return self.path.lower().removesuffix(".gz").endswith(suffixes)

    def error(self, cause: str, line: int | None = None) -> OnnxBenchError:
        return error_at(self.path, cause, line)

    def damaged(self, cause: object, line: int | None = None) -> OnnxBenchError:
        return damage_at(self.path, cause, line)

    def raw(self) -> bytes:
        """The whole content, decompressed."""
        if self.small:
            return self._start
        size = os.path.getsize(self.path)
        if size > MAX_BYTES:
            raise self.error(f"larger than the limit of {MAX_BYTES >> 30} GiB. Split it.")
        if not self._gzipped:
            with open(self.path, "rb") as stream:
                return stream.read()
        limit = min(MAX_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size))
        with gzip.open(self.path) as unzipped:
            data = unzipped.read(limit + 1)
        if len(data) > limit:
            raise self.error(
                f"expands past its limit of {limit >> 20} MiB. If it is sound, decompress it first."
            )
        return data

    def utf8(self) -> bytes:
        return self.head if self.small else _utf8(self.raw())

    def lines(self) -> list[str]:
        """The lines of console output, without colour codes and CI timestamps."""
        text = COLOUR.sub("", self.utf8().decode()).replace("\u00a0", " ")
        text = "\n".join(line.rstrip(" ") for line in text.splitlines())
        return _CI_STAMP.sub("", text).split("\n")

    def json(self) -> Any:
        return self._parse(self.utf8(), 1)

    def records(self) -> list[Any]:
        """The items of a JSON array, or of JSON lines."""
        data = self.utf8()
        if not is_json_lines(self.head):
            parsed = self._parse(data, 1)
            return parsed if isinstance(parsed, list) else [parsed]
        lines = enumerate(data.splitlines(), 1)
        return [self._parse(line, number) for number, line in lines if line.strip()]

    def _parse(self, data: bytes, first_line: int) -> Any:
        try:
            return jiter.from_json(data)
        except ValueError as error:
            cause, _, place = str(error).partition(" at line ")
            if "recursion" in cause:
                cause = f"nested deeper than the limit of {MAX_NESTING} levels"
            raise self.damaged(cause, first_line + int((place or "1").split()[0]) - 1) from None


def is_json_lines(head: bytes) -> bool:
    first, _, rest = head.lstrip().partition(b"\n")
    return first[:1] == b"{" and first.rstrip()[-1:] == b"}" and rest.lstrip()[:1] == b"{"


def opens_with(head: bytes, characters: bytes) -> bool:
    """Whether the first character that is not white space is one of these."""
    first = head[:512].lstrip()[:1]
    return bool(first) and first in characters


def _utf8(data: bytes) -> bytes:
    if data.isascii():  # already UTF-8: spare a large file two copies
        return data
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return (text or "").encode()
