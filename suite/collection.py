"""Collects rollouts from a batch of compiled environments."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.interfaces import Learner, Rollout


class Actors(eqx.Module):
    """B episodes in progress and the policy's memory in each. They carry over between rollouts."""

    episodes: Episode
    memory: PyTree
    over: Bool[Array, " B"]


class Finished(eqx.Module):
    """A tally of the training episodes that have ended."""

    count: Int[Array, ""]
    score: Float[Array, ""]

    @staticmethod
    def none() -> "Finished":
        return Finished(jnp.zeros((), int), jnp.zeros(()))

    def __add__(self, other: "Finished") -> "Finished":
        return Finished(self.count + other.count, self.score + other.score)


def idle_actors(key: PRNGKeyArray, env: Environment, agent: Learner, state: PyTree) -> Actors:
    """Blank actors whose episodes are over, so that the reset is compiled in `collect` alone."""
    shapes = eqx.filter_eval_shape(_start_actors, key, env, agent, state)
    blank = jax.tree.map(jnp.zeros_like, shapes)
    return Actors(blank.episodes, blank.memory, ~blank.over)


def collect(
    key: PRNGKeyArray, env: Environment, agent: Learner, state: PyTree, actors: Actors
) -> tuple[Actors, Rollout, Finished]:
    """One rollout. After an episode ends, the next step is the first of a new one."""
    length, batch = agent.rollout_shape(env.task.spec)

    def interact(keys: PRNGKeyArray, actor: Actors) -> tuple[Actors, Rollout]:
        obs = actor.episodes.obs
        memory, action, extras = agent.explore(keys[0], state, actor.memory, obs)
        episode, outcome = env.step(keys[1], actor.episodes, action)
        truncated = env.out_of_time(episode) & ~outcome.terminated
        step = Rollout(
            obs, action, outcome.reward, episode.obs, outcome.terminated, truncated, extras
        )
        return Actors(episode, memory, step.done), step

    def advance(actors: Actors, keys: PRNGKeyArray) -> tuple[Actors, PyTree]:
        # A reset costs more than a step, so the batch pays for it only when an episode is over.
        running = jax.lax.cond(
            actors.over.any(),
            lambda: where(actors.over, _start_actors(keys[0, 2], env, agent, state), actors),
            lambda: actors,
        )
        moved, step = jax.vmap(interact)(keys[:, :2], running)
        return moved, (step, moved.episodes.score)

    keys = jax.random.split(key, (length, batch, 3))
    actors, history = jax.lax.scan(advance, actors, keys)
    rollout, score = history
    return actors, rollout, Finished(rollout.done.sum(), score.sum(where=rollout.done))


@eqx.filter_jit
def _start_actors(key: PRNGKeyArray, env: Environment, agent: Learner, state: PyTree) -> Actors:
    _, batch = agent.rollout_shape(env.task.spec)
    memory = agent.policy(state).initial_memory(env.task.spec.n_agents)
    keys = jax.random.split(key, batch)
    return jax.vmap(lambda key: Actors(env.reset(key), memory, jnp.array(False)))(keys)
