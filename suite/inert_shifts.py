"""Tries a simulator out, to find the shifts that it claims to have and that change nothing."""

from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.suite import streams
from shiftbench.suite.interfaces import BaseTask, HostTask, ScalableTask, Scales, Task

_FACTORS = 0.3, 3.0
_EPISODES, _MOST_STEPS = 16, 200
_HOST_STEPS = 600
_ROUNDING = 1e-6


@lru_cache(maxsize=256)
def factor_acts(task: BaseTask, factor: str) -> bool:
    """Whether random play sees or earns anything else when a field of Scales changes."""
    low, high = (Scales(**{factor: value}) for value in _FACTORS)
    if isinstance(task, HostTask):
        pairs = zip(_on_host(task, low), _on_host(task, high), strict=True)
        return any(not np.allclose(*pair, _ROUNDING, _ROUNDING) for pair in pairs)
    if not isinstance(task, ScalableTask):
        return False
    play = jax.jit(lambda scales: _traced(task, scales))
    pairs = zip(*(jax.tree.leaves(play(scales)) for scales in (low, high)), strict=True)
    return any(not np.allclose(*pair, _ROUNDING, _ROUNDING, equal_nan=True) for pair in pairs)


def _on_host(task: HostTask, scales: Scales) -> Iterator[np.ndarray]:
    with closing(task.make()) as env:
        env.action_space.seed(0)
        over = True
        for step in range(_HOST_STEPS):
            if over:
                task.restart(env, step, scales)
            seen, reward, *ends, _ = env.step(env.action_space.sample())
            over = any(ends)
            yield np.append(seen, reward)


def _traced(task: ScalableTask, scales: Scales) -> Any:
    spec = task.spec

    def step(state: Any, key: jax.Array) -> Any:
        action = spec.actions.sample(key, spec.n_agents)
        state, outcome = task.scaled_step(key, state, action, scales)
        return state, (task.observe(state).own, outcome)

    def episode(key: jax.Array) -> Any:
        keys = jax.random.split(key, min(spec.test_horizon, _MOST_STEPS))
        return jax.lax.scan(step, task.reset(key), keys)[1]

    count = max(_EPISODES // spec.n_agents, 1)
    return jax.vmap(episode)(jax.random.split(streams.key(0, streams.Role.TRAINING), count))


@lru_cache(maxsize=256)
def has_real_readings(task: BaseTask) -> bool:
    """Whether any sensor gives a real number. Noise reaches no other kind."""
    key = streams.key(0, streams.Role.TRAINING)
    start = (
        (lambda: task.reset(key))
        if isinstance(task, Task)
        else lambda: jnp.zeros(task.spec.own_width)
    )
    readings = jax.tree.leaves(jax.eval_shape(lambda: task.sense(start())))
    return any(jnp.issubdtype(each.dtype, jnp.inexact) and each.size for each in readings)
