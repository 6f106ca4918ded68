import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shiftbench.agents.parts.returns import lambda_returns

values = arrays(np.float32, (6, 1), elements=st.floats(-5, 5, width=32))
flags = arrays(bool, (6, 1))
jit_returns = jax.jit(lambda_returns)


@given(values, values, flags, flags, st.floats(0, 1))
def test_returns_are_the_weighted_mean_of_n_step_returns(reward, value, ended, cut, weight):
    gamma, done = 0.9, ended | cut

    def brute_force(t):
        last = next(end for end in range(t, 6) if done[end, 0] or end == 5)
        total = 0.0
        for end in range(t, last + 1):
            n_step = sum(gamma ** (k - t) * reward[k, 0] for k in range(t, end + 1))
            n_step += gamma ** (end - t + 1) * value[end, 0] * (not ended[end, 0])
            total += weight ** (end - t) * (1 if end == last else 1 - weight) * n_step
        return total

    returns = jit_returns(reward, value, ended, done, gamma, weight)
    np.testing.assert_allclose(returns[:, 0], [brute_force(t) for t in range(6)], atol=1e-4)


@given(values, values, values)
def test_the_next_episode_leaves_earlier_returns_alone(reward, value, other):
    done, never = np.arange(6)[:, None] == 2, np.zeros((6, 1), bool)
    changed = (np.concatenate([x[:3], other[3:]]) for x in (reward, value))
    np.testing.assert_array_equal(
        jit_returns(reward, value, never, done, 0.9, 0.8)[:3],
        jit_returns(*changed, never, done, 0.9, 0.8)[:3],
    )
