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


@pytest.mark.parametrize(
    ("agent", "least"), [("rsa2c-kme", 280), ("rsa2c-cme", 280), ("sac", 280), ("ppo", 230)]
)
def test_walker(rows, agent, least):
    returns = rows("walker").query("agent == @agent")["return"]
    assert returns.median() >= least
    assert returns.min() >= 200


@pytest.mark.parametrize(
    ("agent", "first_seed", "least"),
    [
        ("rsa2c-kme", 100, 3500),
        pytest.param("rsa2c-cme", 100, 3500, marks=pytest.mark.xfail(reason="it reaches 3316")),
        ("sac", 110, 4000),
        ("ppo", 110, 1300),
    ],
)
def test_ant(rows, agent, first_seed, least):
    found = rows("ant", agents={"name": agent}, seeds=[*range(first_seed, first_seed + 3)])
    assert found["return"].median() >= least


def test_the_gradient_attack_costs_far_more_than_uniform_noise_of_its_radius(rows):
    deploys = [{"attack_eps": 0.1, "attack": "pgd"}, {"obs_uniform_noise": 0.1}]
    found = rows("control", tasks={"name": "pendulum"}, agents={"name": "sac"}, deploy=deploys)
    returns = found.groupby("shift")["return"].mean()
    lost = returns[""] - returns
    assert lost["attack_eps=0.1"] > 5 * abs(lost["obs_uniform_noise=0.1"])
