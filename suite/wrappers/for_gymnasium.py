"""A single-agent task as a Gymnasium environment."""

from typing import Any

import gymnasium
import jax
import numpy as np
from jaxtyping import Array, PyTree

from shiftbench.suite.compilation import Compiler
from shiftbench.suite.environment import Environment, Episode
from shiftbench.suite.errors import InputError
from shiftbench.suite.interfaces import Box, Outcome, Task
from shiftbench.suite.playing import episode_key
from shiftbench.suite.simulators import Simulators
from shiftbench.suite.wrappers.settings import environment

_FIRST_UNSEEDED = 2**31


def make_gymnasium(name: str, /, **settings: Any) -> gymnasium.Env:
    """A task with its options and shifts: `make_gymnasium("lqr", obs_delay=2)`.

    `reset(seed=i)` starts evaluation episode i, with the same draws of every shift.
    """
    env = environment(name, settings)
    if env.spec.n_agents > 1 or env.spec.neighbours:
        raise InputError(f"{name} is a swarm; use make_jaxmarl")
    return ShiftedEnv(env)


class ShiftedEnv(gymnasium.Env):
    def __init__(self, env: Environment) -> None:
        self._env, actions = env, env.spec.actions
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (env.spec.own_width,))
        if isinstance(actions, Box):
            bounds = (np.array(bound, np.float32) for bound in (actions.low, actions.high))
            self.action_space = gymnasium.spaces.Box(next(bounds), next(bounds))
        else:
            self.action_space = gymnasium.spaces.Discrete(actions.count)
        self._simulator = None if isinstance(env.task, Task) else Simulators(env, 1)
        self._begin, self._step, self._actuate, self._arrive = (
            Compiler().bind(function, env) for function in (_begin, _step, _actuate, _arrive)
        )
        self._episode: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        number = self.np_random.integers(_FIRST_UNSEEDED, 2**32) if seed is None else seed % 2**32
        self._number = np.uint32(number)
        if self._simulator is None:
            assert isinstance(self._env.task, Task)
            drawn = self._env.task.draw_starts(np.array([self._number]))
        else:
            drawn = self._simulator.reset([(0, number)])
        self._episode = self._begin(self._number, drawn)
        return np.array(self._episode.obs.own)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self._env.spec.actions.accepts(np.asarray(action)):
            raise InputError(f"the action {action} is not {self._env.spec.actions.rule}")
        action = np.asarray(action, np.int32 if self._env.spec.discrete else np.float32)
        action, cut = action.reshape(1, *self.action_space.shape or ()), False
        if self._simulator is None:
            self._episode, outcome = self._step(self._number, self._episode, action)
        else:
            episode, action = self._actuate(self._number, self._episode, action)
            reply = self._simulator.step(np.asarray(action)[None], [0])
            ended: Any = reply.reward, reply.terminated[0]
            outcome, cut = Outcome(*ended), bool(reply.truncated[0])
            self._episode, outcome = self._arrive(self._number, episode, reply.readings[0], outcome)
        cut = cut or int(self._episode.time) >= self._env.horizon
        reward = np.asarray(outcome.reward).item()
        return np.array(self._episode.obs.own)[0], reward, bool(outcome.terminated), cut, {}

    def close(self) -> None:
        if self._simulator is not None:
            self._simulator.close()


def _begin(env: Environment, number: Array, drawn: PyTree) -> Episode:
    first = jax.tree.map(lambda field: field[0], drawn)
    state = env.task.start(first) if isinstance(env.task, Task) else first
    return env.begin(episode_key(number, 0), state)


def _step(env: Environment, number: Array, episode: Episode, action: Array) -> PyTree:
    return env.step(episode_key(number, episode.time + 1), episode, action)


def _actuate(env: Environment, number: Array, episode: Episode, action: Array) -> PyTree:
    return env.actuate(episode_key(number, episode.time + 1), episode, action)


def _arrive(env: Environment, number: Array, episode: Episode, *result: Any) -> PyTree:
    return env.arrive(episode_key(number, episode.time + 1), episode, *result)
