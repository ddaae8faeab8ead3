"""The examples in the README and docs/ run, each page's in order, in a folder that has data/."""

import os
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest

import onnxbench as ob
from tests.support import ROOT, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:<!-- (\w+) -->\n)?```(\w+)\n(.*?)```", re.S)
HEAVY = [page for page in PAGES if "<!-- full -->" in page.read_text()]


def run_page(page, marks, here):
    os.symlink(ROOT / "data", here / "data")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    names = {}
    for mark, language, code in BLOCK.findall(page.read_text()):
        if mark not in marks:
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml":
            write(here / "budget.toml", code)
        elif language == "sh":
            for command in re.findall(r"^onnxbench .*", code.replace("\\\n", ""), re.M):
                done = subprocess.run(
                    command,
                    shell=True,
                    env={**os.environ, "PATH": path},
                    capture_output=True,
                    text=True,
                )
                assert done.returncode in (0, 1), f"{command}\n{done.stderr}"
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, here):
    run_page(page, {""}, here)


@pytest.mark.full
@pytest.mark.parametrize("page", HEAVY, ids=lambda page: page.name)
def test_examples_that_need_downloads_run(page, here):
    run_page(page, {"", "full"}, here)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_public_name_has_a_docstring():
    assert [name for name in ob.__all__ if not getattr(ob, name).__doc__] == []
