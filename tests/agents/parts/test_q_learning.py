import equinox as eqx
import jax
import numpy as np
import pytest

from shiftbench import make_task
from shiftbench.agents.parts.replay import Replay
from shiftbench.agents.value_decomposition import Qmix


@pytest.mark.parametrize("rows_in_cache", [1, 20])
def test_a_batch_in_parts_has_the_whole_batchs_gradient(monkeypatch, rows_in_cache):
    """6 windows of 3 observations of 5 agents: 6 parts, or 3 where 4 do not divide them."""
    monkeypatch.setattr(Qmix, "rows_in_cache", rows_in_cache)
    agent, spec = Qmix(hidden=4, mixer_hidden=4), make_task("target", n_agents=5).spec
    random = np.random.default_rng(0)

    def filled(blank):
        values = random.normal(size=blank.shape)
        return (values if blank.dtype == np.float32 else values > 0).astype(blank.dtype)

    key = jax.random.key(0)
    blank = eqx.filter_eval_shape(lambda: Replay.empty(spec, 1, 2).sample(key, 6, 2))
    model = eqx.filter_eval_shape(agent.make_model, key, spec)
    inputs = jax.tree.map(filled, (model, model, blank))
    whole = jax.jit(jax.value_and_grad(agent.loss))(*inputs)
    in_parts = jax.jit(agent.loss_and_gradient)(*inputs)
    for found, expected in zip(*map(jax.tree.leaves, (in_parts, whole)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
