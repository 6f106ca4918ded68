"""Which shifts a scenario may put on which task."""

import pytest

from shiftbench import InputError
from shiftbench.suite.scenario.planning import plan


def study(scenario, task, trained="", deployed=""):
    tables = f'[[tasks]]\nname = "{task}"\n{trained}\n[[agents]]\nname = "zero"\n[deploy]\n'
    return plan(scenario(tables + deployed))


@pytest.mark.parametrize(
    ("task", "trained", "deployed", "message"),
    [
        ("target", "", "gravity_scale = 2", "offers damping_scale, mass_scale, motor_scale"),
        ("target", "action_noise_var = 1", "", "use action_replace"),
        ("pendulum", "", "sweep.fail_share = [0, 0.1]", "single agent"),
        ("pendulum", "message_loss = 0.1", "", "no neighbours"),
        ("pendulum", "", "leave_share = 0.1", "cannot be removed"),
        ("gymnasium:MountainCarContinuous-v0", "", "mass_scale = 2", "no change of dynamics"),
        ("pendulum", "", "distractors = 1", r"in \[\[tasks\]\], because it changes the width"),
        ("pendulum", "", "reward_noise_var = 1", "sees no rewards"),
        ("pendulum", "", 'attack = "search"', "does nothing without attack_eps"),
        ("pendulum", "mass_scale = [2, 1]", "", r"range \[low, high\]"),
        ("pendulum", "mass_scale = 0", "", "greater than 0"),
        ("pendulum", "", "obs_delay = 0.5", "integer"),
    ],
)
def test_what_does_not_apply_is_refused(scenario, task, trained, deployed, message):
    with pytest.raises(InputError, match=message):
        study(scenario, task, trained, deployed)


def test_a_deploy_shift_goes_to_the_tasks_that_have_it(scenario):
    swept = 'sweep.attack = ["pgd", "search"]\nsweep.attack_eps = [0, 1]\ngravity_scale = 2'
    swarm, pendulum = study(scenario, "target", '[[tasks]]\nname = "pendulum"', swept)[:2]
    attacks = [{}, {"attack_eps": 1}, {"attack_eps": 1, "attack": "search"}]
    assert [each.shifts for each in swarm.conditions] == attacks
    assert [each.shifts for each in pendulum.conditions][1:] == [
        {"gravity_scale": 2} | each for each in attacks
    ]
