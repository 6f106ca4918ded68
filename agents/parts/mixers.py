"""Mixers compute a team's value from its agents' values. They are used in training only.

Team values and team rewards are means over agents, not sums. That is the same objective, and
keeps one learning rate right at every N.
"""

from abc import abstractmethod
from typing import Literal, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from shiftbench.agents.parts.networks import Mlp
from shiftbench.suite.core.spaces import Spec

MixerName: TypeAlias = Literal["vdn", "qmix", "qplex"]
QValues: TypeAlias = Float[Array, "*batch N A"]
Choice: TypeAlias = Float[Array, "*batch N A"]
"""Each agent's one-hot action, or its probabilities over actions."""
GlobalState: TypeAlias = Float[Array, "*batch S"]

_EMBEDDING = 32
_HEADS = 4


class Mixer(eqx.Module):
    """Combines the agents' Q-values into the values that the TD loss trains."""

    @abstractmethod
    def __call__(self, q: QValues, choice: Choice, state: GlobalState) -> Float[Array, "*batch _"]:
        """Returns the values of the chosen actions: one for the team, or one for each agent."""

    def reward(self, reward: Float[Array, "*batch N"]) -> Float[Array, "*batch _"]:
        """Returns the rewards that the mixer's values predict, by default the team's mean."""
        return reward.mean(-1, keepdims=True)


class Independent(Mixer):
    """Independent learning, without mixing: each agent predicts its own return."""

    def __call__(self, q: QValues, choice: Choice, state: GlobalState) -> Array:
        return (q * choice).sum(-1)

    def reward(self, reward: Array) -> Array:
        return reward


class Additive(Mixer):
    """VDN (Sunehag et al., 2017): the team's value is the mean of its agents' values."""

    def __call__(self, q: QValues, choice: Choice, state: GlobalState) -> Array:
        return (q * choice).sum(-1).mean(-1, keepdims=True)


class Monotonic(Mixer):
    """QMIX (Rashid et al., 2018): two layers whose non-negative weights depend on the state.

    The weights start near 1 / fan-in, so training starts near VDN whatever N is.
    """

    first: Mlp
    first_bias: Mlp
    second: Mlp
    value: Mlp

    def __init__(self, key: PRNGKeyArray, spec: Spec, hidden: int) -> None:
        keys, state = jax.random.split(key, 4), spec.state_width
        self.first = Mlp(keys[0], [state, hidden, spec.n_agents * _EMBEDDING], 0.02)
        self.first_bias = Mlp(keys[1], [state, _EMBEDDING], 0.02)
        self.second = Mlp(keys[2], [state, hidden, _EMBEDDING], 0.02)
        self.value = Mlp(keys[3], [state, _EMBEDDING, 1], 0.02)

    def __call__(self, q: QValues, choice: Choice, state: GlobalState) -> Array:
        chosen = (q * choice).sum(-1, keepdims=True)
        first = jnp.abs(1 + self.first(state)).reshape(*chosen.shape[:-1], _EMBEDDING)
        hidden = jax.nn.elu((first * chosen).mean(-2) + self.first_bias(state))
        second = jnp.abs(1 + self.second(state))
        return (second * hidden).mean(-1, keepdims=True) + self.value(state)


class DuplexDueling(Mixer):
    """The duplex dueling mixer of QPLEX (Wang et al., 2021).

    Each agent's Q splits into V = max Q and A = Q - V, and is transformed by w(s) > 0 and b(s).
    Then Q_tot = sum_i Q_i + sum_i (lambda_i(s, a) - 1) A_i. The importance lambda > 0 comes from
    attention heads, sum_k lambda_ik(s, a) phi_ik(s) v_k(s), which see the joint action.
    """

    transform: Mlp
    action_gates: Mlp
    agent_gates: Mlp
    head_keys: Mlp

    def __init__(self, key: PRNGKeyArray, spec: Spec, hidden: int) -> None:
        keys, state, n = jax.random.split(key, 4), spec.state_width, spec.n_agents
        joint = state + n * spec.action_count
        self.transform = Mlp(keys[0], [state, hidden, 2 * n], 0.02)
        self.action_gates = Mlp(keys[1], [joint, hidden, n * _HEADS], 0.02)
        self.agent_gates = Mlp(keys[2], [state, hidden, n * _HEADS], 0.02)
        self.head_keys = Mlp(keys[3], [state, hidden, _HEADS], 0.02)

    def __call__(self, q: QValues, choice: Choice, state: GlobalState) -> Array:
        scale, bias = jnp.split(self.transform(state)[..., None], 2, -2)
        q = (jnp.abs(1 + scale) + 1e-6) * q + bias
        chosen = (q * choice).sum(-1)
        # The gradient must pass through this. Stopped here, it goes on pushing Q-values that the
        # team value no longer depends on once the importance is small, and they run away.
        advantage = chosen - _greatest(q)
        return (chosen + (self.importance(choice, state) - 1) * advantage).mean(-1, keepdims=True)

    def importance(self, choice: Choice, state: GlobalState) -> Float[Array, "*batch N"]:
        """Returns lambda_i(s, a), the positive weight of each agent's advantage."""
        joint = jnp.concatenate([state, jax.lax.collapse(choice, -2)], -1)
        gates = jax.nn.sigmoid(self.action_gates(joint)) * jax.nn.sigmoid(self.agent_gates(state))
        keys = jnp.abs(1 + self.head_keys(state)) + 1e-6
        return (gates.reshape(*choice.shape[:-1], _HEADS) * keys[..., None, :]).sum(-1)


def make_mixer(name: MixerName, key: PRNGKeyArray, spec: Spec, hidden: int) -> Mixer:
    """Returns a new mixer of the named algorithm, with hypernetworks of width `hidden`."""
    if name == "vdn":
        return Additive()
    return (Monotonic if name == "qmix" else DuplexDueling)(key, spec, hidden)


def _greatest(q: QValues) -> Float[Array, "*batch N"]:
    """Returns q.max(-1), with a gradient that is safe under any compiler's rounding.

    JAX's own divides by the number of entries that equal the maximum. XLA may compute q twice,
    with different rounding. Then no entry equals it, and the gradient is NaN.
    """
    return jnp.take_along_axis(q, q.argmax(-1, keepdims=True), -1)[..., 0]
