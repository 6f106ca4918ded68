"""Batches of simulators that run on the host: Gymnasium's own, or EnvPool's for training."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.extras import import_extra
from shiftbench.suite.core.task import HostTask, Scales
from shiftbench.suite.engine.divergence import DivergedError


class Reply(NamedTuple):
    """What B simulators last returned. The reward has shape [B, N]."""

    state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Simulators:
    """A batch of one task's environments, each of which can be stepped or reset alone.

    Actions have shape [B, N, ...], and scales have a row for each simulator.
    """

    def __init__(self, task: HostTask, size: int, used: int) -> None:
        """Only the first `used` of the batch get a simulator."""
        self._task = task
        self._envs = [task.make() for _ in range(used)]
        self._space: Any = self._envs[0].action_space
        self._scales = np.ones((size, len(Scales._fields)))
        self._last = Reply(
            np.zeros((size, *task.blank_state().shape), np.float32),
            np.zeros((size, task.spec.n_agents), np.float32),
            np.zeros(size, bool),
            np.zeros(size, bool),
        )

    def reset(self, seeds: Mapping[Any, Any], scales: np.ndarray | None) -> np.ndarray:
        """Resets the simulator at each index with its seed, and gives the states of all."""
        for index, seed in seeds.items():
            own = None if scales is None else self._note(index, scales)
            self._last.state[index] = self._task.restart(self._envs[index], int(seed), own)
        return self._last.state.copy()

    def step(self, actions: Array, scales: Array | None, indices: np.ndarray) -> Reply:
        """Steps the simulators at `indices`."""
        space, indices = self._space, indices[indices < len(self._envs)]
        chosen = _finite(actions).astype(space.dtype).reshape(-1, *space.shape)
        if hasattr(space, "low"):  # float32 can round a bound outwards
            chosen = chosen.clip(space.low, space.high)
        if scales is not None:
            wanted = np.asarray(scales)
            changed = ~np.isclose(wanted, self._scales, rtol=1e-6, atol=0).all(1)
            for index in indices[changed[indices]]:
                self._task.rescale(self._envs[index], self._note(index, wanted))
        for index in indices:
            answer = self._envs[index].step(chosen[index])
            for column, value in zip(self._last, answer, strict=False):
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

    def _note(self, index: int, scales: np.ndarray) -> Scales:
        self._scales[index] = scales[index]
        return Scales(*scales[index].tolist())


class EnvPool:
    """EnvPool's simulators, on one thread. They seed their own episodes, and cannot be rescaled."""

    def __init__(self, identifier: str, size: int, seed: int) -> None:
        self._pool = import_extra("envpool", "envpool").make_gymnasium(
            identifier, num_envs=size, num_threads=1, seed=seed
        )
        self._states = self._pool.reset()[0]

    def reset(self, seeds: Mapping[Any, Any], scales: None) -> np.ndarray:
        if seeds:
            indices, self._states = np.array([*seeds], np.int32), self._states.copy()
            self._states[indices] = self._pool.reset(indices)[0]
        return self._states

    def step(self, actions: Array, scales: None, indices: np.ndarray) -> Reply:
        self._states, reward, terminated, truncated, _ = self._pool.step(_finite(actions)[:, 0])
        return Reply(self._states, reward[:, None], terminated, truncated)

    def close(self) -> None:
        self._pool.close()


def _finite(actions: Array) -> np.ndarray:
    values = np.asarray(actions)
    if not np.isfinite(values).all():
        raise DivergedError("an action is not finite")
    return values
