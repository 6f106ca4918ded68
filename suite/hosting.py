"""Steps Gymnasium environments from Python, around the same compiled policy and shifts.

A Python loop costs far less a step than a callback from compiled code, and a program with a
callback would be left out of the compilation cache.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite.attacks import Victim
from shiftbench.suite.collection import Actors, Decision, Finished, decide, fresh_actors, record
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.interfaces import Learner, Outcome, Rollout
from shiftbench.suite.simulators import Reply, for_training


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
        self.simulators = for_training(env, self._batch, np.random.default_rng(seed))

    def __call__(
        self, key: PRNGKeyArray, state: PyTree, actors: Actors
    ) -> tuple[Actors, Rollout, Finished]:
        act = self._compiler.bind(_act, (key, self._env, self._agent, state))
        observe = self._compiler.bind(_observe, (key, self._env, self._agent, state))
        history = []
        for time in np.arange(self._length, dtype=np.int32):
            starts = self.simulators.restart(np.flatnonzero(actors.over))
            actors, decision, action = act(time, actors, starts)
            reply = self.simulators.step(action)
            actors, step = observe(time, actors, decision, reply)
            history.append((step, actors.episodes.score, actors.episodes.invalid))
        rollout, score, invalid = jax.tree.map(lambda *steps: np.stack(steps), *history)
        return actors, rollout, Finished.among(score, invalid, rollout.done)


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
