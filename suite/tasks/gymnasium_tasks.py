"""Tasks that run on Gymnasium's own simulators."""

import textwrap
from abc import abstractmethod
from dataclasses import replace
from functools import cache
from typing import ClassVar, Literal, NamedTuple, Self

import gymnasium
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field, model_validator

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.core.spaces import Box, Obs, Spec
from shiftbench.suite.core.task import HostTask, Scales
from shiftbench.suite.tasks.rescaling import rescale, reset_scaled, scalable

DEFAULT_HORIZON = 1000
"""For an environment that is registered without a time limit."""

_EXTRAS = "box2d", "mujoco"
_CONTACT_FLAGS = {"BipedalWalker": (8, 13), "LunarLander": (6, 7)}


class Registered(HostTask):
    version: ClassVar[int] = 1
    default_steps: ClassVar[int] = 1_000_000
    default_episodes: ClassVar[int] = 20
    names: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def gymnasium_id(self) -> str: ...

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        _inspect(self.gymnasium_id)
        return self

    @property
    def spec(self) -> Spec:
        return replace(_inspect(self.gymnasium_id).spec, names=self.names)

    @property
    def target_return(self) -> float | None:
        """The return at which Gymnasium counts the task as solved."""
        return gymnasium.registry[self.gymnasium_id].reward_threshold

    @property
    def own_shifts(self) -> set[str]:
        return {f"{name}_scale" for name in _inspect(self.gymnasium_id).factors}

    def sense(self, state: Array) -> Array | tuple[Array, Array]:
        """Contact flags are set apart as booleans, which sensor shifts leave alone."""
        if not (flags := _inspect(self.gymnasium_id).flags):
            return state
        return jnp.delete(state, np.array(flags)), state[np.array(flags)] > 0

    def present(self, readings: Array | tuple[Array, Array]) -> Obs:
        if isinstance(readings, tuple):
            flags = np.array(_inspect(self.gymnasium_id).flags)
            readings = jnp.insert(readings[0], flags - np.arange(len(flags)), readings[1])
        return Obs.alone(readings)

    def make(self) -> gymnasium.Env:
        return _make(self.gymnasium_id)

    def restart(self, env: gymnasium.Env, seed: int, scales: Scales | None) -> np.ndarray:
        return reset_scaled(env, seed, scales) if scales else super().restart(env, seed, None)

    def rescale(self, env: gymnasium.Env, scales: Scales) -> None:
        rescale(env, scales)


class Gymnasium(Registered):
    """gymnasium:ID is any task with vector observations and bounded continuous actions."""

    default_steps: ClassVar[int] = 200_000

    id: str = Field(exclude=True)

    @property
    def gymnasium_id(self) -> str:
        return self.id


class Walker(Registered):
    """Walk a two-legged robot over uneven ground (BipedalWalker-v3; extra `box2d`)."""

    names: ClassVar[tuple[str, ...]] = (
        *("hull angle", "hull angular speed", "speed x", "speed y"),
        *(
            f"leg {leg} {part}"
            for leg in (1, 2)
            for part in ("hip angle", "hip speed", "knee angle", "knee speed", "contact")
        ),
        *(f"lidar {ray}" for ray in range(1, 11)),
    )

    train_in: Literal["gymnasium", "envpool"] = "gymnasium"
    """EnvPool's port steps faster (extra `envpool`). Scores come from Gymnasium's either way."""

    @property
    def gymnasium_id(self) -> str:
        return "BipedalWalker-v3"

    @property
    def envpool_id(self) -> str | None:
        return self.gymnasium_id if self.train_in == "envpool" else None


class Hopper(Registered):
    """Hop forwards on one leg (Hopper-v5; extra `mujoco`)."""

    names: ClassVar[tuple[str, ...]] = (
        "torso height",
        *(f"{part} angle" for part in ("torso", "thigh", "leg", "foot")),
        *("speed x", "speed z"),
        *(f"{part} angular speed" for part in ("torso", "thigh", "leg", "foot")),
    )

    @property
    def gymnasium_id(self) -> str:
        return "Hopper-v5"


_ANT_JOINTS = [f"{joint} {leg}" for leg in range(1, 5) for joint in ("hip", "ankle")]
_ANT_BODIES = ["torso", *(f"leg {n} {p}" for n in range(1, 5) for p in ("base", "upper", "lower"))]


class Ant(Registered):
    """Run a four-legged robot forwards (Ant-v5; extra `mujoco`)."""

    names: ClassVar[tuple[str, ...]] = (
        "torso height",
        *(f"torso orientation {axis}" for axis in "wxyz"),
        *(f"{joint} angle" for joint in _ANT_JOINTS),
        *(f"torso {kind} {axis}" for kind in ("speed", "angular speed") for axis in "xyz"),
        *(f"{joint} speed" for joint in _ANT_JOINTS),
        *(
            f"{body} contact {kind} {axis}"
            for body in _ANT_BODIES
            for kind in ("torque", "force")
            for axis in "xyz"
        ),
    )

    @property
    def gymnasium_id(self) -> str:
        return "Ant-v5"


def _make(identifier: str) -> gymnasium.Env:
    # Only registered IDs: `gymnasium.make` would import a module that an ID names.
    if identifier not in gymnasium.registry:
        raise unknown("Gymnasium task", identifier, gymnasium.registry)
    registered, horizon = gymnasium.registry[identifier], _horizon(identifier)
    try:
        return gymnasium.make(identifier, max_episode_steps=horizon, disable_env_checker=True)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        for extra in _EXTRAS:
            if f".{extra}." in str(registered.entry_point):
                raise InputError(
                    f"{identifier} needs the extra `{extra}`: pip install 'gymnasium[{extra}]'"
                ) from None
        raise InputError(f"{identifier} cannot be made: {error}") from None


class _Description(NamedTuple):
    spec: Spec
    factors: set[str]
    """The fields of Scales that the simulator has."""
    flags: tuple[int, ...]
    """The coordinates of the observation that are contact flags."""


@cache
def _inspect(identifier: str) -> _Description:
    with _make(identifier) as env:
        observations, actions = env.observation_space, env.action_space
    if not isinstance(observations, gymnasium.spaces.Box) or len(observations.shape) != 1:
        raise InputError(f"{identifier} must observe a vector, not {_brief(observations)}")
    if not (
        isinstance(actions, gymnasium.spaces.Box)
        and len(actions.shape) == 1
        and np.issubdtype(actions.dtype, np.floating)
        and actions.is_bounded()
    ):
        raise InputError(
            f"{identifier} must have bounded continuous actions, not {_brief(actions)}"
        )
    horizon = _horizon(identifier)
    spec = Spec(
        n_agents=1,
        actions=Box(tuple(actions.low.tolist()), tuple(actions.high.tolist())),
        own_width=observations.shape[0],
        horizon=horizon,
        test_horizon=horizon,
    )
    flags = (_CONTACT_FLAGS.get(kind.__name__, ()) for kind in type(env.unwrapped).__mro__)
    return _Description(spec, scalable(env), max(flags))


def _horizon(identifier: str) -> int:
    return gymnasium.registry[identifier].max_episode_steps or DEFAULT_HORIZON


def _brief(space: gymnasium.Space) -> str:
    return textwrap.shorten(str(space), 80)
