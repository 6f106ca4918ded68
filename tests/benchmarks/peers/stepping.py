"""Coverage against JaxMARL's MPE_simple_spread_v3, whose observations are global."""

import time
import timeit

import jax

from shiftbench import make_task
from shiftbench.suite.core.extras import import_extra

from ..workloads.tasks import stepping, task_stepping


def ours(seed, n_agents, envs):
    return _timed(*task_stepping(make_task("coverage", n_agents=n_agents), envs))


def jaxmarl(seed, n_agents, envs):
    """`step_env`, which spares it the reset that its `step` computes every time."""
    make = import_extra("jaxmarl", "jaxmarl").make
    env = make("MPE_simple_spread_v3", num_agents=n_agents, num_landmarks=n_agents)

    def step(key, state, actions):
        by_name = dict(zip(env.agents, actions, strict=True))
        obs, state, rewards, _, _ = env.step_env(key, state, by_name)
        return state, (obs, rewards)

    def sample(key):
        return jax.random.randint(key, (n_agents,), 0, 5)

    return _timed(*stepping(lambda key: env.reset(key)[1], step, sample, envs))


def _timed(function, *args):
    """Both are compiled with XLA's default options."""
    began = time.perf_counter()
    program = jax.jit(function).lower(*args).compile()
    starting = time.perf_counter() - began
    times = timeit.repeat(lambda: jax.block_until_ready(program(*args)), number=1, repeat=5)
    return {"starting": starting, "running": min(times), "reached": True}
