"""Ladders from a scenario or `evaluate` to the scores: frozen, calibrated and borrowed."""

import numpy as np
import pytest

import shiftbench
from shiftbench import InputError
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.store.ladders import frozen_ladders

pytestmark = pytest.mark.usefixtures("without_workers")

CODE = """
import jax, jax.numpy as jnp
from shiftbench import Box, Outcome, Shift, Spec, Task

class Paid(Task):
    default_episodes = 2
    spec = property(lambda self: Spec(1, Box((-1.0,), (1.0,)), 1, 1, 1, scripted=push))
    def reset(self, key): return jnp.zeros(1)
    def step(self, key, state, action):
        return state, Outcome(jnp.maximum(action[0], 0), jnp.array(True))

def push(obs): return jnp.ones((1, 1))

class Sag(Shift):
    acts_on, cap = "action", 1.0
    strength: float = 0.0
    def apply(self, key, memory, signal, context): return None, signal - self.strength

class Endless(Sag):
    cap = None
"""
STUDY = """
seeds = 1
shifts.sag = "mine.py:Sag"
tasks = {name = "mine.py:Paid"}
agents = {name = "scripted"}
deploy = {ladders = ["sag"]}
"""


@pytest.fixture
def study(scenario, monkeypatch):
    """The task pays the action if that is positive, and the shift takes its strength off it."""
    for module in "runner", "external":
        monkeypatch.setattr(f"shiftbench.suite.runs.{module}.with_files_read", lambda e, _: e)
    scenario(CODE, "mine.py")
    return scenario(STUDY)


def test_a_users_shift_is_calibrated_once_and_other_folders_can_borrow_its_rungs(study, tmp_path):
    assert shiftbench.dry_run(study)[0].conditions == 6
    with pytest.raises(InputError, match="each shard would calibrate"):
        shiftbench.run(study, tmp_path / "out", shard="1/2")
    results = shiftbench.run(study, tmp_path / "out")
    rungs, floor = results.rows.dropna(subset="rung"), results.rows.floor_score[0]
    expected = (1 - floor) * np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    np.testing.assert_allclose(rungs.strength, expected, atol=0.01)
    assert results.robustness.robustness[0] == pytest.approx(0.5, abs=0.01)
    assert results.breaking_points.strength[0] == pytest.approx(expected[2], abs=0.01)

    def weaker(out, **changes):
        given = {"label": "weak", "scenario": study, "overrides": changes}
        task = f"{tmp_path / 'mine.py'}:Paid"
        rows = shiftbench.evaluate(lambda obs: [0.8], task, tmp_path / out, **given).rows
        return rows.strength.dropna().tolist()

    (tmp_path / "base.csv").write_bytes(to_csv(results.rows))
    assert weaker("out") == rungs.strength.tolist()
    assert weaker("borrowed", **{"deploy.ladders_from": "base.csv"}) == rungs.strength.tolist()
    assert weaker("alone")[-1] < rungs.strength.max() - 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"deploy.ladders": ["dealy"]}, "did you mean 'delay'"),
        ({"deploy.ladders": "size"}, "has no ladder of size"),
        ({"deploy": {"spreads": [1]}}, "does nothing without ladders"),
        ({"deploy.spreads": [1, 2]}, "has 2 numbers, and an agent 1"),
        ({"shifts.sag": "mine.py:Endless"}, "must set `cap`"),
        ({"deploy.ladders_from": "gone.csv"}, "gone.csv is not a folder or a file"),
    ],
)
def test_bad_input_is_named(study, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        shiftbench.run(study, tmp_path / "out", overrides=changes)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("task", sorted({each.task for each in frozen_ladders()}))
def test_a_task_with_frozen_ladders_has_them_all(task):
    tasks = {"name": task, "n_agents": 4} if task in ("target", "coverage") else {"name": task}
    changes = {"tasks": tasks, "agents": {"name": "zero"}, "deploy.ladders": True, "seeds": 1}
    (entry,) = plan("single", changes)
    assert not entry.uncalibrated
    assert len(entry.conditions) == 1 + 5 * sum(bool(each.strengths) for each in entry.ladders)


def test_a_function_with_state_meets_every_ladder_but_the_adversarys(tmp_path, caplog):
    calls = []

    def counting(obs):
        calls.append(obs)
        return [len(calls) % 3 - 1.0]

    given = {"label": "a", "ladders": ["adversary", "noise"], "overrides": {"deploy.episodes": 1}}
    results = shiftbench.evaluate(counting, "pendulum", tmp_path, **given)
    assert set(results.breaking_points.family) == {"noise"}
    assert "the adversary's ladder is left out" in caplog.text
