"""The scores that the swarm agents must reach with their defaults, as medians over seeds."""

import pytest

pytestmark = pytest.mark.slow


def test_the_script_solves_every_size(rows):
    success = rows("scripted").dropna(subset="success").success
    assert len(success) == 12
    assert success.min() >= 0.8


def test_every_learner_closes_most_of_the_gap_from_random_to_scripted(rows):
    returns = rows("swarm").pivot_table("return", ["task", "train_n"], "agent", "median")
    floor, ceiling = returns.pop("random"), returns.pop("scripted")
    closed = returns.sub(floor, axis=0).div(ceiling - floor, axis=0)
    assert closed.shape == (8, 7)
    assert closed.min(axis=None) >= 0.7


def test_skarl_transfers_to_256_agents_on_coverage_and_line(rows):
    deployed = rows("transfer").query("agent == 'skarl' and deploy_n == 256")
    assert deployed.groupby("task").success.median()[["coverage", "line"]].min() >= 0.85


def test_skarl_on_target(rows):
    only = {"tasks": {"name": "target"}, "agents": {"name": "skarl"}}
    found = rows("transfer", seeds=[100, 101, 102, 103, 104], **only)
    medians = found.groupby("deploy_n")[["success", "collisions"]].median()
    assert medians.index.tolist() == [16, 256]
    assert medians.success.min() >= 0.97
    assert medians.collisions.max() <= 1.5


def test_qmix_does_as_well_as_jaxmarls_own(rows):
    assert rows("jaxmarl")["return"].median() >= -15
