"""A stored result is reused only while it is true, and leaves the tables only if that is said."""

import numpy as np
import pytest
from safetensors.numpy import save_file

import shiftbench
from shiftbench.suite.runs.file_reads import with_files_read
from shiftbench.suite.scenario.planning import plan

pytestmark = pytest.mark.usefixtures("without_workers")

CODE = """
from pathlib import Path
import jax, jax.numpy as jnp, numpy as np
from shiftbench import Agent, Box, Outcome, Policy, Shift, Spec, Task

def weight(name):
    return float(np.load(Path(__file__).with_name(name + ".npy")))

class Paid(Task):
    spec = property(lambda self: Spec(1, Box((-99.0,), (99.0,)), 1, 1, 1))
    def reset(self, key): return jnp.zeros(1)
    def step(self, key, state, action):
        return state, Outcome(weight("wage") * action[0], jnp.array(True))

class Push(Policy):
    force: jax.Array
    def act(self, key, memory, obs): return None, self.force

class Loaded(Agent):
    gain: float = 1.0
    def init(self, key, spec): return Push(jnp.full((1, 1), self.gain * weight("w")))
    def policy(self, state): return state

class Help(Shift):
    acts_on = "action"
    strength: float = 0.0
    def apply(self, key, memory, signal, context):
        return None, signal + self.strength * weight("help")
"""
STUDY = """
seeds = 1
shifts.help = "mine.py:Help"
tasks = {name = "mine.py:Paid"}
agents = {name = "mine.py:Loaded", label = "Mine"}
deploy = {episodes = 4, help = 1}
"""


@pytest.fixture
def run(scenario, tmp_path):
    """Runs the study, and gives all the rows of its folder. A return is wage x (w + help)."""
    scenario(CODE, "mine.py")
    for name in ("wage", "w", "help"):
        np.save(tmp_path / name, 1.0)

    def run(name="study.toml", **changes):
        shiftbench.run(scenario(STUDY, name), tmp_path / "out", overrides=changes)
        return shiftbench.load(tmp_path / "out").rows

    return run


def test_a_file_that_an_agent_a_task_or_a_shift_reads_counts_as_its_source(run, tmp_path, caplog):
    first = run()
    assert first["return"].tolist() == [1, 2]
    np.save(tmp_path / "help", 5.0)
    helped = run()
    assert helped["return"].tolist() == [1, 6]
    assert set(helped.run) == set(first.run)
    assert "or a shift's, changed, so new rows replace 1 earlier" in caplog.text
    np.save(tmp_path / "w", 2.0), np.save(tmp_path / "wage", 3.0)
    changed = run()
    assert changed["return"].tolist() == [6, 21]
    assert set(changed.task_source) != set(first.task_source)
    assert "a file that it reads, changed, so new rows replace 2 earlier" in caplog.text


@pytest.fixture
def untraced(monkeypatch):
    """Spares the process that looks for the files that code reads."""
    monkeypatch.setattr(shiftbench.suite.runs.runner, "with_files_read", lambda entries, _: entries)


def test_a_quick_look_keeps_the_rows_with_more_episodes(run, untraced):
    run()
    rows = run(**{"deploy.episodes": 2})
    assert sorted(zip(rows.episodes, rows["return"], strict=True)) == [
        (2, 1),
        (2, 2),
        (4, 1),
        (4, 2),
    ]


def test_two_scenarios_with_one_label_and_other_settings_both_keep_their_rows(run, untraced):
    run()
    run("other.toml", **{"agents.gain": 10})
    assert sorted(run()["return"]) == [1, 2, 10, 11]


INDIRECT = """
import importlib
from safetensors.numpy import load_file

def weight(name):
    if name == "wage":
        return importlib.import_module("by_name").WAGE
    return float(load_file(Path(__file__).parent / "weights" / f"{name}.st")["w"])
"""


def test_modules_imported_by_name_and_paths_that_are_put_together_count(
    scenario, tmp_path, monkeypatch
):
    """Neither is in an import statement, a string literal or a call of Python's `open`."""
    scenario(CODE + INDIRECT, "mine.py")
    (tmp_path / "weights").mkdir()
    monkeypatch.syspath_prepend(tmp_path)

    def sources(wage, weight):
        scenario(f"WAGE = {wage}", "by_name.py")
        save_file({"w": np.array(weight)}, tmp_path / "weights/w.st")
        (entry,) = with_files_read(plan(scenario(STUDY), {"deploy": {}}), tmp_path)
        return entry.config.source, entry.config.task_source

    first, heavier = sources("1", 1.0), sources("1  # the same", 2.0)
    assert (first[0] == heavier[0], first[1] == heavier[1]) == (False, True)
    assert sources("10", 2.0)[1] != first[1]
