"""Plays a policy through a batch of numbered evaluation episodes."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.spaces import Metrics, Obs
from shiftbench.suite.core.streams import Role
from shiftbench.suite.core.task import BaseTask, Outcome, Sketch
from shiftbench.suite.engine.actors import Actors, Decision, fresh_actors, where
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.backends.compiled import driven_step
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.environment import Environment, Episode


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
    def play(self, obs: Obs) -> Any:
        """The actions to carry out in a batch of episodes. Only an attack calls `act`."""


class NoPolicy(Policy):
    """Stands in where a step needs nothing of the policy, so that all share its program."""

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> Any:
        raise NotImplementedError


class NumberedEpisodes(eqx.Module):
    """Drives evaluation episodes, whose random draws depend on their numbers and on no seed."""

    env: Environment
    policy: Policy
    """The policy whose memory an episode begins with, and that an attack is aimed at."""
    numbers: Int[Array, " B"]

    def start_keys(self, time: Array | int) -> PRNGKeyArray:
        return self.step_keys(0)

    def step_keys(self, time: Array | int) -> PRNGKeyArray:
        def key(number: Array) -> PRNGKeyArray:
            return jax.random.fold_in(streams.key(number, Role.EPISODE_STEPS), time)

        return jax.vmap(key)(self.numbers)

    def begin(self, starts: PyTree) -> Actors:
        return fresh_actors(self.start_keys(0), self.env, self.policy, starts)

    def choose(self, time: Array, actors: Actors, decision: Decision) -> tuple[Actors, Decision]:
        return actors, decision

    def finish(
        self, actors: Actors, decision: Decision, moved: Episode, outcome: Outcome, truncated: Array
    ) -> Any:
        """An episode that is over stays as it ended."""
        over = actors.over | outcome.terminated | truncated
        return Actors(where(actors.over, actors.episodes, moved), decision.memory, over)


class Transition(NamedTuple):
    """One step of one episode."""

    before: Episode
    action: Array
    outcome: Outcome
    after: Episode


Measure = Callable[[Environment, Transition], PyTree]


class _MeasuredEpisodes(NumberedEpisodes):
    measure: Measure = eqx.field(static=True)

    def finish(
        self, actors: Actors, decision: Decision, moved: Episode, outcome: Outcome, truncated: Array
    ) -> Any:
        step = Transition(actors.episodes, decision.action, outcome, moved)
        measured = jax.vmap(lambda step: self.measure(self.env, step))(step)
        return super().finish(actors, decision, moved, outcome, truncated), measured


class _SeededPolicy(NamedTuple):
    policy: Policy
    seed: Int[Array, ""]
    numbers: Int[Array, " B"]

    def decide(self, time: Array, memory: PyTree, obs: Obs) -> Decision:
        def key(number: Array) -> PRNGKeyArray:
            own = jax.random.fold_in(streams.key(self.seed, Role.POLICY), number)
            return jax.random.fold_in(own, time)

        return Decision(*jax.vmap(self.policy.act)(jax.vmap(key)(self.numbers), memory, obs))


class EpisodeBatch:
    """A policy in a batch of evaluation episodes, of which the first `used` are wanted."""

    def __init__(
        self,
        compiler: Compiler,
        policy: Policy,
        env: Environment,
        seed: int,
        numbers: np.ndarray,
        used: int,
    ) -> None:
        needed = env.needs_policy or policy.initial_memory(env.spec.n_agents) is not None
        self._episodes = NumberedEpisodes(env, policy if needed else NoPolicy(), jnp.array(numbers))
        self._seeded = _SeededPolicy(policy, jnp.asarray(seed, jnp.uint32), jnp.array(numbers))
        self._compiler, self._numbers, self._used = compiler, numbers, used
        self._backend = backend_for(env.task, compiler)
        self._traced = self._backend.compiled and not isinstance(policy, PythonPolicy)

    def play(self) -> tuple[Metrics, Obs]:
        """Each episode's metrics, and one last observation.

        A swarm's step takes seconds to compile and far longer to run than a call from Python, so
        it is a program apart from the policy's. A single agent's whole episode is one program.
        """
        task = self._episodes.env.task
        with closing(self._backend):
            if self._traced and not task.spec.neighbours:
                whole = self._compiler.bind(_play_through, (self._seeded, self._episodes))
                ended = whole(self._starts())
            else:
                (ended,) = deque(self._steps(stop_early=not self._traced), maxlen=1)
        last = ended.episodes
        metrics, obs = self._compiler.bind(_score, task)(last.state, last.obs)
        return metrics | {"return": last.score, "invalid action": last.invalid}, obs

    def pictures(self, every: int) -> list[Sketch | np.ndarray]:
        """The first episode as it begins, and after every so many steps."""
        with closing(self._backend):
            steps = enumerate(self._steps(stop_early=True))
            return [self._backend.picture(actors) for time, actors in steps if time % every == 0]

    def record(self, measure: Measure) -> PyTree:
        """A measure of every step that the wanted episodes take, along one leading axis."""
        own, history = self._episodes, []
        driver = _MeasuredEpisodes(own.env, own.policy, own.numbers, measure)
        with closing(self._backend):
            actors = self._compiler.bind(NumberedEpisodes.begin, own)(self._starts())
            decide, step = self._decider(), self._backend.stepper(driver)
            for time in np.arange(1, own.env.horizon + 1, dtype=np.int32):
                if not len(running := np.flatnonzero(~np.asarray(actors.over)[: self._used])):
                    break
                decision = decide(time, actors.memory, actors.episodes.obs)
                actors, measured = step(time, actors, decision)
                history.append([np.asarray(each)[running] for each in jax.tree.leaves(measured)])
        fields = map(np.concatenate, zip(*history, strict=True))
        return jax.tree.unflatten(jax.tree.structure(measured), fields)

    def _starts(self) -> PyTree:
        return self._backend.start(self._episodes, self._numbers, self._used)

    def _steps(self, stop_early: bool) -> Iterator[Actors]:
        """The episodes as they begin and after each step. Asking if they are over costs a wait."""
        actors = self._compiler.bind(NumberedEpisodes.begin, self._episodes)(self._starts())
        decide, step = self._decider(), self._backend.stepper(self._episodes)
        yield actors
        for time in np.arange(1, self._episodes.env.horizon + 1, dtype=np.int32):
            yield (actors := step(time, actors, decide(time, actors.memory, actors.episodes.obs)))
            if stop_early and np.asarray(actors.over)[: self._used].all():
                return

    def _decider(self) -> Callable[..., Decision]:
        if isinstance(policy := self._seeded.policy, PythonPolicy):
            policy.start_episodes()
            return lambda time, memory, obs: Decision(None, policy.play(obs))
        return self._compiler.bind(_SeededPolicy.decide, self._seeded)


def _play_through(given: tuple[_SeededPolicy, NumberedEpisodes], starts: PyTree) -> Actors:
    seeded, episodes = given

    def advance(time: Array, actors: Actors) -> Actors:
        decision = seeded.decide(time, actors.memory, actors.episodes.obs)
        return driven_step(episodes, time, actors, decision)

    return jax.lax.fori_loop(1, episodes.env.horizon + 1, advance, episodes.begin(starts))


def _score(task: BaseTask, states: PyTree, obs: Obs) -> tuple[Metrics, Obs]:
    return jax.vmap(task.metrics)(states), jax.tree.map(lambda field: field[0], obs)
