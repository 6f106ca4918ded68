"""Plays a policy through a batch of numbered evaluation episodes."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite import streams
from shiftbench.suite.attacks import Victim
from shiftbench.suite.collection import Actors, Decision, fresh_actors, step_all
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.hosting import actuate, arrive
from shiftbench.suite.interfaces import BaseTask, Metrics, Obs, Policy, Task
from shiftbench.suite.simulators import Reply, Simulators
from shiftbench.suite.streams import Role


def episode_key(number: Array, time: Array | int) -> PRNGKeyArray:
    """For the task and its shifts, at one step of an evaluation episode."""
    return jax.random.fold_in(streams.key(number, Role.EPISODE_STEPS), time)


class PythonPolicy(Policy):
    """A function outside JAX. It is asked between compiled steps, in order and once a step."""

    differentiable: ClassVar[bool] = False

    @property
    @abstractmethod
    def side_by_side(self) -> bool:
        """Whether several episodes may be in progress at once."""

    @abstractmethod
    def start_episodes(self) -> None:
        """Is called before each batch of episodes."""

    @abstractmethod
    def play(self, obs: Obs) -> np.ndarray:
        """The actions to carry out in a batch of episodes. Only an attack calls `act`."""


class Player(NamedTuple):
    policy: Policy
    seed: Int[Array, ""]
    numbers: Int[Array, " B"]

    def decide(self, time: Array, memory: PyTree, obs: Obs) -> Decision:
        def key(number: Array) -> PRNGKeyArray:
            own = jax.random.fold_in(streams.key(self.seed, Role.POLICY), number)
            return jax.random.fold_in(own, time)

        return Decision(*jax.vmap(self.policy.act)(jax.vmap(key)(self.numbers), memory, obs))


class Stage(NamedTuple):
    """The task's side of the episodes, which no seed affects."""

    env: Environment
    policy: Policy
    """For its first memory, and for an attack to aim at."""
    numbers: Int[Array, " B"]

    def keys(self, time: Array | int) -> PRNGKeyArray:
        return jax.vmap(episode_key, (0, None))(self.numbers, time)

    def begin(self, starts: PyTree) -> Actors:
        return fresh_actors(self.keys(0), self.env, self.policy, starts)

    def step(self, time: Array, playing: Actors, decision: Decision) -> Actors:
        moved, outcome = step_all(self.keys(time), self.env, self.policy, playing, decision)
        return _continue(playing, moved, decision.memory, outcome.terminated)

    def arrive(self, time: Array, playing: Actors, memory: PyTree, reply: Reply) -> Actors:
        victim = Victim(self.policy, memory)
        moved, _ = arrive(self.keys(time), self.env, playing.episodes, reply, victim)
        return _continue(playing, moved, memory, jnp.asarray(reply.terminated | reply.truncated))


class Trial(NamedTuple):
    player: Player
    stage: Stage

    @staticmethod
    def of(policy: Policy, env: Environment, seed: int, numbers: np.ndarray) -> "Trial":
        """A stage that needs nothing of the policy does without, so that all share its programs."""
        needed = env.attack or policy.initial_memory(env.spec.n_agents) is not None
        episodes = jnp.asarray(numbers)
        return Trial(
            Player(policy, jnp.asarray(seed, jnp.uint32), episodes),
            Stage(env, policy if needed else _Nobody(), episodes),
        )


class _Nobody(Policy):
    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> Any:
        raise NotImplementedError


def play(compiler: Compiler, trial: Trial, count: int) -> tuple[Metrics, Obs]:
    """The metrics of at least the first `count` episodes, and one last observation.

    A swarm's step takes seconds to compile and far longer to run than a call from Python, so it
    is a program apart from the policy's. A single agent's whole episode is one program.
    """
    task = trial.stage.env.task
    if not isinstance(task, Task):
        ((ended, _),) = deque(steps_on_host(compiler, trial, count), maxlen=1)
    elif task.spec.neighbours or isinstance(trial.player.policy, PythonPolicy):
        (ended,) = deque(steps(compiler, trial), maxlen=1)
    else:
        ended = compiler.bind(_play_through, trial)(_starts(compiler, trial))
    last = ended.episodes
    metrics, obs = compiler.bind(_score, task)(last.state, last.obs)
    return metrics | {"return": last.score, "invalid action": last.invalid}, obs


def steps(compiler: Compiler, trial: Trial) -> Iterator[Actors]:
    """The episodes of a compiled task, as they begin and after each step."""
    decide = _decider(compiler, trial.player)
    step = compiler.bind(Stage.step, trial.stage)
    yield (playing := compiler.bind(Stage.begin, trial.stage)(_starts(compiler, trial)))
    for time in np.arange(1, trial.stage.env.horizon + 1, dtype=np.int32):
        yield (playing := step(time, playing, decide(time, playing.memory, playing.episodes.obs)))
        if isinstance(trial.player.policy, PythonPolicy) and np.all(np.asarray(playing.over)):
            return


def _decider(compiler: Compiler, player: Player) -> Any:
    if isinstance(policy := player.policy, PythonPolicy):
        policy.start_episodes()
        return lambda time, memory, obs: Decision(None, policy.play(obs))
    return compiler.bind(Player.decide, player)


def steps_on_host(
    compiler: Compiler, trial: Trial, count: int
) -> Iterator[tuple[Actors, Simulators]]:
    """Plays the first `count` episodes of the batch. Episode i starts as `reset(seed=i)` does."""
    stage = trial.stage
    act, observe = compiler.bind(_actuate, stage), compiler.bind(Stage.arrive, stage)
    decide = _decider(compiler, trial.player)
    with closing(Simulators(stage.env, len(stage.numbers), count)) as simulators:
        starts = simulators.reset(enumerate(stage.numbers.tolist()[:count]))
        playing, time = compiler.bind(Stage.begin, stage)(starts), np.int32(1)
        while (live := np.flatnonzero(~np.asarray(playing.over)[:count])).size:
            playing, memory, action = act(
                time, playing, decide(time, playing.memory, playing.episodes.obs)
            )
            playing = observe(time, playing, memory, simulators.step(action, live))
            time += 1
            yield playing, simulators


def _starts(compiler: Compiler, trial: Trial) -> PyTree:
    task = trial.stage.env.task
    assert isinstance(task, Task)
    return compiler.bind(_start, task)(task.draw_starts(np.asarray(trial.stage.numbers)))


def _start(task: Task, drawn: PyTree) -> PyTree:
    return jax.vmap(task.start)(drawn)


def _play_through(trial: Trial, starts: PyTree) -> Actors:
    def advance(time: Array, playing: Actors) -> Actors:
        decision = trial.player.decide(time, playing.memory, playing.episodes.obs)
        return trial.stage.step(time, playing, decision)

    return jax.lax.fori_loop(1, trial.stage.env.horizon + 1, advance, trial.stage.begin(starts))


def _actuate(
    stage: Stage, time: Array, playing: Actors, decision: Decision
) -> tuple[Actors, PyTree, Array]:
    moved, action = actuate(stage.keys(time), stage.env, playing, decision.action)
    return where(playing.over, playing, moved), decision.memory, action


def _continue(playing: Actors, moved: Episode, memory: PyTree, ended: Array) -> Actors:
    """An episode that is over stays as it ended."""
    return Actors(where(playing.over, playing.episodes, moved), memory, playing.over | ended)


def _score(task: BaseTask, states: PyTree, obs: Obs) -> tuple[Metrics, Obs]:
    return jax.vmap(task.metrics)(states), jax.tree.map(lambda field: field[0], obs)
