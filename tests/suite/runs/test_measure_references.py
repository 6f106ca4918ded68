"""Measuring the scores that results are normalised by."""

from typing import ClassVar

import jax.numpy as jnp
import pytest

import shiftbench
from shiftbench import Box, InputError, Outcome, Spec, Task
from shiftbench.suite.runs.measure_references import measure
from shiftbench.suite.store import references

SOURCE = '''
import jax.numpy as jnp
from shiftbench import Box, Outcome, Spec, Task

class Push(Task):
    """One step, which pays for pushing."""

    gain: float = 1.0

    @property
    def spec(self):
        return Spec(1, Box((0.0,), (1.0,)), 1, 1, 1, scripted=lambda obs: obs.own)

    def reset(self, key):
        return jnp.ones(1)

    def step(self, key, state, action):
        return state, Outcome(self.gain * (action[0] == 1), jnp.array(False))
'''


class Reach(Task):
    """One step, whose return is -action and whose metric is the action."""

    ranked_by: ClassVar[str] = "reach"

    @property
    def spec(self):
        actions = Box((0.0,), (1.0,))
        return Spec(1, actions, own_width=1, horizon=1, test_horizon=1, scripted=lambda o: o.own)

    def reset(self, key):
        return jnp.ones(1)

    def step(self, key, state, action):
        return action[0], Outcome(-action[0], jnp.array(False))

    def metrics(self, state):
        return {"reach": state[0]}


def test_references_are_in_the_metric_that_the_task_is_ranked_by():
    found = measure("reach", Reach())
    assert (found.ranked_by, found.scripted, found.top) == ("reach", 1, None)
    assert found.floor == pytest.approx(-min(found.zero, found.random))


def test_ranking_by_a_metric_that_the_task_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(Reach, "ranked_by", "raech")
    with pytest.raises(InputError, match="which are reach, return"):
        measure("reach", Reach())


def test_a_shift_made_as_a_task_option_is_not_measured_again(tmp_path, monkeypatch):
    """The script's return is the gain, and that of zero and random is 0."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "push.py").write_text(SOURCE)
    changes = {"deploy.gain": 0.5, "deploy.episodes": 1}
    results = shiftbench.evaluate(
        lambda obs: obs, "push.py:Push", "out", label="a", overrides=changes
    )
    assert results.rows.normalised.tolist() == [1, 0.5]
    (stored,) = results.entries[0][0].references()
    assert (stored.task_options, stored.task_source) == ({"gain": 1}, results.rows.task_source[0])


@pytest.mark.parametrize("name", ["pendulum", "lqr", "target", "coverage", "line", "move"])
def test_each_version_of_a_built_in_task_ships_a_top_with_its_source(name):
    task = shiftbench.make_task(name)
    records = references.shipped(name, task.version)
    assert task.dump() in [record.task_options for record in records]
    assert all(record.top > record.floor and record.top_source for record in records)
