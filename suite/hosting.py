"""Steps Gymnasium environments from Python, around the same compiled policy and shifts.

A Python loop costs far less a step than a callback from compiled code, and a program with a
callback would be left out of the compilation cache.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite.attacks import Victim
from shiftbench.suite.collection import Actors, Decision, Finished, decide, fresh_actors, record
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.errors import InputError
from shiftbench.suite.finite import DivergedError
from shiftbench.suite.interfaces import HostTask, Learner, Outcome, Rollout, Scales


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

    def step(self, actions: Array | np.ndarray, indices: Iterable[int]) -> Reply:
        bounded = np.asarray(actions, self._space.dtype)[:, 0].clip(
            self._space.low, self._space.high
        )
        if not np.isfinite(bounded).all():
            raise DivergedError("an action is not finite")
        for index in indices:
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


def actuate(
    keys: PRNGKeyArray, env: Environment, actors: Actors, action: Array
) -> tuple[Actors, Array]:
    episodes, action = jax.vmap(env.actuate)(keys, actors.episodes, action)
    return Actors(episodes, actors.memory, actors.over), action


def arrive(
    keys: PRNGKeyArray, env: Environment, episodes: Episode, reply: Reply, victim: Victim
) -> tuple[Episode, Outcome]:
    """The victim's memory has the batch's axis."""

    def one(key: PRNGKeyArray, episode: Episode, reply: Any, memory: PyTree) -> PyTree:
        outcome = Outcome(reply.reward[None], reply.terminated)
        return env.arrive(key, episode, reply.readings, outcome, Victim(victim.policy, memory))

    return jax.vmap(one)(keys, episodes, reply, victim.memory)


class HostCollector:
    """`collect`, for a host-stepped task."""

    def __init__(
        self, compiler: Compiler, env: Environment, agent: Learner, seed: int | list[int]
    ) -> None:
        self._compiler, self._env, self._agent = compiler, env, agent
        self._length, self._batch = agent.rollout_shape(env.spec)
        self.simulators = Simulators(env, self._batch)
        self._seeds = np.random.default_rng(seed)

    def __call__(
        self, key: PRNGKeyArray, state: PyTree, actors: Actors
    ) -> tuple[Actors, Rollout, Finished]:
        act = self._compiler.bind(_act, (key, self._env, self._agent, state))
        observe = self._compiler.bind(_observe, (key, self._env, self._agent, state))
        history = []
        for time in np.arange(self._length, dtype=np.int32):
            # Training seeds lie above 2^32, where no evaluation episode is numbered.
            over = np.flatnonzero(actors.over)
            starts = self.simulators.reset((i, self._seeds.integers(2**32, 2**63)) for i in over)
            actors, decision, action = act(time, actors, starts)
            reply = self.simulators.step(action, range(self._batch))
            actors, step = observe(time, actors, decision, reply)
            history.append((step, actors.episodes.score))
        rollout, score = jax.tree.map(lambda *steps: np.stack(steps), *history)
        return actors, rollout, Finished.among(score, rollout.done)


def _keys(key: PRNGKeyArray, time: Array, actors: Actors) -> PRNGKeyArray:
    return jax.random.split(jax.random.fold_in(key, time), (3, len(actors.over)))


def _act(fixed: Any, time: Array, actors: Actors, starts: Array) -> tuple[Actors, Decision, Array]:
    key, env, agent, state = fixed
    keys = _keys(key, time, actors)
    fresh = fresh_actors(keys[0], env, agent.policy(state), starts)
    actors = where(actors.over, fresh, actors)
    decision = decide(keys[1], agent, state, actors)
    actors, action = actuate(keys[2], env, actors, decision.action)
    return actors, decision, action


def _observe(
    fixed: Any, time: Array, actors: Actors, decision: Decision, reply: Reply
) -> tuple[Actors, Rollout]:
    key, env, agent, state = fixed
    victim = Victim(agent.policy(state), decision.memory)
    episodes, outcome = arrive(_keys(key, time, actors)[2], env, actors.episodes, reply, victim)
    return record(agent, actors, decision, episodes, outcome, jnp.asarray(reply.truncated))
