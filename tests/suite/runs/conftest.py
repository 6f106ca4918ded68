"""The sweep that these tests disturb."""

import os
from pathlib import Path

import pytest

import shiftbench
from tests.suite.runs.sweeping import Pause, table

SWEEP = """
seeds = [100, 101, 102]
steps = 10_000

[[tasks]]
name = "pendulum"

[[agents]]
name = "ppo"
hidden = 8

[[agents]]
name = "random"

[deploy]
episodes = 3
obs_noise_var = 0.1
"""


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """The scenario, and its table when nothing disturbs it."""
    home = tmp_path_factory.mktemp("sweep")
    (home / "sweep.toml").write_text(SWEEP)
    shiftbench.run(home / "sweep.toml", home / "calm")
    return home / "sweep.toml", table(home / "calm")


@pytest.fixture
def pause(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("pause")
    monkeypatch.setenv("PAUSE_FOLDER", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "pausing"), prepend=os.pathsep)
    yield (pause := Pause(folder))
    pause.release()
