from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

from shiftbench.agents.parts.mixers import make_mixer
from shiftbench.suite.core.spaces import Discrete, Spec
from tests.randomness import KEY, generators

SPEC = Spec(n_agents=3, actions=Discrete(3), own_width=2, horizon=1, test_horizon=1)
JOINT_ACTIONS = np.array(list(product(range(3), repeat=3)))
MIXERS = {
    name: eqx.filter_eval_shape(make_mixer, name, KEY, SPEC, 8) for name in ("vdn", "qmix", "qplex")
}


def case(name, random):
    """Weights far from their initial values, Q-values and a state."""
    mixer = jax.tree.map(lambda w: 0.5 * random.normal(size=w.shape), MIXERS[name])
    return mixer, random.normal(size=(3, 3)), random.normal(size=SPEC.state_width)


@jax.jit
def team_values(mixer, q, state):
    """For every joint action."""
    return jax.vmap(lambda a: mixer(q, jax.nn.one_hot(a, 3), state)[0])(jnp.array(JOINT_ACTIONS))


@pytest.mark.parametrize("name", MIXERS)
@given(random=generators)
def test_team_value_rises_with_each_agents_values(name, random):
    mixer, q, state = case(name, random)
    raised = q + random.uniform(0.1, 1) * (np.arange(3) == random.integers(3))[:, None]
    assert (team_values(mixer, raised, state) >= team_values(mixer, q, state) - 1e-5).all()


@pytest.mark.parametrize("name", MIXERS)
@given(random=generators)
def test_the_best_joint_action_is_each_agents_best(name, random):
    mixer, q, state = case(name, random)
    values = team_values(mixer, q, state)
    greedy = (q.argmax(1) == JOINT_ACTIONS).all(1)
    assert values[greedy][0] >= values.max() - 1e-5
    assert values[greedy][0] > values.min()


@jax.jit
def team_slopes(mixer, q, state, direction):
    return jax.jvp(lambda q: team_values(mixer, q, state), (q,), (direction,))[1]


def test_qplex_alone_can_value_a_joint_action_against_its_agents_order():
    """Among actions that are not the best, its attention need not follow each agent's ranking."""

    def reversals(name):
        count = 0
        for seed in range(20):
            mixer, q, state = case(name, np.random.default_rng(seed))
            values = team_values(mixer, np.sort(q, 1), state).reshape(3, 3, 3)
            count += int((np.diff(values, axis=0) < -1e-5).sum())
        return count

    assert reversals("qmix") == 0
    assert reversals("qplex") > 0


@pytest.mark.parametrize("name", MIXERS)
@given(random=generators)
def test_the_gradient_for_q_is_the_team_values_real_slope(name, random):
    """Where it is not, the agents' values drift without lowering the loss."""
    mixer, q, state = case(name, random)
    direction = random.normal(size=q.shape)
    with jax.enable_x64():
        slope = team_slopes(mixer, q, state, direction)
        up, down = (team_values(mixer, q + h * direction, state) for h in (1e-7, -1e-7))
        np.testing.assert_allclose(slope, (up - down) / 2e-7, rtol=1e-4, atol=1e-5)
