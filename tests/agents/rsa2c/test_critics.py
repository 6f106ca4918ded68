import jax
import numpy as np
import pytest

from shiftbench.agents.rsa2c.critics import compatible_critic, kl_step


@pytest.mark.parametrize(("actions", "samples", "tolerance"), [(1, 50, 1e-4), (3, 100_000, 0.02)])
def test_the_compatible_critic_is_the_natural_gradient(actions, samples, tolerance):
    """F^-1 g, with scores from autodiff. Shared features make it exact only in the limit."""
    random = np.random.default_rng(0)
    features = random.normal(size=(samples, 4)) @ (np.eye(4) + 0.3)
    noise = random.normal(size=(samples, actions))
    advantage = np.tanh(features[:, 0] * noise[:, 0]) + features[:, 1] * noise[:, -1]

    def log_probability(weights, feature, action):
        return jax.scipy.stats.norm.logpdf(action, feature @ weights).sum()

    score = jax.jit(jax.vmap(jax.grad(log_probability), (None, 0, 0)))
    scores = np.asarray(score(np.zeros((4, actions)), features, noise)).reshape(samples, -1)
    expected = np.linalg.solve(scores.T @ scores, advantage @ scores).reshape(4, actions)
    found = jax.jit(compatible_critic)(features, noise, advantage, ridge=0)
    np.testing.assert_allclose(found, expected, atol=tolerance)


def test_the_step_has_the_stated_kl_divergence():
    change = np.random.default_rng(0).normal(size=(9, 2))
    shift = kl_step(change, 0.05) * change
    assert (0.5 * shift**2).sum(1).mean() == pytest.approx(0.05, rel=1e-5)
