"""Deploys a policy under one condition, on episodes that are the same for everyone."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite import streams
from shiftbench.suite.attacks import Victim
from shiftbench.suite.collection import Actors, Decision, fresh_actors, step_all
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.cost import decision_cost
from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.finite import require_finite
from shiftbench.suite.hosting import actuate, arrive
from shiftbench.suite.interfaces import BaseTask, Metrics, Obs, Policy, Task
from shiftbench.suite.machine import this_machine
from shiftbench.suite.records import Deployment, Split
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.simulators import Reply, Simulators
from shiftbench.suite.streams import Role

FIRST_EPISODE: dict[Split, int] = {"test": 0, "validation": 1_000_000}
AGENTS_AT_ONCE = 1024
EPISODES_AT_ONCE = 32


def episode_key(number: Array, time: Array | int) -> PRNGKeyArray:
    """For the task and its shifts, at one step of an evaluation episode."""
    return jax.random.fold_in(streams.key(number, Role.EPISODE_STEPS), time)


class Trial(NamedTuple):
    """A policy and a batch of numbered episodes."""

    policy: Policy
    env: Environment
    seed: Int[Array, ""]
    numbers: Int[Array, " B"]

    def keys(self, time: Array | int) -> tuple[PRNGKeyArray, PRNGKeyArray]:
        """For the policy, and for the task and its shifts, which the seed does not affect."""

        def of_episode(number: Array) -> tuple[PRNGKeyArray, PRNGKeyArray]:
            own = jax.random.fold_in(streams.key(self.seed, Role.POLICY), number)
            return jax.random.fold_in(own, time), episode_key(number, time)

        return jax.vmap(of_episode)(self.numbers)


def batch_size(task: BaseTask) -> int:
    """It depends on the task alone, so an episode's result never depends on their number."""
    return int(np.clip(AGENTS_AT_ONCE // task.spec.n_agents, 1, EPISODES_AT_ONCE))


def deploy(
    policy: Policy,
    task: BaseTask,
    shifts: Shifts,
    seed: int,
    episodes: int,
    split: Split = "test",
    decision_costs: dict[int, tuple[float, float]] | None = None,
) -> Deployment:
    """Scores `policy`. Its own random choices are all that `seed` affects.

    `decision_costs` keeps this policy's from one call to the next, by swarm size.
    """
    env, compiler = Environment(task, shifts, task.spec.test_horizon), Compiler()
    batch, parts = batch_size(task), []
    if policy.calls_python:  # each spare episode would cost calls
        batch = ceil(episodes / ceil(episodes / batch))
    for first in range(0, episodes, batch):
        numbers = FIRST_EPISODE[split] + first + np.arange(batch, dtype=np.int32)
        trial = Trial(policy, env, jnp.asarray(seed, jnp.uint32), jnp.asarray(numbers))
        wanted = episodes - first
        with compiler.running():
            if isinstance(task, Task):
                played = compiler.bind(_play, trial)(task.draw_starts(numbers))
            else:
                played = _play_on_host(compiler, trial, min(wanted, batch))
            metrics, obs = jax.device_get(played)
        parts.append({name: values[:wanted] for name, values in metrics.items()})
    scores = {name: np.concatenate([part[name] for part in parts]) for name in metrics}
    require_finite(scores, "in deployment")
    known, n = {} if decision_costs is None else decision_costs, task.spec.n_agents
    if not policy.calls_python and n not in known:
        known[n] = decision_cost(compiler, policy, obs)
    act_flops, act_seconds = known.get(n, (None, None))
    return Deployment(
        episodes={name: values.astype(float).tolist() for name, values in scores.items()},
        seconds=compiler.run_seconds,
        compile_seconds=compiler.compile_seconds,
        act_flops=act_flops,
        act_seconds=act_seconds,
        machine=this_machine(),
    )


def _begin(trial: Trial, starts: PyTree) -> Actors:
    return fresh_actors(trial.keys(0)[1], trial.env, trial.policy, starts)


def _act(trial: Trial, time: Array, playing: Actors) -> Decision:
    keys = trial.keys(time)[0]
    return Decision(*jax.vmap(trial.policy.act)(keys, playing.memory, playing.episodes.obs))


def _continue(playing: Actors, moved: Episode, memory: PyTree, ended: Array) -> Actors:
    """An episode that is over stays as it ended."""
    return Actors(where(playing.over, playing.episodes, moved), memory, playing.over | ended)


def _score(trial: Trial, playing: Actors) -> tuple[Metrics, Obs]:
    """Each episode's metrics, and one last observation to time the policy on."""
    ended = playing.episodes
    metrics = {**jax.vmap(trial.env.task.metrics)(ended.state), "return": ended.score}
    return metrics, jax.tree.map(lambda field: field[0], ended.obs)


def _start(trial: Trial, drawn: PyTree) -> Actors:
    assert isinstance(trial.env.task, Task)
    return _begin(trial, jax.vmap(trial.env.task.start)(drawn))


def _advance(trial: Trial, time: Array, playing: Actors) -> Actors:
    decision = _act(trial, time, playing)
    moved, outcome = step_all(trial.keys(time)[1], trial.env, trial.policy, playing, decision)
    return _continue(playing, moved, decision.memory, outcome.terminated)


def _play(trial: Trial, drawn: PyTree) -> tuple[Metrics, Obs]:
    steps = 1, trial.env.horizon + 1
    return _score(trial, jax.lax.fori_loop(*steps, partial(_advance, trial), _start(trial, drawn)))


def _actuate(trial: Trial, time: Array, playing: Actors) -> tuple[Actors, PyTree, Array]:
    decision = _act(trial, time, playing)
    playing, action = actuate(trial.keys(time)[1], trial.env, playing, decision.action)
    return playing, decision.memory, action


def _observe(trial: Trial, time: Array, playing: Actors, memory: Any, reply: Reply) -> Actors:
    victim = Victim(trial.policy, memory)
    moved, _ = arrive(trial.keys(time)[1], trial.env, playing.episodes, reply, victim)
    return _continue(playing, moved, memory, jnp.asarray(reply.terminated | reply.truncated))


def _steps_on_host(
    compiler: Compiler, trial: Trial, count: int
) -> Iterator[tuple[Actors, Simulators]]:
    """Plays the first `count` episodes of the batch. Episode i starts as `reset(seed=i)` does."""
    act, observe = compiler.bind(_actuate, trial), compiler.bind(_observe, trial)
    with closing(Simulators(trial.env, len(trial.numbers), count)) as simulators:
        starts = simulators.reset(enumerate(trial.numbers.tolist()[:count]))
        playing, time = compiler.bind(_begin, trial)(starts), np.int32(1)
        while (live := np.flatnonzero(~np.asarray(playing.over)[:count])).size:
            playing, memory, action = act(time, playing)
            playing = observe(time, playing, memory, simulators.step(action, live))
            time += 1
            yield playing, simulators


def _play_on_host(compiler: Compiler, trial: Trial, count: int) -> tuple[Metrics, Obs]:
    ((ended, _),) = deque(_steps_on_host(compiler, trial, count), maxlen=1)
    return compiler.bind(_score, trial)(ended)


def watch(
    policy: Policy, task: BaseTask, shifts: Shifts, seed: int, number: int, every: int
) -> list[Any]:
    """Every so many steps of one test episode: a Sketch, or a simulator's own picture."""
    env, compiler = Environment(task, shifts, task.spec.test_horizon), Compiler()
    trial = Trial(policy, env, jnp.asarray(seed, jnp.uint32), jnp.array([number]))
    if not isinstance(task, Task):
        steps = islice(_steps_on_host(compiler, trial, 1), 0, None, every)
        return [simulators.picture() for _, simulators in steps]
    sketch = jax.jit(lambda states: task.sketch(jax.tree.map(lambda field: field[0], states)))
    playing = compiler.bind(_start, trial)(task.draw_starts(np.array([number])))
    advance, seen = compiler.bind(_advance, trial), [sketch(playing.episodes.state)]
    while not playing.over[0] and len(seen) <= env.horizon:
        playing = advance(np.int32(len(seen)), playing)
        seen.append(sketch(playing.episodes.state))
    return seen[::every]
