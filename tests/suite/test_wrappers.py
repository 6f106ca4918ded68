"""Our tasks behind other libraries' interfaces, and JaxMARL's behind ours."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import shiftbench
from shiftbench import InputError, make_task
from shiftbench.agents.references import Idle, Script
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.shifts.selection import Shifts

KEY = jax.random.key(0)
SHIFTS = {"obs_noise_var": 0.01, "action_delay": 1, "action_replace": 0.1, "mass_scale": [0.8, 1.2]}
SPREAD = "MPE_simple_spread_v3"


@pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")
@pytest.mark.parametrize("name", ["lqr", "pendulum", "walker", "ant"])
def test_gymnasiums_checks_pass(name):
    check_env(shiftbench.make_gymnasium(name, distractors=2, **SHIFTS), skip_render_check=True)


def lean(obs):
    return 0.5 * jnp.sign(obs.own[:, 2:3])


@pytest.mark.parametrize("name", ["pendulum", "gymnasium:Pendulum-v1"])
def test_a_plain_loop_over_the_wrapper_gives_the_harnesses_scores(name):
    env, returns = shiftbench.make_gymnasium(name, **SHIFTS), [0.0, 0.0]
    for episode in range(2):
        (seen, _), over = env.reset(seed=episode), False
        while not over:
            seen, reward, *ends, _ = env.step(0.5 * np.sign(seen[2:]))
            returns[episode], over = returns[episode] + reward, any(ends)
    found = deploy(Script(lean), make_task(name), Shifts.parse(SHIFTS), 0, 2).episodes["return"]
    np.testing.assert_allclose(returns, found, rtol=1e-3)


def test_jaxmarls_own_wrapper_logs_whole_episodes_of_a_swarm():
    from jaxmarl.wrappers.baselines import LogWrapper

    env = LogWrapper(shiftbench.make_jaxmarl("coverage", n_agents=3, obs_delay=1))

    def step(state, key):
        actions = {name: env.action_space(name).sample(key) for name in env.agents}
        obs, state, rewards, dones, info = env.step(key, state, actions)
        return state, (obs["agent_2"], rewards["agent_2"], dones["__all__"], info)

    _, state = jax.jit(env.reset)(KEY)
    obs, rewards, done, info = jax.device_get(
        jax.lax.scan(step, state, jax.random.split(KEY, 100))[1]
    )
    assert obs.shape[1:] == env.observation_space("agent_2").shape
    assert np.flatnonzero(done).tolist() == [49, 99]
    assert info["returned_episode_returns"][-1, 2] == pytest.approx(rewards[50:].sum(), abs=1e-4)


def test_a_jaxmarl_episode_scores_as_it_does_there():
    import jaxmarl

    task, oracle = make_task(f"jaxmarl:{SPREAD}"), jaxmarl.make(SPREAD)
    state, total, dones = task.start(0).inner, 0.0, {"__all__": False}
    while not dones["__all__"]:
        _, state, rewards, dones, _ = oracle.step_env(KEY, state, dict.fromkeys(oracle.agents, 0))
        total += np.mean(list(rewards.values()))
    found = deploy(Idle(task.spec.actions), task, Shifts(), 0, 1).episodes["return"]
    assert found == pytest.approx([total], rel=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shiftbench.make_gymnasium("target"), "use make_jaxmarl"),
        (lambda: shiftbench.make_jaxmarl("lqr"), "use make_gymnasium"),
        (lambda: shiftbench.make_gymnasium("lqr", attack_eps=0.1), "needs the policy"),
        (lambda: shiftbench.make_gymnasium("lqr", obs_dealy=1), "did you mean 'obs_delay'"),
        (lambda: make_task("jaxmarl:MPE_simple_tag_v3"), "competitive"),
        (lambda: make_task(f"jaxmarl:{SPREAD}", n_agents=4), "unknown key 'n_agents'"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make()
