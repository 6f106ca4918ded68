import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.agents.parts.replay import Replay, Steps
from shiftbench.suite.core.agent import Rollout
from shiftbench.suite.core.spaces import Discrete, Obs, Spec
from tests.randomness import KEY

SPEC = Spec(n_agents=1, actions=Discrete(2), own_width=1, horizon=6, test_horizon=6)
add = jax.jit(Replay.add)


def sample(replay):
    return jax.device_get(jax.jit(Replay.sample, static_argnums=(2, 3))(replay, KEY, 256, 3))


@jax.jit
def rollout(first):
    """One environment that counts up from `first`, and jumps by 50 on a reset after step 2."""
    seen = first + jnp.array([0.0, 1, 2, 50, 51, 52])[:, None]
    observe = jax.vmap(jax.vmap(lambda value: Obs.alone(value[None])))
    ends, never = jnp.arange(6)[:, None] == 2, jnp.zeros((6, 1), bool)
    actions = jnp.zeros((6, 1, 1), int)
    return Rollout(observe(seen), actions, seen[..., None], observe(seen + 1), never, ends, None)


def test_valid_steps_are_real_transitions_and_old_rows_are_overwritten():
    replay = add(jax.jit(lambda: Replay.empty(SPEC, capacity=2, length=6))(), rollout(100))
    assert sample(replay).reward.min() == 100

    steps = sample(add(add(replay, rollout(200)), rollout(300)))
    seen, reward = steps.obs.own[..., 0, 0], steps.reward[..., 0]
    np.testing.assert_array_equal(seen[:-1][steps.valid], reward[steps.valid])
    np.testing.assert_array_equal(seen[1:], reward + 1)
    expected = {first + step for first in (200, 300) for step in (0, 1, 2, 51, 52)}
    assert set(reward[steps.valid].tolist()) == expected


def test_summed_rewards_stop_where_an_episode_ends():
    """Three windows: one runs on, one hits a time limit after 1 step, one terminates after 2."""
    done = np.array([[0, 1, 0], [0, 0, 1], [0, 1, 0]], bool)
    times = np.arange(4)[:, None] + np.zeros(3)
    steps = Steps(times, None, np.ones((3, 3, 1)), done & (np.arange(3) == 2), done, None)
    earned, discount, after = jax.jit(lambda steps: steps.n_step(0.5))(steps)
    np.testing.assert_array_equal(earned[:, 0], [1.75, 1, 1.5])
    np.testing.assert_array_equal(discount, [0.125, 0.5, 0])
    np.testing.assert_array_equal(after, [3, 1, 2])
