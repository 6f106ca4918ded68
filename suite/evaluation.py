"""Deploys a policy under one condition, on episodes that are the same for everyone."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite import streams
from shiftbench.suite.compilation import Compiler, timed
from shiftbench.suite.environment import Environment, Episode, where
from shiftbench.suite.finite import require_finite
from shiftbench.suite.flops import count_flops
from shiftbench.suite.interfaces import Metrics, Obs, Policy, Task
from shiftbench.suite.machine import this_machine
from shiftbench.suite.records import Deployment, Split
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.streams import Role

FIRST_EPISODE: dict[Split, int] = {"test": 0, "validation": 1_000_000}
AGENTS_AT_ONCE = 1024
EPISODES_AT_ONCE = 32
TIMED_DECISIONS = 2048


def deploy(
    policy: Policy, task: Task, shifts: Shifts, seed: int, episodes: int, split: Split = "test"
) -> Deployment:
    """Scores `policy`. Its own random choices are all that `seed` affects."""
    env = Environment(task, shifts, task.spec.test_horizon)
    compiler = Compiler()
    # The batch depends on the task alone, so an episode's result never depends on their number.
    batch = int(np.clip(AGENTS_AT_ONCE // task.spec.n_agents, 1, EPISODES_AT_ONCE))
    seconds, batches = 0.0, []
    for first in range(0, episodes, batch):
        numbers = FIRST_EPISODE[split] + first + np.arange(batch, dtype=np.int32)
        args = policy, env, np.array(seed, np.uint32), numbers, task.draw_starts(numbers)
        (metrics, obs), spent = timed(compiler(_play_batch, *args), *args)
        seconds += spent
        batches.append(jax.device_get(metrics))
    scores = {name: np.concatenate([part[name] for part in batches])[:episodes] for name in metrics}
    require_finite(scores, "in deployment")
    act_flops, act_seconds = _decision_cost(compiler, policy, obs)
    return Deployment(
        episodes={name: values.astype(float).tolist() for name, values in scores.items()},
        seconds=seconds,
        compile_seconds=compiler.seconds,
        act_flops=act_flops,
        act_seconds=act_seconds,
        machine=this_machine(),
    )


def _play_batch(
    policy: Policy, env: Environment, seed: Array, numbers: Int[Array, " B"], drawn: PyTree
) -> tuple[Metrics, Obs]:
    """Each episode's metrics, and one last observation to time the policy on."""
    ended = jax.vmap(lambda *episode: _play(policy, env, seed, *episode))(numbers, drawn)
    metrics = {**jax.vmap(env.task.metrics)(ended.state), "return": ended.score}
    return metrics, jax.tree.map(lambda field: field[0], ended.obs)


def _play(policy: Policy, env: Environment, seed: Array, number: Array, drawn: PyTree) -> Episode:
    def advance(carry: Any, keys: tuple[PRNGKeyArray, PRNGKeyArray]) -> tuple[Any, None]:
        episode, memory, over = carry
        memory, action = policy.act(keys[0], memory, episode.obs)
        moved, outcome = env.step(keys[1], episode, action)
        return (where(over, episode, moved), memory, over | outcome.terminated), None

    policy_key = jax.random.fold_in(streams.key(seed, Role.POLICY), number)
    env_keys = jax.random.split(streams.key(number, Role.EPISODE_STEPS), env.horizon + 1)
    episode = env.begin(env_keys[0], env.task.start(drawn))
    first = episode, policy.initial_memory(env.task.spec.n_agents), jnp.array(False)
    keys = jax.random.split(policy_key, env.horizon), env_keys[1:]
    return jax.lax.scan(advance, first, keys)[0][0]


def _decision_cost(compiler: Compiler, policy: Policy, obs: Obs) -> tuple[float, float]:
    """FLOPs and seconds for one agent's one decision, with the team deciding together."""
    n_agents = len(obs.own)
    repeats = max(TIMED_DECISIONS // n_agents, 2)
    series = jax.tree.map(lambda field: np.repeat(np.asarray(field)[None], repeats, 0), obs)
    program = compiler(_decide_in_turn, policy, series)
    seconds = min(timed(program, policy, series)[1] for _ in range(3))
    flops = count_flops(_decide_in_turn, policy, series)
    return flops / (repeats * n_agents), seconds / (repeats * n_agents)


@eqx.filter_jit
def _decide_in_turn(policy: Policy, series: Obs) -> Array:
    """Loops on the device, so that Python's call overhead is not what gets timed."""
    repeats, n_agents, _ = series.own.shape
    inputs = jax.random.split(streams.key(0, Role.POLICY), repeats), series
    memory = policy.initial_memory(n_agents)
    return jax.lax.scan(lambda memory, x: policy.act(x[0], memory, x[1]), memory, inputs)[1]
