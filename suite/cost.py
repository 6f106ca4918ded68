"""What a training iteration and a deployed decision cost."""

import timeit
from functools import lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite import streams
from shiftbench.suite.collection import Actors, Decision, decide, idle_actors, record
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.environment import Environment, shifted_spec
from shiftbench.suite.flops import count_flops
from shiftbench.suite.interfaces import BaseTask, Learner, Obs, Outcome, Policy, Rollout, Spec, Task
from shiftbench.suite.shifts import Shifts

TIMED_DECISIONS = 2048

Program = tuple[Any, ...]
"""A function and its arguments, whose arrays may be mere shapes."""


def blank_iteration(
    task: BaseTask, agent: Learner, distractors: int = 0
) -> tuple[PyTree, Actors, Decision, Rollout]:
    """The shapes of the agent's state, the actors, a decision and a rollout. Nothing runs."""
    env = Environment(task, Shifts(distractors=distractors), task.spec.horizon)
    length, batch = agent.rollout_shape(env.spec)

    def blanks() -> tuple[PyTree, Actors, Decision, Rollout]:
        key = streams.key(0, streams.Role.TRAINING)
        state = agent.init(key, env.spec)
        actors = idle_actors(key, env, agent, state)
        decision = decide(jax.random.split(key, batch), agent, state, actors)
        outcome = Outcome(jnp.zeros((batch, task.spec.n_agents)), actors.over)
        _, step = record(agent, actors, decision, actors.episodes, outcome, actors.over)
        rollout = jax.tree.map(lambda field: jnp.repeat(field[None], length, 0), step)
        return state, actors, decision, rollout

    return eqx.filter_eval_shape(blanks)


def iteration_programs(
    task: BaseTask, agent: Learner, distractors: int
) -> tuple[Program, Program, Program | None]:
    """A step's decisions, the update, and a step of the simulator unless that is on the host."""
    state, actors, decision, rollout = blank_iteration(task, agent, distractors)
    key = streams.key(0, streams.Role.TRAINING)
    acting = decide, jax.random.split(key, len(actors.over)), agent, state, actors
    updating = agent.update, key, state, rollout, jnp.zeros(())
    if not isinstance(task, Task):
        return acting, updating, None

    def simulate(world: Any, action: Array) -> Any:
        world, outcome = task.step(key, world, action)
        return world, outcome, task.observe(world)

    return acting, updating, (jax.vmap(simulate), actors.episodes.state, decision.action)


@lru_cache(maxsize=64)
def iteration_flops(task: BaseTask, agent: Learner, distractors: int) -> tuple[float, float | None]:
    """The learner's, and the simulator's without resets and shifts (unknown on the host)."""
    length, _ = agent.rollout_shape(shifted_spec(task, Shifts(distractors=distractors)))
    acting, updating, simulating = iteration_programs(task, agent, distractors)
    learning = length * count_flops(*acting) + count_flops(*updating)
    return learning, length * count_flops(*simulating) if simulating else None


def decision_program(policy: Policy, spec: Spec, keys: PRNGKeyArray) -> Program:
    """One decision in each of a batch of episodes."""

    def decide_all(policy: Policy, obs: Obs) -> Any:
        memory = policy.initial_memory(spec.n_agents)
        return jax.vmap(lambda key, obs: policy.act(key, memory, obs))(keys, obs)

    return decide_all, policy, jax.eval_shape(jax.vmap(lambda _: spec.blank_obs()), keys)


def decision_cost(compiler: Compiler, policy: Policy, obs: Obs) -> tuple[float, float]:
    """FLOPs and seconds for one agent's one decision, with the team deciding together."""
    n_agents = len(obs.own)
    repeats = max(TIMED_DECISIONS // n_agents, 2)
    series = jax.tree.map(lambda field: np.repeat(field[None], repeats, 0), obs)

    program, series = compiler.bind(_decide_in_turn, policy), jax.device_put(series)
    jax.block_until_ready(program(series))
    seconds = min(timeit.repeat(lambda: jax.block_until_ready(program(series)), number=1, repeat=3))
    decisions = repeats * n_agents
    flops = count_flops(_decide_in_turn, policy, series)
    return flops / decisions, seconds / decisions


@eqx.filter_jit
def _decide_in_turn(policy: Policy, series: Obs) -> Array:
    """Loops on the device, so that Python's call overhead is not what gets timed."""
    repeats, n_agents, _ = series.own.shape
    inputs = jax.random.split(streams.key(0, streams.Role.POLICY), repeats), series
    memory = policy.initial_memory(n_agents)
    return jax.lax.scan(lambda memory, x: policy.act(x[0], memory, x[1]), memory, inputs)[1]
