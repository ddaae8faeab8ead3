"""GoogleTest XML and JSON: each test becomes one flat record of strings."""

from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from onnxbench.readers.file import MAX_NESTING, File, opens_with
from onnxbench.readers.gtest_records import FAILURE, SKIP, SUITE, Record, to_results
from onnxbench.readers.results import Options, Results

_CHUNK = 2**20
_TALLIES = {"tests", "failures", "disabled", "errors", "skipped", "time", "name", "testsuites"}


def matches(file: File) -> bool:
    if opens_with(file.head, b"<"):
        return b"<testsuite" in file.head
    return opens_with(file.head, b"{") and b'"testsuites"' in file.head


def read(file: File, options: Options) -> list[Results]:
    root: dict[str, Any] = {}
    batches = _xml_tests(file, root) if opens_with(file.head, b"<") else _json_tests(file, root)
    results = to_results(batches, root, hidden=_TALLIES)
    stated = int(root.get("failures") or 0) + int(root.get("errors") or 0)
    if stated and not any(status == "failed" for status, _ in results.problems.values()):
        raise file.damaged(f"it counts {stated} failures, but no test in it failed")
    return [results]


def _json_tests(file: File, root: dict[str, Any]) -> Iterator[list[Record]]:
    root.update(file.json())
    for suite in root["testsuites"]:
        tests = suite.get("testsuite", [])
        for test in tests:
            test[SUITE] = str(suite["name"])
            if failures := test.pop("failures", None):
                test[FAILURE] = "\n".join(failure["failure"] for failure in failures)
            if skips := test.pop("skipped", None):
                test[SKIP] = "\n".join(skip["message"] for skip in skips)
        yield tests


def _xml_tests(file: File, root: dict[str, Any]) -> Iterator[list[Record]]:
    """Stream the tests in batches, so that a large file is never held as a tree."""
    parser = expat.ParserCreate("utf-8")
    parser.ordered_attributes = True
    tests: list[Record] = []
    closed: list[str] = []  # filled without a Python call, and read only at the rarer tags
    current: Record = root
    suite, depth = "", 0

    def start(tag: str, attributes: list[str]) -> None:
        nonlocal current, suite, depth
        if tag == "property" and attributes[0] == "name" and len(attributes) == 4:
            current[attributes[1]] = attributes[3]
            return
        depth += 1 - len(closed) + closed.count("property")
        if depth > MAX_NESTING:
            raise ValueError(f"nested deeper than the limit of {MAX_NESTING} levels")
        if "testcase" in closed:
            current = {}  # properties outside a test are not results
        closed.clear()
        if tag == "properties":
            return
        given = dict(zip(attributes[::2], attributes[1::2], strict=True))
        if tag == "testcase":
            current = given
            current[SUITE] = given.get("classname") or suite
            tests.append(current)
        elif tag == "property":
            depth -= 1
            current[given["name"]] = given.get("value", "")
        elif tag in ("failure", "error"):
            current[FAILURE] = f"{current.get(FAILURE, '')}\n{given.get('message', tag)}".strip()
        elif tag == "skipped":
            current[SKIP] = given.get("message", "")
        elif depth == 1:
            root.update(given)
        elif tag == "testsuite":
            current, suite = {}, given.get("name", "")

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"it declares the XML entity {name!r}, and entities are never expanded")

    parser.StartElementHandler = start
    parser.EndElementHandler = closed.append
    parser.EntityDeclHandler = refuse_entity
    data = memoryview(file.utf8())
    try:
        # Blank lines above the declaration are harmless, but expat refuses them.
        for at in range(file.head.index(b"<"), len(data), _CHUNK):
            parser.Parse(data[at : at + _CHUNK], False)
            yield tests[:-1]  # the last may still be open
            del tests[:-1]
        parser.Parse(b"", True)
    except (expat.ExpatError, ValueError) as error:
        cause = str(error).partition(": line ")[0]
        raise file.damaged(cause, parser.CurrentLineNumber) from None
    yield tests
