"""Mean-field Q-learning (Yang et al., 2018)."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import NonNegativeFloat

from shiftbench.agents.parts.mixers import Independent
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.q_learning import Model, QLearner, QNetwork
from shiftbench.suite.core.spaces import Obs, Spec


def mean_action(obs: Obs, actions: int) -> Float[Array, "*batch N A"]:
    """Returns the mean of the neighbours' one-hot previous actions."""
    return obs.pool(obs.neighbours[..., -actions:] > 0)


class MeanFieldQ(QNetwork):
    """Computes Q-values from the flat observation and the neighbours' mean action."""

    head: Mlp
    actions: int = eqx.field(static=True)

    def __call__(self, obs: Obs) -> Array:
        return self.head(jnp.concatenate([obs.flat, mean_action(obs, self.actions)], -1))


class Mfrl(QLearner):
    """Mean-field Q-learning: values depend on the neighbours' mean action.

    Each agent learns from its own reward, and both explores and bootstraps with the Boltzmann
    policy, as in MF-Q.
    """

    defaults_file: ClassVar[str] = "mfrl.toml"

    temperature: NonNegativeFloat = 0.03
    """The temperature of the Boltzmann policy that explores and gives the TD targets."""

    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model:
        head = self.make_head(key, spec.flat_width + spec.action_count, spec.action_count)
        return Model(MeanFieldQ(head, spec.action_count), Independent())
