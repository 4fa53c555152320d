"""`cargo test -p graphferry --test worker python` runs these tests, with a binary and a NebulaGraph space."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def here(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A current folder with the example `shop`."""
    shutil.copytree(REPOSITORY / "examples/shop", tmp_path / "shop", ignore=shutil.ignore_patterns("*.graph"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def space() -> str:
    """A URL with a password."""
    return os.environ["GRAPHFERRY_TEST_SPACE"]
