import os

import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
