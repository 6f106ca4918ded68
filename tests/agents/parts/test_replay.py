import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.agents.parts.replay import Replay, Steps
from shiftbench.suite.core.agent import Rollout
from shiftbench.suite.core.spaces import Discrete, Obs, Spec

SPEC = Spec(n_agents=1, actions=Discrete(2), own_width=1, horizon=6, test_horizon=6)


def rollout(first):
    """One environment that counts up from `first`, and jumps by 50 on a reset after step 2."""
    seen = first + jnp.array([0.0, 1, 2, 50, 51, 52])[:, None]
    observe = jax.vmap(jax.vmap(lambda value: Obs.alone(value[None])))
    ends, never = jnp.arange(6)[:, None] == 2, jnp.zeros((6, 1), bool)
    actions = jnp.zeros((6, 1, 1), int)
    return Rollout(observe(seen), actions, seen[..., None], observe(seen + 1), never, ends, None)


def test_valid_steps_are_real_transitions_and_old_rows_are_overwritten():
    replay = Replay.empty(SPEC, capacity=2, length=6).add(rollout(100))
    assert replay.sample(jax.random.key(0), 64, 3).reward.min() == 100

    steps = replay.add(rollout(200)).add(rollout(300)).sample(jax.random.key(0), 256, 3)
    seen, reward = steps.obs.own[..., 0, 0], steps.reward[..., 0]
    np.testing.assert_array_equal(seen[:-1][steps.valid], reward[steps.valid])
    np.testing.assert_array_equal(seen[1:], reward + 1)
    expected = {first + step for first in (200, 300) for step in (0, 1, 2, 51, 52)}
    assert set(reward[steps.valid].tolist()) == expected


def test_summed_rewards_stop_where_an_episode_ends():
    """Three windows: one runs on, one hits a time limit after 1 step, one terminates after 2."""
    done = jnp.array([[0, 1, 0], [0, 0, 1], [0, 1, 0]], bool)
    times = jnp.arange(4)[:, None] + jnp.zeros(3)
    steps = Steps(times, None, jnp.ones((3, 3, 1)), done & (jnp.arange(3) == 2), done, None)
    earned, discount, after = steps.n_step(0.5)
    np.testing.assert_array_equal(earned[:, 0], [1.75, 1, 1.5])
    np.testing.assert_array_equal(discount, [0.125, 0.5, 0])
    np.testing.assert_array_equal(after, [3, 1, 2])
