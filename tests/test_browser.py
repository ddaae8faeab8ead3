"""In headless Chromium, against the offline pages and a real JupyterLab on this machine."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import AWKWARD, ROOT, write, write_benchmark

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def browser():
    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert path, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


def opened(browser, *arguments):
    """The report's page, and a list that collects whatever should not happen on it."""
    subprocess.run(
        [sys.executable, "-m", "onnxbench", *map(str, arguments), "-o", "r.html"], check=False
    )
    page, faults = browser.new_page(viewport={"width": 1150, "height": 800}), []
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.goto(f"file://{os.path.abspath('r.html')}")
    return page, faults


@pytest.mark.parametrize("name", ["compare", "discrepancy", "generation", "operators", "history"])
def test_a_report_is_offline_and_its_table_sorts_and_searches(browser, here, name):
    page, faults = opened(browser, "report", name)
    expect(page.locator(".ob-head")).to_be_in_viewport()
    table = page.locator(".ob:has(.ob-bar):has(th.ob-case)").last
    cells, heading = table.locator("td.ob-case"), table.get_by_role("button", name="case")
    heading.click()
    first = cells.first.inner_text()
    heading.click()
    assert cells.first.inner_text() != first
    table.get_by_label("Search").fill(first)
    assert all(first in row for row in table.locator("tbody tr").all_inner_texts())
    assert cells.count()
    table.get_by_label("Search").fill("no such text")
    expect(table).to_contain_text("No row matches")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert faults == []


def test_names_stay_text_and_numbers_sort_as_numbers(browser, here):
    times = dict(zip(AWKWARD, [900, 2e3, 30, 4e6, 5e4, 6], strict=True))
    old = write_benchmark(here / "old.json", times)
    page, faults = opened(
        browser, "compare", old, write_benchmark(here / "new.json", dict.fromkeys(times, 1e7))
    )
    table = page.locator(".ob:has(.ob-bar)").last
    table.get_by_role("button", name="baseline").click()
    assert list(dict.fromkeys(table.locator("td.ob-case").all_inner_texts())) == sorted(
        times, key=times.get
    )
    assert faults == []


@pytest.fixture
def lab(here):
    shutil.copy(ROOT / "notebooks/explore.ipynb", here)
    settings = here / "settings/@jupyterlab"
    write(settings / "apputils-extension/notification.jupyterlab-settings", {"fetchNews": "false"})
    write(settings / "notebook-extension/tracker.jupyterlab-settings", {"windowingMode": "none"})
    folders = {
        "JUPYTER_RUNTIME_DIR": "run",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "spaces",
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
    ]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    environment = {**os.environ, **{name: str(here / folder) for name, folder in folders.items()}}
    del environment["MPLBACKEND"]
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], env=environment)
    try:
        for _ in range(600):
            if [path for path in here.glob("run/jpserver-*.json") if path.stat().st_size]:
                break
            time.sleep(0.1)
        info = json.loads(next(here.glob("run/jpserver-*.json")).read_text())
        time.sleep(1)
        yield f"{info['url']}lab/tree/explore.ipynb?token={info['token']}"
    finally:
        server.terminate()
        server.wait(30)


def test_the_explorer_in_jupyterlab(browser, lab):
    page = browser.new_page(viewport={"width": 1400, "height": 1400})
    page.goto(lab)
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
    page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
    explorer = page.locator(".widget-vbox")
    expect(explorer).to_contain_text("BM_Reduce/64", timeout=90_000)
    expect(explorer.locator("img").first).to_be_visible()
    explorer.get_by_label("Verdict").select_option("missing")
    expect(explorer.locator("td.ob-case")).to_have_text(["BM_OnlyBase"], timeout=30_000)
    expect(explorer).to_contain_text("cmp.verdict == 'missing'")
    explorer.get_by_label("Verdict").select_option("worse")
    explorer.get_by_label("Case").select_option("BM_Stat")
    expect(explorer).to_contain_text("baseline.json", timeout=30_000)
    summary = page.locator(".ob:has(.ob-bar)").first
    summary.get_by_label("Search").fill("BM_Stat cpu_time")
    expect(summary.locator("tbody tr")).to_have_count(2)
