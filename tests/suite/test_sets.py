import pytest

from shiftbench import InputError
from shiftbench.suite.scenario.planning import plan

SWARM = 'tasks = {name = "target", n_agents = 4}\nagents = {name = "vdn"}\n'
CONTROL = 'seeds = [7]\ntasks = {name = "pendulum"}\nagents = {name = "ppo"}\n'


@pytest.fixture
def both(scenario):
    scenario(SWARM, "swarm.toml"), scenario(CONTROL, "control.toml")
    return scenario('parts = ["swarm.toml", "control.toml"]')


def test_a_set_is_its_parts(both):
    assert plan(both) == plan(both.with_name("swarm.toml")) + plan(both.with_name("control.toml"))


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({"tasks": ["pendulum"]}, {("pendulum", "ppo")}),
        ({"agents": ["sac"]}, {("pendulum", "sac")}),
        (
            {"agents": ["qmix", "zero"]},
            {("target", "qmix"), ("target", "zero"), ("pendulum", "zero")},
        ),
    ],
)
def test_a_choice_skips_the_parts_that_it_does_not_suit(both, chosen, expected):
    assert {(e.config.task, e.label) for e in plan(both, **chosen)} == expected


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"tasks": ["lqr"]}, "unknown task of this scenario 'lqr'"),
        ({"tasks": ["target"], "agents": ["sac"]}, "sac cannot run on target: it needs a single"),
    ],
)
def test_a_choice_that_suits_no_part_is_refused(both, chosen, cause):
    with pytest.raises(InputError, match=cause):
        plan(both, **chosen)


def test_a_choice_skips_the_tasks_of_a_lone_scenario_likewise():
    assert {(e.config.task, e.label) for e in plan("smoke", agents=["sac"])} == {
        ("pendulum", "sac")
    }


def test_a_run_in_two_parts_trains_once_and_meets_all_their_conditions(scenario):
    for size in (8, 16):
        scenario(f"seeds = 1\n{SWARM}deploy = {{n_agents = {size}}}", f"{size}.toml")
    (entry,) = plan(scenario('parts = ["8.toml", "16.toml"]'))
    assert sorted(each.n_agents for each in entry.conditions) == [4, 8, 16]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('parts = ["swarm.toml", "short.toml"]', "short.toml: another part gives the label 'vdn'"),
        ('parts = ["absent.toml"]', "no such file"),
        ('parts = ["study.toml"]', "this is a set"),
        ('parts = ["smoke"]\nseeds = 3', "unknown key 'seeds'"),
    ],
)
def test_faults_are_named(scenario, text, cause):
    scenario(SWARM, "swarm.toml"), scenario(f"steps = 800\n{SWARM}", "short.toml")
    with pytest.raises(InputError, match=cause):
        plan(scenario(text))
