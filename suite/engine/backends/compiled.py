"""Steps a task that is written in JAX, inside the same program as its shifts."""

from collections.abc import Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Learner, Policy, Rollout
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.shift import Victim
from shiftbench.suite.core.task import Outcome, ScalableTask, Scales, Sketch, Task
from shiftbench.suite.engine import iteration
from shiftbench.suite.engine.actors import Actors, Decision, batch_of, fresh_actors, where
from shiftbench.suite.engine.backends.base import Advance, Backend, Driver, Program, Step
from shiftbench.suite.engine.collection import EpisodeTally, explore, record
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.environment import Environment, Episode
from shiftbench.suite.engine.iteration import Carry, IterationStats, TrainingSetup

_RANDOM_EPISODES, _MOST_RANDOM_STEPS = 16, 200


class CompiledBackend(Backend):
    compiled = True

    def __init__(self, task: Task, compiler: Compiler) -> None:
        self._task, self._compiler = task, compiler

    def trainer(self, setup: TrainingSetup, first: int) -> Advance:
        def advance(carry: Carry, first: int, last: int) -> tuple[Carry, IterationStats]:
            given = setup, np.int32(first), np.int32(last)
            return self._compiler.bind(_iterate, given, donate=True)(carry)

        return advance

    def start(self, driver: Driver, numbers: np.ndarray, used: int) -> PyTree:
        return self._compiler.bind(_start, self._task)(self._task.draw_starts(numbers))

    def stepper(self, driver: Driver) -> Step:
        return self._compiler.bind(driven_step, driver)

    def picture(self, actors: Actors) -> Sketch:
        if type(self._task).sketch is Task.sketch:
            raise InputError("the task cannot be drawn: it has no `sketch`")
        return jax.device_get(self._compiler.bind(_sketch, self._task)(actors.episodes.state))

    def play_randomly(self, scales: Scales) -> Iterator[np.ndarray]:
        arrays = jax.tree.map(np.float32, scales)
        return iter(jax.tree.leaves(self._compiler.bind(_play_randomly, self._task)(arrays)))

    def try_out(self) -> None:
        function, *arguments = self.step_program(1)
        states, *_ = jax.eval_shape(function, *arguments)
        jax.eval_shape(jax.vmap(self._task.metrics), states)
        jax.eval_shape(jax.vmap(self._task.start), self._task.draw_starts(np.zeros(1, np.int32)))

    def step_program(self, batch: int) -> Program:
        task, key = self._task, streams.key(0, streams.Role.TRAINING)

        def simulate(state: Any, action: Array) -> Any:
            state, outcome = task.step(key, state, action)
            return state, outcome, task.observe(state)

        action = jax.eval_shape(lambda: task.spec.actions.idle(task.spec.n_agents))
        return jax.vmap(simulate), *batch_of((task.blank_state(), action), batch)


def step(
    env: Environment,
    key: PRNGKeyArray,
    episode: Episode,
    action: Array,
    victim: Victim | None = None,
) -> tuple[Episode, Outcome]:
    """One step of one episode, with its shifts."""
    task, state = cast(ScalableTask, env.task), episode.state
    task_key, shift_key = jax.random.split(key)
    episode, control = env.before_step(shift_key, episode, action)
    if control.present is not None:
        state = task.retain(state, control.present)
    if control.scales is None:
        state, outcome = task.step(task_key, state, control.action)
    else:
        state, outcome = task.scaled_step(task_key, state, control.action, control.scales)
    return env.after_step(shift_key, episode, state, outcome, victim)


def driven_step(driver: Driver, time: Array, actors: Actors, given: Any) -> Any:
    """One step of a batch, which can be traced into a larger program."""
    actors, decision = driver.choose(time, actors, given)
    env, keys = driver.env, driver.step_keys(time)
    episodes, outcome = _step_all(keys, env, driver.policy, actors, decision)
    return driver.finish(actors, decision, episodes, outcome, env.out_of_time(episodes))


def collect(
    key: PRNGKeyArray,
    env: Environment,
    agent: Learner,
    state: PyTree,
    actors: Actors,
    progress: Array | float = 0.0,
) -> tuple[Actors, Rollout, EpisodeTally]:
    """One rollout. After an episode ends, the next step is the first of a new one."""
    task, (length, batch) = cast(Task, env.task), agent.rollout_shape(env.spec)

    def advance(actors: Actors, keys: PRNGKeyArray) -> tuple[Actors, PyTree]:
        def restarted() -> Actors:
            fresh = fresh_actors(keys[0], env, agent.policy(state), jax.vmap(task.reset)(keys[1]))
            return where(actors.over, fresh, actors)

        # A reset costs more than a step, so the batch pays for it only when an episode is over.
        running = jax.lax.cond(actors.over.any(), restarted, lambda: actors)
        decision = explore(keys[2], agent, state, running)
        episodes, outcome = _step_all(keys[3], env, agent.policy(state), running, decision)
        truncated = env.out_of_time(episodes)
        moved, recorded = record(agent, running, decision, episodes, outcome, truncated, progress)
        return moved, (recorded, episodes.score, episodes.invalid)

    actors, history = jax.lax.scan(advance, actors, jax.random.split(key, (length, 4, batch)))
    rollout, score, invalid = history
    return actors, rollout, EpisodeTally.among(score, invalid, rollout.done)


def _step_all(
    keys: PRNGKeyArray, env: Environment, policy: Policy, actors: Actors, decision: Decision
) -> tuple[Episode, Outcome]:
    def one(key: PRNGKeyArray, episode: Episode, action: Array, memory: PyTree) -> PyTree:
        return step(env, key, episode, action, Victim(policy, memory))

    return jax.vmap(one)(keys, actors.episodes, decision.action, decision.memory)


def _iterate(
    given: tuple[TrainingSetup, Array, Array], carry: Carry
) -> tuple[Carry, IterationStats]:
    """The iterations from one index up to another, as one program."""
    setup, first, last = given

    @jax.jit
    def once(index: Array, carry: Carry) -> tuple[Carry, IterationStats]:
        return setup.for_each_seed(lambda setup, carry: _iteration(setup, index, carry), carry)

    def body(index: Array, so_far: Any) -> tuple[Carry, IterationStats]:
        carry, stats = once(index, so_far[0])
        return carry, IterationStats(so_far[1].finished + stats.finished, stats.metrics)

    nothing = jax.tree.map(jnp.zeros_like, once.eval_shape(first, carry)[1])
    return jax.lax.fori_loop(first, last, body, (carry, nothing))


def _iteration(setup: TrainingSetup, index: Array, carry: Carry) -> tuple[Carry, IterationStats]:
    key, state = iteration.collection_key(setup, index), setup.whole(carry.state)
    progress = index / setup.iterations
    actors, rollout, finished = collect(key, setup.env, setup.agent, state, carry.actors, progress)
    state, metrics = iteration.update((setup, index, rollout), carry.state)
    return Carry(state, actors), IterationStats(finished, metrics)


def _start(task: Task, drawn: PyTree) -> PyTree:
    return jax.vmap(task.start)(drawn)


def _sketch(task: Task, states: PyTree) -> Sketch:
    return task.sketch(jax.tree.map(lambda field: field[0], states))


def _play_randomly(task: ScalableTask, scales: Scales) -> PyTree:
    spec = task.spec

    def random_step(state: Any, key: PRNGKeyArray) -> Any:
        action = spec.actions.sample(key, spec.n_agents)
        state, outcome = task.scaled_step(key, state, action, scales)
        return state, (task.observe(state).own, outcome)

    def episode(key: PRNGKeyArray) -> PyTree:
        keys = jax.random.split(key, min(spec.test_horizon, _MOST_RANDOM_STEPS))
        return jax.lax.scan(random_step, task.reset(key), keys)[1]

    count = max(_RANDOM_EPISODES // spec.n_agents, 1)
    return jax.vmap(episode)(jax.random.split(streams.key(0, streams.Role.TRAINING), count))
