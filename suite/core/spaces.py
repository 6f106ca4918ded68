"""What agents observe and how they act, and the spec that tells an agent the shapes of both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

Metrics: TypeAlias = dict[str, Array]


class Obs(eqx.Module):
    """What N agents observe. No width depends on N."""

    own: Float[Array, "*batch N D"]
    neighbours: Float[Array, "*batch N K E"]
    """Nearest first; zero where `mask` is false."""
    mask: Bool[Array, "*batch N K"]
    broadcast: Float[Array, "*batch N P"]
    """What each agent announces to the whole swarm; zero where the announcement was not heard."""
    sent: Float[Array, "*batch N P"] | None = None
    """Every announcement, heard or not. It is None unless a shift can silence some."""

    @staticmethod
    def alone(features: Float[Array, "*N D"]) -> "Obs":
        """The observation of a single agent, or of one agent a row, with no neighbours."""
        n = len(own := jnp.atleast_2d(features))
        return Obs(own, jnp.zeros((n, 0, 0)), jnp.zeros((n, 0), bool), jnp.zeros((n, 0)))

    @property
    def own_broadcast(self) -> Float[Array, "*batch N P"]:
        """Each agent's own announcement, which it knows even if nobody heard it."""
        return self.broadcast if self.sent is None else self.sent

    @property
    def heard(self) -> Bool[Array, "*batch N"] | None:
        """Whose announcements arrived, or None if all always do."""
        return None if self.sent is None else self.broadcast.any(-1)

    def silenced(self, lost: Bool[Array, " N"]) -> "Obs":
        """The observation without the announcements of the `lost` agents."""
        broadcast = jnp.where(lost[:, None], 0, self.broadcast)
        return replace(self, broadcast=broadcast, sent=self.own_broadcast)

    @property
    def flat(self) -> Float[Array, "*batch N F"]:
        """Each agent's own features, then its neighbours' side by side."""
        *lead, count, width = self.neighbours.shape
        return jnp.concatenate([self.own, self.neighbours.reshape(*lead, count * width)], -1)

    @property
    def shares(self) -> Float[Array, "*batch N K"]:
        """Weights of a mean over neighbours. With none, it is a mean over the empty slots."""
        present = self.mask | ~self.mask.any(-1, keepdims=True)
        return present / present.sum(-1, keepdims=True)

    def pool(self, values: Shaped[Array, "*batch N K F"]) -> Float[Array, "*batch N F"]:
        """The mean over neighbours, term by term; a CPU is slow to reduce so short an axis."""
        first, *rest = jnp.unstack(values * self.shares[..., None], axis=-2)
        return sum(rest, first)

    @property
    def global_state(self) -> Float[Array, "*batch S"]:
        """What mixers and central critics see in training. Its width grows with N."""
        return jax.lax.collapse(jnp.concatenate([self.own, self.own_broadcast], -1), -2)


@dataclass(frozen=True)
class Discrete:
    """Actions 0 to `count` - 1, as integers of shape [N]."""

    count: int
    idle_action: int = 0
    """The action that does nothing."""

    def idle(self, n_agents: int) -> Int[Array, " N"]:
        return jnp.full(n_agents, self.idle_action, int)

    def clip(self, action: Array) -> Int[Array, " N"]:
        """The nearest action that the space holds."""
        return action.astype(int).clip(0, self.count - 1)

    def sample(self, key: PRNGKeyArray, n_agents: int) -> Int[Array, " N"]:
        return jax.random.randint(key, (n_agents,), 0, self.count)

    @property
    def rule(self) -> str:
        """What `accepts` asks of an action, in words."""
        return f"a whole number from 0 to {self.count - 1}"

    def accepts(self, action: Any) -> Bool[Array, ""]:
        return ((action >= 0) & (action < self.count) & (action // 1 == action)).all()


@dataclass(frozen=True)
class Box:
    """Real actions of shape [N, A]. The task clips them to these bounds."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    idle_action: tuple[float, ...] | None = None
    """The action that does nothing. By default it is the one nearest to 0."""

    def scale(self, unit: Float[Array, "*batch A"]) -> Float[Array, "*batch A"]:
        """Maps [-1, 1] onto the bounds."""
        low, high = jnp.array(self.low), jnp.array(self.high)
        return (high + low) / 2 + unit * (high - low) / 2

    def idle(self, n_agents: int) -> Float[Array, "N A"]:
        action = np.clip(self.idle_action or 0, self.low, self.high)
        return jnp.full((n_agents, len(self.low)), action, float)

    def clip(self, action: Array) -> Float[Array, "N A"]:
        """The nearest action that the space holds."""
        return jnp.clip(action, jnp.array(self.low), jnp.array(self.high))

    def sample(self, key: PRNGKeyArray, n_agents: int) -> Float[Array, "N A"]:
        low, high = jnp.array(self.low), jnp.array(self.high)
        return jax.random.uniform(key, (n_agents, len(low)), minval=low, maxval=high)

    @property
    def rule(self) -> str:
        """What `accepts` asks of an action, in words."""
        return "finite"

    def accepts(self, action: Any) -> Bool[Array, ""]:
        return (abs(action) < np.inf).all()


@dataclass(frozen=True)
class Spec:
    """All that an agent may know about its task."""

    n_agents: int
    actions: Discrete | Box
    own_width: int
    horizon: int
    """Steps in a training episode."""
    test_horizon: int
    neighbours: int = 0
    neighbour_width: int = 0
    """Where there are neighbours, the last columns are positive at each one's previous action."""
    broadcast_width: int = 0
    scripted: Callable[[Obs], Array] | None = None
    """The task's hand-written controller, for the `scripted` reference."""
    names: tuple[str, ...] = ()
    """What the coordinates of `own` are called, where they have names."""
    lossy_broadcast: bool = False
    """Whether a shift can silence announcements, so that observations have `sent`."""

    def blank_obs(self) -> Obs:
        n, k = self.n_agents, self.neighbours
        own, neighbours = jnp.zeros((n, self.own_width)), jnp.zeros((n, k, self.neighbour_width))
        broadcast = jnp.zeros((n, self.broadcast_width))
        sent = broadcast if self.lossy_broadcast else None
        return Obs(own, neighbours, jnp.zeros((n, k), bool), broadcast, sent)

    @property
    def discrete(self) -> bool:
        return isinstance(self.actions, Discrete)

    @property
    def coordinates(self) -> tuple[str, ...]:
        """`names`, or numbers in their place."""
        return self.names or tuple(f"obs[{index}]" for index in range(self.own_width))

    @property
    def action_count(self) -> int:
        """The number of discrete actions, or the length of a real one."""
        return self.actions.count if isinstance(self.actions, Discrete) else len(self.actions.low)

    @property
    def flat_width(self) -> int:
        return self.own_width + self.neighbours * self.neighbour_width

    @property
    def state_width(self) -> int:
        return self.n_agents * (self.own_width + self.broadcast_width)
