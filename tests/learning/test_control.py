"""The scores that the control agents must reach with their defaults, as medians over seeds."""

import pytest

pytestmark = pytest.mark.slow


def medians(rows):
    return rows.groupby(["task", "agent"])["return"].median()


@pytest.mark.parametrize(
    ("agent", "least"), [("rsa2c-kme", -143), ("rsa2c-cme", -143), ("sac", -145), ("ppo", -165)]
)
def test_pendulum(rows, agent, least):
    assert medians(rows("control"))["pendulum", agent] >= least


@pytest.mark.parametrize(
    ("agent", "excess"), [("rsa2c-kme", 0.05), ("rsa2c-cme", 0.05), ("sac", 0.05), ("ppo", 0.1)]
)
def test_lqr(rows, agent, excess):
    returns = medians(rows("control"))["lqr"]
    assert returns[agent] / returns["scripted"] <= 1 + excess


def test_rsa2c_beats_the_references_on_tasks_that_it_was_not_tuned_on(rows):
    for _, task in rows("untuned").groupby("task"):
        returns = task.groupby("agent")["return"]
        assert returns.min()["rsa2c-kme"] > 2 * returns.max()[["zero", "random"]].max()
