"""JaxMARL's cooperative tasks, for the swarm agents."""

from functools import cache
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, model_validator

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.core.extras import import_extra
from shiftbench.suite.core.spaces import Discrete, Obs, Spec
from shiftbench.suite.core.task import Outcome, Task


class Quirks(NamedTuple):
    idle: int
    """The action that does nothing. Ours are rotated to make it 0."""
    extra_steps: int
    """By which an episode outlasts `max_steps`."""


# Cooperation cannot be read from an environment, so these are listed. All end by time alone.
SUPPORTED = {
    "MPE_simple_v3": Quirks(0, 1),
    "MPE_simple_spread_v3": Quirks(0, 1),
    "MPE_simple_reference_v3": Quirks(0, 1),
    "overcooked": Quirks(4, 0),
    "overcooked_v2": Quirks(4, 0),
}


class Readings(NamedTuple):
    own: Float[Array, "N D"]
    last_action: Int[Array, " N"]


class World(NamedTuple):
    inner: Any
    readings: Readings


class JaxMarl(Task[World]):
    """jaxmarl:ID is a cooperative JaxMARL task, such as MPE_simple_spread_v3 (extra `jaxmarl`)."""

    version: ClassVar[int] = 1
    default_steps: ClassVar[int] = 2_000_000
    default_episodes: ClassVar[int] = 256

    id: str = Field(exclude=True)
    share_actions: bool = False
    """Whether each agent hears the others' previous actions, which JaxMARL's own do not."""

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        _make(self.id)
        return self

    @property
    def spec(self) -> Spec:
        env = _make(self.id)
        n, actions = len(env.agents), int(env.action_space(env.agents[0]).n)
        horizon = env.max_steps + SUPPORTED[self.id].extra_steps
        return Spec(
            n_agents=n,
            actions=Discrete(actions),
            own_width=prod(env.observation_space(env.agents[0]).shape) + n,
            horizon=horizon,
            test_horizon=horizon,
            neighbours=max(n - 1, 1),
            neighbour_width=actions,
            broadcast_width=1,
        )

    @property
    def target_return(self) -> float | None:
        """What JaxMARL's own QMIX reaches in 2M steps, where that was measured."""
        return {"MPE_simple_spread_v3": -15.0}.get(self.id)

    @property
    def own_shifts(self) -> set[str]:
        return {"message_loss"} if self.share_actions else set()

    def reset(self, key: PRNGKeyArray) -> World:
        obs, inner = _make(self.id).reset(key)
        return self._world(inner, obs, jnp.zeros(self.spec.n_agents, int))

    def step(self, key: PRNGKeyArray, state: World, action: Array) -> tuple[World, Outcome]:
        env = _make(self.id)
        theirs = (action + SUPPORTED[self.id].idle) % self.spec.action_count
        by_name = dict(zip(env.agents, theirs, strict=True))
        obs, inner, rewards, _, info = env.step_env(key, state.inner, by_name)

        def by_agent(values: dict[str, Array]) -> Array:
            return jnp.stack([values[name] for name in env.agents]).astype(float)

        shaping = by_agent(info["shaped_reward"]) if "shaped_reward" in info else None
        # Some fields change their type after the first step, which a loop would refuse.
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)
        return self._world(inner, obs, action), Outcome(
            by_agent(rewards), jnp.array(False), shaping
        )

    def sense(self, state: World) -> Readings:
        return state.readings

    def present(self, readings: Readings) -> Obs:
        """Each agent also sees its own number, as in JaxMARL's baselines."""
        n, k = self.spec.n_agents, self.spec.neighbours
        others = (jnp.arange(n)[:, None] + jnp.arange(1, k + 1)) % n
        mask = jnp.full((n, k), self.share_actions and n > 1)
        heard = jax.nn.one_hot(readings.last_action[others], self.spec.action_count)
        own = jnp.concatenate([readings.own, jnp.eye(n)], -1)
        return Obs(own, heard * mask[..., None], mask, jnp.zeros((n, 1)))

    def _world(self, inner: Any, obs: dict[str, Array], action: Array) -> World:
        own = jnp.stack([obs[name].ravel() for name in _make(self.id).agents])
        return World(jax.tree.map(jnp.asarray, inner), Readings(own.astype(float), action))


@cache
def _make(identifier: str) -> Any:
    if identifier not in SUPPORTED:
        raise InputError(
            f"{unknown('JaxMARL task', identifier, SUPPORTED)}. Its others are competitive, or "
            "have unlike agents, continuous actions or masks of legal actions"
        )
    with jax.ensure_compile_time_eval():
        return import_extra("jaxmarl", "jaxmarl").make(identifier)
