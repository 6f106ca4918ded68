"""Batches of simulators that run on the host: Gymnasium's own, or EnvPool's for training."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from shiftbench.suite.environment import Environment
from shiftbench.suite.errors import InputError
from shiftbench.suite.extras import import_extra
from shiftbench.suite.finite import DivergedError
from shiftbench.suite.interfaces import BaseTask, HostTask, Scales
from shiftbench.suite.shifts import Shifts


class Reply(NamedTuple):
    """What B simulators last returned."""

    readings: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Simulators:
    """A batch of one task's environments, each of which can be stepped or reset alone."""

    def __init__(self, env: Environment, count: int, used: int | None = None) -> None:
        """Only the first `used` of the batch get a simulator, if that is given."""
        assert isinstance(env.task, HostTask)
        self._task = task = env.task
        self._draw_scales = jax.device_get(env).draw_scales
        self._envs = [task.make() for _ in range(used or count)]
        self._space: Any = self._envs[0].action_space
        self._last = Reply(
            np.zeros((count, task.spec.own_width), np.float32),
            np.zeros(count, np.float32),
            np.zeros(count, bool),
            np.zeros(count, bool),
        )

    def reset(self, seeds: Iterable[tuple[Any, Any]]) -> np.ndarray:
        """Resets each (index, seed), and gives the readings of all."""
        for index, seed in seeds:
            drawn = self._draw_scales(np.random.default_rng([seed, 1]).random)
            scales = drawn and Scales(*map(float, drawn))
            self._last.readings[index] = self._task.restart(self._envs[index], int(seed), scales)
        return self._last.readings.copy()

    def step(self, actions: Array | np.ndarray, indices: Iterable[int] | None = None) -> Reply:
        """Steps those at `indices`, or else all."""
        space = self._space
        bounded = _finite(actions).astype(space.dtype).clip(space.low, space.high)
        for index in range(len(self._envs)) if indices is None else indices:
            for column, value in zip(
                self._last, self._envs[index].step(bounded[index]), strict=False
            ):
                column[index] = value
        return Reply(*map(np.copy, self._last))

    def picture(self) -> np.ndarray:
        """The first simulator, as it draws itself."""
        simulator: Any = self._envs[0].unwrapped
        simulator.render_mode = "rgb_array"
        try:
            return np.array(simulator.render())
        except Exception as error:
            raise InputError(
                f"the simulator cannot draw itself: {error}. Without a display, MuJoCo needs "
                "MUJOCO_GL=egl or osmesa"
            ) from None

    def close(self) -> None:
        for env in self._envs:
            env.close()


class _Randomised(Simulators):
    def __init__(self, env: Environment, count: int, random: np.random.Generator) -> None:
        super().__init__(env, count)
        self._random = random

    def restart(self, indices: np.ndarray) -> np.ndarray:
        """Training seeds lie above 2^32, where no evaluation episode is numbered."""
        return self.reset((index, self._random.integers(2**32, 2**63)) for index in indices)


class _Pool:
    """EnvPool's simulators, on one thread. Its random generator is not Gymnasium's."""

    def __init__(self, identifier: str, count: int, random: np.random.Generator) -> None:
        self._pool = import_extra("envpool", "envpool").make_gymnasium(
            identifier, num_envs=count, num_threads=1, seed=int(random.integers(2**30))
        )
        self._readings = self._pool.reset()[0]

    def restart(self, indices: np.ndarray) -> np.ndarray:
        if indices.size:
            self._readings = self._readings.copy()
            self._readings[indices] = self._pool.reset(indices.astype(np.int32))[0]
        return self._readings

    def step(self, actions: Array) -> Reply:
        reply = Reply(*self._pool.step(_finite(actions))[:4])
        self._readings = reply.readings
        return reply

    def close(self) -> None:
        self._pool.close()


def for_training(env: Environment, count: int, random: np.random.Generator) -> _Randomised | _Pool:
    assert isinstance(env.task, HostTask)
    if env.task.envpool_id:
        return _Pool(env.task.envpool_id, count, random)
    return _Randomised(env, count, random)


def require_poolable(task: BaseTask, shifts: Shifts) -> None:
    """Refuses a training setting that asks for EnvPool and cannot have it."""
    if isinstance(task, HostTask) and task.envpool_id:
        for key in (key for key in shifts.changes() if key.endswith("_scale")):
            raise InputError(f"EnvPool's dynamics are fixed, so it cannot train with {key}")
        import_extra("envpool", "envpool")


def _finite(actions: Array | np.ndarray) -> np.ndarray:
    """Each simulator's action, without the axis of agents."""
    values = np.asarray(actions)[:, 0]
    if not np.isfinite(values).all():
        raise DivergedError("an action is not finite")
    return values
