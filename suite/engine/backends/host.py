"""Steps Gymnasium environments from Python, between two compiled halves of a step.

A Python loop costs far less a step than a callback from compiled code, and a program with a
callback would be left out of the compilation cache.
"""

import time as clock
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite.core.agent import Learner, Policy, Rollout
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.extras import import_extra
from shiftbench.suite.core.shift import Victim
from shiftbench.suite.core.task import HostTask, Outcome, Scales
from shiftbench.suite.engine import iteration
from shiftbench.suite.engine.actors import Actors, Decision, fresh_actors, where
from shiftbench.suite.engine.backends.base import Advance, Backend, Driver, Step
from shiftbench.suite.engine.backends.simulators import EnvPool, Reply, Simulators
from shiftbench.suite.engine.collection import EpisodeTally, explore, record
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.environment import Environment, Episode
from shiftbench.suite.engine.iteration import Carry, IterationStats, TrainingSetup
from shiftbench.suite.shifts.selection import Shifts

_RANDOM_STEPS, _TIMED_STEPS = 600, 100


class HostBackend(Backend):
    compiled = False

    def __init__(self, task: HostTask, compiler: Compiler) -> None:
        self._task, self._compiler = task, compiler
        self._simulators: Any = None

    def trainer(self, setup: TrainingSetup, first: int) -> Advance:
        random = np.random.default_rng([int(setup.seed), first] if first else int(setup.seed))
        _, batch = setup.agent.rollout_shape(setup.env.spec)
        self.open_for_training(batch, random)
        collection_key = self._compiler.bind(iteration.collection_key, setup)

        def advance(carry: Carry, first: int, last: int) -> tuple[Carry, IterationStats]:
            (state, actors), total = carry, EpisodeTally.none()
            for index in np.arange(first, last, dtype=np.int32):
                given = collection_key(index), setup.env, setup.agent, setup.whole(state), actors
                actors, rollout, finished = self.collect(*given)
                update = self._compiler.bind(iteration.update, (setup, index, rollout), donate=True)
                state, metrics = update(state)
                total += finished
            return Carry(state, actors), IterationStats(total, metrics)

        return advance

    def open_for_training(self, batch: int, random: np.random.Generator) -> None:
        """Makes the simulators that `collect` steps, whose episodes `random` will seed."""
        self._random = random
        if identifier := self._task.envpool_id:
            self._simulators = EnvPool(identifier, batch, int(random.integers(2**30)))
        else:
            self._simulators = Simulators(self._task, batch, batch)

    def collect(
        self, key: PRNGKeyArray, env: Environment, agent: Learner, state: PyTree, actors: Actors
    ) -> tuple[Actors, Rollout, EpisodeTally]:
        """One rollout. After an episode ends, the next step is the first of a new one."""
        length, batch = agent.rollout_shape(env.spec)
        driver, history = _Explorer(key, env, agent, state, batch), []
        step = self.stepper(driver)
        for time in np.arange(length, dtype=np.int32):
            # Training seeds lie above 2^32, where no evaluation episode is numbered.
            seeds = {i: self._random.integers(2**32, 2**63) for i in np.flatnonzero(actors.over)}
            actors, recorded = step(time, actors, self._reset(driver, time, seeds))
            history.append((recorded, actors.episodes.score, actors.episodes.invalid))
        rollout, score, invalid = jax.tree.map(lambda *steps: np.stack(steps), *history)
        return actors, rollout, EpisodeTally.among(score, invalid, rollout.done)

    def start(self, driver: Driver, numbers: np.ndarray, used: int) -> np.ndarray:
        """Episode i starts as `reset(seed=i)` does."""
        self._simulators = self._simulators or Simulators(self._task, len(numbers), used)
        return self._reset(driver, np.int32(0), dict(enumerate(numbers[:used])))

    def stepper(self, driver: Driver) -> Step:
        before, after = (self._compiler.bind(half, driver) for half in (_before, _after))

        def step(time: Any, actors: Actors, given: Any) -> Any:
            actors, decision, action, scales = before(time, actors, given)
            reply = self._simulators.step(action, scales, np.flatnonzero(~np.asarray(actors.over)))
            return after(time, actors, decision, reply)

        return step

    def picture(self, actors: Actors) -> np.ndarray:
        return self._simulators.picture()

    def play_randomly(self, scales: Scales | None) -> Iterator[np.ndarray]:
        with closing(self._task.make()) as env:
            env.action_space.seed(0)
            over = True
            for number in range(_RANDOM_STEPS):
                if over:
                    self._task.restart(env, number, scales)
                seen, reward, *ends, _ = env.step(env.action_space.sample())
                over = any(ends)
                yield np.append(seen, np.asarray(reward))

    def try_out(self) -> None:
        next(self.play_randomly(None))

    def step_seconds(self) -> float:
        steps = self.play_randomly(None)
        next(steps)
        began = clock.process_time()
        for _ in range(_TIMED_STEPS):
            next(steps)
        return (clock.process_time() - began) / _TIMED_STEPS

    def require_support(self, shifts: Shifts, training: bool) -> None:
        pooled = training and self._task.envpool_id
        for each in shifts.of("dynamics"):
            if pooled:
                raise InputError(
                    f"EnvPool's dynamics are fixed, so it cannot train with {each.name}"
                )
            if each.start and type(self._task).rescale is HostTask.rescale:
                raise InputError(f"{each.name} cannot begin late: the task has no `rescale`")
        if pooled:
            import_extra("envpool", "envpool")

    def close(self) -> None:
        if self._simulators:
            self._simulators.close()
            self._simulators = None

    def _reset(self, driver: Driver, time: Any, seeds: dict[Any, Any]) -> np.ndarray:
        """Resets the simulator at each index with its seed, and gives the states of all."""
        scales = None
        if seeds and driver.env.chains.dynamics:
            scales = np.asarray(self._compiler.bind(_first_scales, driver)(time))
        return self._simulators.reset(seeds, scales)


class _Explorer(NamedTuple):
    """Drives training: it restarts the episodes that are over, explores and records."""

    key: PRNGKeyArray
    env: Environment
    agent: Learner
    state: PyTree
    batch: int

    @property
    def policy(self) -> Policy:
        return self.agent.policy(self.state)

    def start_keys(self, time: Array) -> PRNGKeyArray:
        return self._keys(time)[0]

    def step_keys(self, time: Array) -> PRNGKeyArray:
        return self._keys(time)[2]

    def choose(self, time: Array, actors: Actors, starts: Array) -> tuple[Actors, Decision]:
        fresh = fresh_actors(self.start_keys(time), self.env, self.policy, starts)
        actors = where(actors.over, fresh, actors)
        return actors, explore(self._keys(time)[1], self.agent, self.state, actors)

    def finish(self, *step: Any) -> tuple[Actors, Rollout]:
        return record(self.agent, *step)

    def _keys(self, time: Array) -> PRNGKeyArray:
        return jax.random.split(jax.random.fold_in(self.key, time), (3, self.batch))


def _first_scales(driver: Driver, time: Array) -> Array:
    return jnp.stack(jax.vmap(driver.env.first_scales)(driver.start_keys(time)), -1)


def _before(driver: Driver, time: Array, actors: Actors, given: Any) -> PyTree:
    """The half of a step before the simulators. Episodes that are over stay as they ended."""
    actors, decision = driver.choose(time, actors, given)
    before_step = jax.vmap(driver.env.before_step)
    episodes, control = before_step(driver.step_keys(time), actors.episodes, decision.action)
    moved = Actors(where(actors.over, actors.episodes, episodes), actors.memory, actors.over)
    scales = None if control.scales is None else jnp.stack(control.scales, -1)
    return moved, decision, control.action, scales


def _after(driver: Driver, time: Array, actors: Actors, decision: Decision, reply: Reply) -> Any:
    """The half of a step after the simulators."""

    def one(key: PRNGKeyArray, episode: Episode, reply: Any, memory: PyTree) -> PyTree:
        outcome, victim = Outcome(reply.reward, reply.terminated), Victim(driver.policy, memory)
        return driver.env.after_step(key, episode, reply.state, outcome, victim)

    moved, outcome = jax.vmap(one)(driver.step_keys(time), actors.episodes, reply, decision.memory)
    return driver.finish(actors, decision, moved, outcome, jnp.asarray(reply.truncated))
