import re

import pytest

from tests.support import ROOT

SHARED = {"errors", "schema", "units", "order", "atomic", "collector"}
MAY_IMPORT = {
    "readers": set(),
    "loading": {"readers"},
    "analysis": set(),
    "views": {"analysis"},
    "runtime": {"readers", "loading", "analysis"},
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    source = "\n".join(path.read_text() for path in (ROOT / "onnxbench" / layer).rglob("*.py"))
    imported = set(re.findall(r"^\s*from onnxbench(?:\.| import )(\w+)", source, re.M))
    assert imported <= SHARED | MAY_IMPORT[layer] | {layer}
    assert layer == "runtime" or not re.search(r"(import|from) onnxruntime\b", source)


def test_no_two_modules_have_one_name():
    names = [path.stem for path in (ROOT / "onnxbench").rglob("[!_]*.py")]
    assert len(names) > 100
    assert sorted(names) == sorted(set(names))
