"""DeepSets (Zaheer et al., 2017) in VDN: SKARL's pooling without the kernels."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import PositiveInt

from shiftbench.agents.parts.mixers import Additive
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.q_learning import Model, QLearner, QNetwork
from shiftbench.suite.core.spaces import Obs, Spec


class PooledQ(QNetwork):
    """Computes Q-values from an agent's own features and its neighbours' mean embedding."""

    encoder: Mlp
    head: Mlp

    def __call__(self, obs: Obs) -> Array:
        pooled = obs.pool(jnp.tanh(self.encoder(obs.neighbours)))
        return self.head(jnp.concatenate([obs.own, pooled], -1))


class DeepSets(QLearner):
    """DeepSets Q-learning: values depend on the mean of the neighbours' learned embeddings."""

    defaults_file: ClassVar[str] = "deepsets.toml"

    latent: PositiveInt = 8
    """The width of a neighbour's embedding."""
    encoder_hidden: PositiveInt = 16
    """The width of the embedding network's two hidden layers."""

    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model:
        encoder_key, head_key = jax.random.split(key)
        sizes = [spec.neighbour_width, self.encoder_hidden, self.encoder_hidden, self.latent]
        head = self.make_head(head_key, spec.own_width + self.latent, spec.action_count)
        return Model(PooledQ(Mlp(encoder_key, sizes), head), Additive())
