"""What a deployed policy's decision costs."""

import timeit
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.flops import count_flops
from shiftbench.suite.core.spaces import Obs, Spec
from shiftbench.suite.engine.backends.base import Program
from shiftbench.suite.engine.compilation import Compiler

TIMED_DECISIONS = 2048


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
