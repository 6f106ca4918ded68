"""Which shifts a scenario may put on which task."""

import pytest

import shiftbench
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
        ("pendulum", "", "obs_delay = [0.5, 2]", "obs_delay = 0.5: .*integer"),
        ("pendulum", "", "obs_delay = [1, 2, 3]", "write sweep.obs_delay"),
        ("pendulum", "", "obs_delay_start = 5", "does nothing without obs_delay"),
        ("pendulum", "", "obs_delay = 1\nobs_delay_start = -1", "obs_delay_start = -1"),
        ("pendulum", "", "obs_delay = 1\nobs_delay_start = 200", "would never begin"),
        ("target", "obs_delay = 1\nobs_delay_start = 60", "", "training episodes .* have 50 steps"),
        *(
            (
                "gymnasium:Swimmer-v5",
                "",
                f"{factor}_scale = 2",
                "changes nothing that the simulator",
            )
            for factor in ("friction", "gravity", "damping")
        ),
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


TASKS = """
import jax.numpy as jnp
from shiftbench import Box, Obs, Outcome, ScalableTask, Spec

class Boastful(ScalableTask):
    spec = property(lambda self: Spec(1, Box((-1.0,), (1.0,)), 1, 5, 5))
    own_shifts = property(lambda self: {"mass_scale", "friction_scale", "leave_share"})
    def reset(self, key): return jnp.zeros(1, int)
    def present(self, readings): return Obs.alone(readings.astype(float))
    def scaled_step(self, key, state, action, scales):
        return state + 1, Outcome(action[0] / scales.mass, jnp.array(False))
"""


@pytest.mark.parametrize(
    ("deployed", "message"),
    [
        ("friction_scale = 2", "changes nothing that the simulator does"),
        ("leave_share = 0.5", "does not define `retain`"),
        ("obs_noise_var = 1", "none of its readings is a real number"),
        ("attack_eps = 1", "none of its readings is a real number"),
    ],
)
def test_a_users_task_refuses_the_shifts_that_could_not_act_on_it(scenario, deployed, message):
    scenario(TASKS, "mine.py")
    assert len(study(scenario, "mine.py:Boastful", "", "mass_scale = 2")[0].conditions) == 2
    with pytest.raises(InputError, match=message):
        study(scenario, "mine.py:Boastful", "", deployed)


@pytest.mark.parametrize("options", [{"envs": 1e9}, {"buffer": 1e12}])
def test_a_size_that_jax_cannot_count_is_refused_by_a_dry_run(options):
    with pytest.raises(InputError, match="too large"):
        shiftbench.dry_run("single", overrides={"agents": {"name": "sac", **options}})
