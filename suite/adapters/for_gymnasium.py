"""A single-agent task as a Gymnasium environment."""

from typing import Any

import gymnasium
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from shiftbench.suite.adapters.settings import environment
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.spaces import Box
from shiftbench.suite.core.task import Outcome
from shiftbench.suite.engine.actors import Actors, Decision
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.environment import Environment, Episode
from shiftbench.suite.engine.episodes import NoPolicy, NumberedEpisodes
from shiftbench.suite.shifts.selection import ShiftFiles

_FIRST_UNSEEDED = 2**31


def make_gymnasium(
    name: str, /, *, shifts: ShiftFiles | None = None, **settings: Any
) -> gymnasium.Env:
    """A task with its options and shifts: `make_gymnasium("lqr", obs_delay=2)`.

    `reset(seed=i)` starts evaluation episode i, with the same draws of every shift. `shifts` names
    those in your own files, as a scenario's `[shifts]` does.
    """
    env = environment(name, settings, shifts)
    if env.spec.n_agents > 1 or env.spec.neighbours:
        raise InputError(f"{name} is a swarm; use make_jaxmarl")
    return ShiftedEnv(env)


class _OneEpisode(NumberedEpisodes):
    """Goes on for as long as it is stepped, and hands back each step's outcome."""

    def finish(
        self, actors: Actors, decision: Decision, moved: Episode, outcome: Outcome, truncated: Array
    ) -> tuple[Actors, Outcome, Array]:
        return Actors(moved, None, actors.over), outcome, truncated | self.env.out_of_time(moved)


class ShiftedEnv(gymnasium.Env):
    def __init__(self, env: Environment) -> None:
        self._env, actions = env, env.spec.actions
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (env.spec.own_width,))
        if isinstance(actions, Box):
            low, high = np.array([actions.low, actions.high], np.float32)
            self.action_space = gymnasium.spaces.Box(low, high)
        else:
            self.action_space = gymnasium.spaces.Discrete(actions.count)
        self._compiler = Compiler()
        self._backend = backend_for(env.task, self._compiler)
        self._actors: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        number = self.np_random.integers(_FIRST_UNSEEDED, 2**32) if seed is None else seed % 2**32
        numbers = np.array([number], np.uint32)
        episode = _OneEpisode(self._env, NoPolicy(), jnp.asarray(numbers))
        starts = self._backend.start(episode, numbers, used=1)
        self._actors = self._compiler.bind(_OneEpisode.begin, episode)(starts)
        self._step, self._time = self._backend.stepper(episode), np.int32(0)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._actors is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self._env.spec.actions.accepts(np.asarray(action)):
            raise InputError(f"the action {action} is not {self._env.spec.actions.rule}")
        action = np.asarray(action, np.int32 if self._env.spec.discrete else np.float32)
        decision = Decision(None, action.reshape(1, 1, *self.action_space.shape or ()))
        self._time += 1
        self._actors, outcome, truncated = self._step(self._time, self._actors, decision)
        scalars = outcome.reward, outcome.terminated, truncated
        reward, terminated, truncated = (np.asarray(each).item() for each in scalars)
        return self._observation(), reward, terminated, truncated, {}

    def close(self) -> None:
        self._backend.close()

    def _observation(self) -> np.ndarray:
        return np.array(self._actors.episodes.obs.own)[0, 0]
