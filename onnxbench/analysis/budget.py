"""Budgets: thresholds, limits and waivers by key pattern, from a TOML file."""

import os
import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated

import msgspec

from onnxbench.analysis.choices import check_threshold
from onnxbench.errors import OnnxBenchError

Limits = Mapping[str, float | str]
BudgetPath = str | os.PathLike[str] | None
Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    """Settings for the keys that match `pattern`, where `*` is any text and `?` one character."""

    pattern: Text
    threshold: int | float | None = None
    limits: dict[str, float | str] = {}


class Waiver(msgspec.Struct, forbid_unknown_fields=True):
    pattern: Text
    reason: Text
    expires: date
    metric: str | None = None


class Budget(msgspec.Struct, forbid_unknown_fields=True):
    threshold: int | float | None = None
    limits: dict[str, float | str] = {}
    allow_missing: bool = False
    allow_unsure: bool = False
    case: list[Rule] = []
    waiver: list[Waiver] = []

    @property
    def rules(self) -> list[Rule]:
        """Later ones override earlier ones."""
        return [Rule("*", self.threshold, self.limits), *self.case]


def read_budget(path: BudgetPath) -> Budget:
    if not isinstance(path, str | os.PathLike | None):
        raise OnnxBenchError(f"budget must be the path of a TOML file, not {path!r}.")
    if not path:
        return Budget()
    try:
        document = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
        budget = msgspec.convert(document, Budget)
        for rule in budget.rules:
            check_threshold(rule.threshold or 0.0)
    except msgspec.ValidationError as error:
        raise OnnxBenchError(
            f"{path}: {error}. A budget has {_settings(Budget)}; each [[case]] has "
            f"{_settings(Rule)}; each [[waiver]] has {_settings(Waiver)}."
        ) from None
    except (OSError, ValueError, RecursionError, OnnxBenchError) as error:
        raise OnnxBenchError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return budget


def _settings(table: type[msgspec.Struct]) -> str:
    return ", ".join(table.__struct_fields__)
