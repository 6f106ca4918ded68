"""Properties that every swarm learner's policy must have, whatever its weights."""

from functools import cache, partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

from shiftbench import make_task
from shiftbench.suite.core.flops import count_flops
from shiftbench.suite.plugins.catalogue import agent_class
from shiftbench.suite.scenario.planning import configure
from tests.randomness import KEY, generators

VARIANTS = {
    **{name: (name, {}) for name in ["skarl", "vdn", "qmix", "qplex", "mfrl", "deepsets", "mappo"]},
    "skarl, whole swarm": ("skarl", {"neighbours": "swarm"}),
}


@cache
def policy(variant):
    """As trained with 4 agents, with random weights."""
    name, options = VARIANTS[variant]
    agent, random = configure(agent_class(name), "target", None, options), np.random.default_rng(0)
    spec = make_task("target", n_agents=4).spec
    shapes = eqx.filter_eval_shape(lambda: agent.policy(agent.init(KEY, spec)))
    return jax.tree.map(lambda leaf: np.float32(0.3 * random.normal(size=leaf.shape)), shapes)


@jax.jit
def observe(starts, goals):
    task = make_task("target", n_agents=len(starts))
    return task.observe(task.step(KEY, task.arrange(starts, goals), jnp.ones(len(starts), int))[0])


@jax.jit
def q_values(policy, obs):
    return policy(obs)


@jax.jit
def act(policy, obs):
    return policy.act(KEY, None, obs)[1]


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=5)
@given(random=generators)
def test_relabelling_the_agents_relabels_their_actions(variant, random):
    (starts, goals), order = random.uniform(-2, 2, (2, 37, 2)), random.permutation(37)
    actions = act(policy(variant), observe(starts, goals))
    assert len(set(actions.tolist())) > 1
    np.testing.assert_array_equal(
        act(policy(variant), observe(starts[order], goals[order])), np.asarray(actions)[order]
    )


@pytest.mark.parametrize("variant", ["skarl", "skarl, whole swarm", "deepsets", "mfrl"])
@pytest.mark.parametrize("n", [1, 2])
def test_pooling_is_finite_with_few_neighbours_or_none(variant, n):
    q = q_values(policy(variant), observe(np.eye(2)[:n], np.ones((n, 2))))
    assert q.shape == (n, 5)
    assert np.isfinite(q).all()


@pytest.mark.parametrize("variant", ["skarl", "deepsets"])
def test_pooling_ignores_the_order_of_neighbours(variant):
    obs = observe(*np.random.default_rng(0).uniform(-1, 1, (2, 37, 2)))
    flipped = eqx.tree_at(lambda obs: obs.neighbours, obs, obs.neighbours[:, ::-1])
    values = partial(q_values, policy(variant))
    np.testing.assert_allclose(values(flipped), values(obs), atol=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_cost_of_acting_is_linear_in_the_size_of_the_swarm(variant):
    def flops(n):
        obs = jax.eval_shape(observe, np.zeros((n, 2)), np.zeros((n, 2)))
        return count_flops(act, policy(variant), obs)

    assert flops(400) / flops(40) == pytest.approx(10, rel=0.02)
