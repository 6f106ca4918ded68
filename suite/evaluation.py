"""Deploys a policy under one condition, on episodes that are the same for everyone."""

from itertools import islice
from math import ceil
from typing import Any

import jax
import numpy as np

from shiftbench.suite import playing
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.cost import decision_cost
from shiftbench.suite.environment import Environment
from shiftbench.suite.finite import InvalidActionError, require_finite
from shiftbench.suite.interfaces import BaseTask, Policy, Task
from shiftbench.suite.machine import this_machine
from shiftbench.suite.playing import PythonPolicy, Trial
from shiftbench.suite.records import Deployment, Split
from shiftbench.suite.shifts import Shifts

FIRST_EPISODE: dict[Split, int] = {"test": 0, "validation": 1_000_000}
AGENTS_AT_ONCE = 1024
EPISODES_AT_ONCE = 32


def batch_size(task: BaseTask) -> int:
    """It depends on the task alone, so an episode's result never depends on their number."""
    return int(np.clip(AGENTS_AT_ONCE // task.spec.n_agents, 1, EPISODES_AT_ONCE))


def deploy(
    policy: Policy,
    task: BaseTask,
    shifts: Shifts,
    seed: int,
    episodes: int,
    split: Split = "test",
    decision_costs: dict[int, tuple[float, float]] | None = None,
) -> Deployment:
    """Scores `policy`. Its own random choices are all that `seed` affects.

    `decision_costs` keeps this policy's from one call to the next, by swarm size.
    """
    env, compiler = Environment(task, shifts, task.spec.test_horizon), Compiler()
    batch, parts = batch_size(task), []
    if isinstance(policy, PythonPolicy):  # each spare episode would cost calls
        batch = ceil(episodes / ceil(episodes / batch)) if policy.side_by_side else 1
    for first in range(0, episodes, batch):
        numbers = FIRST_EPISODE[split] + first + np.arange(batch, dtype=np.int32)
        trial, wanted = Trial.of(policy, env, seed, numbers), min(episodes - first, batch)
        with compiler.running():
            metrics, obs = jax.device_get(playing.play(compiler, trial, wanted))
        parts.append({name: values[:wanted] for name, values in metrics.items()})
    scores = {name: np.concatenate([part[name] for part in parts]) for name in metrics}
    if scores.pop("invalid action").any():
        raise InvalidActionError(env.spec.actions.rule, "in deployment")
    require_finite(scores, "in deployment")
    known, n = {} if decision_costs is None else decision_costs, task.spec.n_agents
    if not isinstance(policy, PythonPolicy) and n not in known:
        known[n] = decision_cost(compiler, policy, obs)
    act_flops, act_seconds = known.get(n, (None, None))
    return Deployment(
        episodes={name: values.astype(float).tolist() for name, values in scores.items()},
        seconds=compiler.run_seconds,
        compile_seconds=compiler.compile_seconds,
        act_flops=act_flops,
        act_seconds=act_seconds,
        machine=this_machine(),
        attack=env.attack.method(policy) if env.attack else None,
    )


def watch(
    policy: Policy, task: BaseTask, shifts: Shifts, seed: int, number: int, every: int
) -> list[Any]:
    """Every so many steps of one test episode: a Sketch, or a simulator's own picture."""
    env, compiler = Environment(task, shifts, task.spec.test_horizon), Compiler()
    trial = Trial.of(policy, env, seed, np.array([number], np.int32))
    if not isinstance(task, Task):
        steps = islice(playing.steps_on_host(compiler, trial, 1), 0, None, every)
        return [simulators.picture() for _, simulators in steps]
    sketch = jax.jit(lambda states: task.sketch(jax.tree.map(lambda field: field[0], states)))
    seen = []
    for actors in playing.steps(compiler, trial):
        seen.append(sketch(actors.episodes.state))
        if actors.over[0]:
            break
    return seen[::every]
