from functools import partial

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy import stats

from shiftbench.agents.parts.actors import Categorical
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.ppo import Critic, Mappo, Samples, _permutations
from tests.randomness import KEY


def zero_network(outputs):
    shapes = eqx.filter_eval_shape(Mlp, KEY, [1, outputs])
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)


@partial(jax.jit, static_argnums=0)
def loss_and_gradient(agent, networks, samples):
    return jax.value_and_grad(agent.loss, has_aux=True)(networks, samples)


def evaluate(ratios, advantages, target=0.0, entropy=0.0):
    """The loss with clip = 0.2, and its gradients for the two logits and for the value.

    The policy gives two actions 1/2 each, and the critic predicts 0. Every sample took action 0,
    with an old probability of 1 / (2 ratio).
    """
    count = len(ratios)
    samples = Samples(
        features=np.zeros((count, 1, 1)),
        global_state=np.zeros((count, 1)),
        raw_action=np.zeros((count, 1), int),
        log_probability=np.log(0.5 / np.array(ratios))[:, None],
        advantage=np.array(advantages, float)[:, None],
        standard_return=np.full((count, 1, 1), target),
    )
    networks = Categorical(zero_network(2)), Critic(zero_network(1))
    (loss, _), (actor, critic) = loss_and_gradient(
        Mappo(clip=0.2, entropy=entropy), networks, samples
    )
    return float(loss), np.asarray(actor.network.biases[0]), np.asarray(critic.head.biases[0])


@pytest.mark.parametrize(
    ("ratio", "advantage", "expected_loss", "expected_gradient"),
    [
        pytest.param(1.1, 2, -2.2, -1.1, id="good action, within the range"),
        pytest.param(0.9, -2, 1.8, 0.9, id="bad action, within the range"),
        pytest.param(1.5, 2, -2.4, 0, id="good action, clipped at 1.2"),
        pytest.param(0.6, -2, 1.6, 0, id="bad action, clipped at 0.8"),
        pytest.param(0.6, 2, -1.2, -0.6, id="good action made rarer, not clipped"),
        pytest.param(1.5, -2, 3.0, 1.5, id="bad action made likelier, not clipped"),
    ],
)
def test_clipped_loss_worked_by_hand(ratio, advantage, expected_loss, expected_gradient):
    """The loss is -min(r A, clip(r) A), Eq. 7 of Schulman et al. (2017).

    Where it is not clipped, its gradient for the taken action's logit is -r A (1 - 1/2).
    """
    loss, gradient, _ = evaluate([ratio], [advantage])
    assert loss == pytest.approx(expected_loss, rel=1e-6)
    # With no absolute tolerance, a clipped gradient must be exactly zero.
    np.testing.assert_allclose(gradient, [expected_gradient, -expected_gradient], rtol=1e-6)


def test_the_loss_adds_half_the_value_error_and_subtracts_the_entropy_bonus():
    """Two samples from the table above, a value error of 3, and an entropy of log 2."""
    loss, actor_gradient, value_gradient = evaluate([1.5, 1.5], [2, -2], target=3.0, entropy=0.1)
    assert loss == pytest.approx((-2.4 + 3.0) / 2 + 9 / 2 - 0.1 * np.log(2), rel=1e-6)
    np.testing.assert_allclose(actor_gradient, [0.75, -0.75], rtol=1e-6)
    np.testing.assert_allclose(value_gradient, [-3], rtol=1e-6)


def test_permutations_are_uniform():
    orders = np.asarray(jax.jit(lambda: _permutations(jax.random.key(0), 4000, 8))())
    np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(8), (4000, 1)))
    assert stats.chisquare((orders[..., None] == np.arange(8)).sum(0).ravel()).pvalue > 0.01
