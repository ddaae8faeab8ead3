"""Outputs that replace the previous file only once they are whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxbench.errors import OnnxBenchError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft's path to write to, and move it to `path` if the block ends well."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{secrets.token_hex(4)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OnnxBenchError(f"{path}: cannot be written ({error.strerror or error}).") from error
