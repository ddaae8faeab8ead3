"""Which rows of a table failed or were skipped, from however many columns say so."""

from onnxbench.readers.headers import plain
from onnxbench.readers.table_columns import ABSENT, BAD_IF_SET, Layout, Table

_GOOD = {"", "ok", "pass", "passed", "success", "succeeded", "completed", "done", "true", "yes"}
_GOOD |= {"1", "1.0"}
_UNSET = ABSENT | {"false", "no", "0", "0.0", "nan"}
_SKIPPED = {"skip", "skipped", "notrun", "disabled"}


def statuses(table: Table, layout: Layout) -> tuple[list[str], list[str]]:
    """Each row's status and note. What is not known to be good fails, so it cannot pass unseen."""
    notes = list(table.columns[layout.roles["note"]] if "note" in layout.roles else table.blank)
    found = ["ok"] * len(notes)
    for at in layout.outcomes:
        name = plain(table.header[at])
        for row, cell in enumerate(table.columns[at]):
            if cell.lower() in (_UNSET if name in BAD_IF_SET else _GOOD) or found[row] == "failed":
                continue
            if cell.lower() in _SKIPPED:
                found[row] = "skipped"
            else:
                found[row], notes[row] = "failed", notes[row] or f"{name} is {cell!r}"
    return found, notes
