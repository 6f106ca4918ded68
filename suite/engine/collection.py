"""The steps of collecting a rollout that do not depend on where the simulator runs."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.core.agent import Learner, Rollout
from shiftbench.suite.core.task import Outcome
from shiftbench.suite.engine.actors import Actors, Decision, batch_of, fresh_actors
from shiftbench.suite.engine.environment import Environment, Episode

SHAPED_SHARE = 0.5
"""The share of the budget over which a task's shaping reward falls to 0."""


class EpisodeTally(eqx.Module):
    """The number of training episodes that have ended, and the sum of their returns."""

    count: Int[Array, ""]
    score: Float[Array, ""]
    invalid: Bool[Array, ""]
    """Whether any action was outside the action space."""

    @staticmethod
    def none() -> "EpisodeTally":
        return EpisodeTally(jnp.zeros((), int), jnp.zeros(()), jnp.array(False))

    @staticmethod
    def among(score: Array, invalid: Array, done: Array) -> "EpisodeTally":
        return EpisodeTally(done.sum(), score.sum(where=done), invalid.any())

    def __add__(self, other: "EpisodeTally") -> "EpisodeTally":
        return jax.tree.map(jnp.add, self, other)


def idle_actors(key: PRNGKeyArray, env: Environment, agent: Learner, state: PyTree) -> Actors:
    """Blank actors whose episodes are over, so that the reset is compiled in one place alone."""
    _, batch = agent.rollout_shape(env.spec)
    keys, starts = jax.random.split(key, batch), batch_of(env.task.blank_state(), batch)
    shapes = eqx.filter_eval_shape(fresh_actors, keys, env, agent.policy(state), starts)
    blank = jax.tree.map(jnp.zeros_like, shapes)
    return Actors(blank.episodes, blank.memory, ~blank.over)


def explore(keys: PRNGKeyArray, agent: Learner, state: PyTree, actors: Actors) -> Decision:
    """The learner's exploring action in each episode."""
    each = jax.vmap(lambda key, memory, obs: agent.explore(key, state, memory, obs))
    return Decision(*each(keys, actors.memory, actors.episodes.obs))


def record(
    agent: Learner,
    actors: Actors,
    decision: Decision,
    episodes: Episode,
    outcome: Outcome,
    truncated: Bool[Array, " B"],
    progress: Array | float = 0.0,
) -> tuple[Actors, Rollout]:
    """The actors after a step, and that step of the rollout."""
    reward = outcome.reward
    if outcome.shaping is not None:
        reward += jnp.maximum(1 - progress / SHAPED_SHARE, 0) * outcome.shaping
    truncated |= jax.vmap(agent.gives_up)(episodes.time, outcome.reward)
    step = Rollout(
        obs=actors.episodes.obs,
        action=decision.action,
        reward=reward,
        next_obs=episodes.obs,
        terminated=outcome.terminated,
        truncated=truncated & ~outcome.terminated,
        extras=decision.extras,
    )
    return Actors(episodes, decision.memory, step.done), step
