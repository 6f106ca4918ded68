"""Collects rollouts from a batch of compiled environments. `hosting` shares the parts."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.attacks import Victim
from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.interfaces import Learner, Outcome, Policy, Rollout, Task

SHAPED_SHARE = 0.5
"""The share of the budget over which a task's shaping reward fades, as in JaxMARL's IPPO."""


class Actors(eqx.Module):
    """B episodes in progress and the policy's memory in each."""

    episodes: Episode
    memory: PyTree
    over: Bool[Array, " B"]


class Finished(eqx.Module):
    """A tally of the training episodes that have ended."""

    count: Int[Array, ""]
    score: Float[Array, ""]
    invalid: Bool[Array, ""]
    """Whether any action was outside the action space."""

    @staticmethod
    def none() -> "Finished":
        return Finished(jnp.zeros((), int), jnp.zeros(()), jnp.array(False))

    @staticmethod
    def among(score: Array, invalid: Array, done: Array) -> "Finished":
        return Finished(done.sum(), score.sum(where=done), invalid.any())

    def __add__(self, other: "Finished") -> "Finished":
        return jax.tree.map(jnp.add, self, other)


class Decision(NamedTuple):
    memory: PyTree
    action: Array
    extras: PyTree = None


def idle_actors(key: PRNGKeyArray, env: Environment, agent: Learner, state: PyTree) -> Actors:
    """Blank actors whose episodes are over, so that the reset is compiled in one place alone."""
    task, (_, batch) = env.task, agent.rollout_shape(env.spec)
    keys = jax.random.split(key, batch)
    if isinstance(task, Task):
        starts = jax.eval_shape(jax.vmap(task.reset), keys)
    else:
        starts = jnp.zeros((batch, task.spec.own_width))
    shapes = eqx.filter_eval_shape(fresh_actors, keys, env, agent.policy(state), starts)
    blank = jax.tree.map(jnp.zeros_like, shapes)
    return Actors(blank.episodes, blank.memory, ~blank.over)


def fresh_actors(keys: PRNGKeyArray, env: Environment, policy: Policy, starts: PyTree) -> Actors:
    memory = policy.initial_memory(env.spec.n_agents)

    def begin(key: PRNGKeyArray, start: PyTree) -> Actors:
        return Actors(env.begin(key, start, Victim(policy, memory)), memory, jnp.array(False))

    return jax.vmap(begin)(keys, starts)


def step_all(
    keys: PRNGKeyArray, env: Environment, policy: Policy, actors: Actors, decision: Decision
) -> tuple[Episode, Outcome]:
    def step(key: PRNGKeyArray, episode: Episode, action: Array, memory: PyTree) -> PyTree:
        return env.step(key, episode, action, Victim(policy, memory))

    return jax.vmap(step)(keys, actors.episodes, decision.action, decision.memory)


def decide(keys: PRNGKeyArray, agent: Learner, state: PyTree, actors: Actors) -> Decision:
    explore = jax.vmap(lambda key, memory, obs: agent.explore(key, state, memory, obs))
    return Decision(*explore(keys, actors.memory, actors.episodes.obs))


def record(
    agent: Learner,
    actors: Actors,
    decision: Decision,
    episodes: Episode,
    outcome: Outcome,
    cut: Bool[Array, " B"],
    progress: Array | float = 0.0,
) -> tuple[Actors, Rollout]:
    """The actors after a step, and that step of the rollout. `cut` marks time limits."""
    reward = outcome.reward
    if outcome.shaping is not None:
        reward += jnp.maximum(1 - progress / SHAPED_SHARE, 0) * outcome.shaping
    step = Rollout(
        obs=actors.episodes.obs,
        action=decision.action,
        reward=reward,
        next_obs=episodes.obs,
        terminated=outcome.terminated,
        truncated=(cut | jax.vmap(agent.gives_up)(episodes.time, outcome.reward))
        & ~outcome.terminated,
        extras=decision.extras,
    )
    return Actors(episodes, decision.memory, step.done), step


def collect(
    key: PRNGKeyArray,
    env: Environment,
    agent: Learner,
    state: PyTree,
    actors: Actors,
    progress: Array | float = 0.0,
) -> tuple[Actors, Rollout, Finished]:
    """One rollout. After an episode ends, the next step is the first of a new one."""
    task, (length, batch) = env.task, agent.rollout_shape(env.spec)
    assert isinstance(task, Task)

    def advance(actors: Actors, keys: PRNGKeyArray) -> tuple[Actors, PyTree]:
        def restarted() -> Actors:
            fresh = fresh_actors(keys[0], env, agent.policy(state), jax.vmap(task.reset)(keys[1]))
            return where(actors.over, fresh, actors)

        # A reset costs more than a step, so the batch pays for it only when an episode is over.
        running = jax.lax.cond(actors.over.any(), restarted, lambda: actors)
        decision = decide(keys[2], agent, state, running)
        episodes, outcome = step_all(keys[3], env, agent.policy(state), running, decision)
        cut = env.out_of_time(episodes)
        moved, step = record(agent, running, decision, episodes, outcome, cut, progress)
        return moved, (step, episodes.score, episodes.invalid)

    actors, history = jax.lax.scan(advance, actors, jax.random.split(key, (length, 4, batch)))
    rollout, score, invalid = history
    return actors, rollout, Finished.among(score, invalid, rollout.done)
