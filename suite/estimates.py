"""Estimates what runs will cost, by tracing their programs. Nothing of them is compiled."""

import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from math import ceil, prod
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from shiftbench.suite import catalogue, streams
from shiftbench.suite.cost import decision_program, iteration_programs
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.evaluation import batch_size
from shiftbench.suite.flops import primitive_flops, total, trace
from shiftbench.suite.folder import Folder
from shiftbench.suite.footprint import peak_bytes, seconds
from shiftbench.suite.interfaces import Agent, BaseTask, HostTask, Learner, Obs, Policy, Task
from shiftbench.suite.policies import rebuild
from shiftbench.suite.records import Entry
from shiftbench.suite.shifts import Shifts

MOST_TRACED, MOST_RUNS_TRACED = 40, 10_000
"""In a larger scenario, the variants of an agent on a task share one estimate."""

# A worker's libraries and compiler, and the seconds to compile, on an x86-64 core.
_WORKER_BYTES = 850e6
_TRAINING_COMPILE, _DEPLOYMENT_COMPILE = 12.0, 2.0
_HOST_STEP_OVERHEAD = 250e-6
_TIMED_HOST_STEPS = 100


class Cost(NamedTuple):
    flops: float = 0.0
    seconds: float = 0.0
    bytes: float = 0.0


@dataclass(frozen=True)
class Forecast:
    """One configuration. Costs are for the seeds that are left, on one CPU core."""

    task: str
    label: str
    seeds: list[int]
    done: list[int]
    conditions: int
    train_flops: float = 0.0
    seconds: float = 0.0
    peak_bytes: float = 0.0
    """Of one worker process."""
    borrowed: bool = False
    """Whether the costs are those of the agent's last variant on the task."""


def forecast(entries: list[Entry], folder: Folder | None, home: Path) -> list[Forecast]:
    lines = defaultdict(list)
    for entry in entries:
        lines[entry.config.id, entry.label].append(entry)
    all_traced = len(lines) <= MOST_TRACED and len(entries) <= MOST_RUNS_TRACED

    def kind(entry: Entry) -> Any:
        config = entry.config
        alike = config.task, config.agent, config.steps, entry.train_n, len(entry.conditions)
        return config.id if all_traced else alike

    models = {kind(seeds[0]): seeds[0] for seeds in lines.values()}
    costs = cache(lambda key: _costs(models[key], home))
    found, started = [], folder if folder and folder.exists else None
    for seeds in lines.values():
        first, numbers = seeds[0], [entry.seed for entry in seeds]
        runs = [started and started.run(entry) for entry in seeds]
        left = [run.missing(first.conditions) if run and run.trained else None for run in runs]
        done = [seed for seed, missing in zip(numbers, left, strict=True) if missing == []]
        borrowed = models[kind(first)].config.id != first.config.id
        line = Forecast(
            first.setting, first.label, numbers, done, len(first.conditions), borrowed=borrowed
        )
        found.append(
            line if done == numbers else _with_costs(line, first, left, *costs(kind(first)))
        )
    return found


def _with_costs(
    line: Forecast, entry: Entry, left: list[Any], training: Cost, deployments: list[Cost]
) -> Forecast:
    """`left` has the conditions that each seed lacks, or None if it is yet to train."""
    untrained = left.count(None)
    each = {c.id: cost.seconds for c, cost in zip(entry.conditions, deployments, strict=True)}
    deploying = sum(each[condition.id] for missing in left for condition in missing or ())
    programs = {
        (c.n_agents, *sorted(c.shifts.keys() - {"obs_noise_var"})) for c in entry.conditions
    }
    compiling = _DEPLOYMENT_COMPILE * len(programs) + _TRAINING_COMPILE * bool(training.flops)
    return replace(
        line,
        train_flops=untrained * training.flops,
        seconds=untrained * (training.seconds + sum(each.values())) + deploying + compiling,
        peak_bytes=_WORKER_BYTES + max(cost.bytes for cost in (training, *deployments)),
    )


def seed_bytes(entry: Entry, home: Path) -> float | None:
    """The device memory that training one seed takes; None if seeds cannot train together."""
    task, shifts, agent = rebuild(entry.config, home)
    if not (isinstance(task, Task) and isinstance(agent, Learner)):
        return None
    return _training(task, shifts, agent, 1).bytes


def _costs(entry: Entry, home: Path) -> tuple[Cost, list[Cost]]:
    task, shifts, agent = rebuild(entry.config, home)
    deployments = []
    for condition in entry.conditions:
        deployed = catalogue.build_task(entry.config.task, condition.task_options, home)
        step = _deployed_step(task, deployed, agent, shifts.distractors)
        attack = Shifts.parse(condition.shifts)
        queries = 1 + 2 * attack.attack_steps * bool(attack.attack_eps)
        batches = ceil(condition.episodes / batch_size(deployed))
        each = queries * step.seconds + _host_step(deployed) * condition.episodes / batches
        deployments.append(Cost(0, batches * deployed.spec.test_horizon * each, step.bytes))
    return _training(task, shifts, agent, entry.config.steps or 0), deployments


def _training(task: BaseTask, shifts: Shifts, agent: Agent, steps: int) -> Cost:
    if not isinstance(agent, Learner):
        return Cost()
    shape = agent.rollout_shape(shifted_spec(task, shifts))
    iterations = max(steps // prod(shape), 1)
    programs = iteration_programs(task, agent, shifts.distractors)
    acting, updating, *simulating = (trace(*program) for program in programs if program)
    stepping = seconds(*simulating) if simulating else _HOST_STEP_OVERHEAD
    stepping += seconds(acting) + shape[1] * _host_step(task)
    flops = shape[0] * total(acting, primitive_flops) + total(updating, primitive_flops)
    return Cost(
        flops=iterations * flops,
        seconds=iterations * (shape[0] * stepping + seconds(updating)),
        bytes=peak_bytes(updating),
    )


@lru_cache(maxsize=1024)
def _deployed_step(trained: BaseTask, task: BaseTask, agent: Agent, distractors: int) -> Cost:
    """Of a whole batch of episodes."""
    spec = shifted_spec(task, Shifts(distractors=distractors))
    policy = _blank_policy(trained, agent, distractors)
    deciding, stepping = trace(*decision_program(policy, spec, _keys(task))), _task_step(task)
    return Cost(0, seconds(deciding) + stepping.seconds, max(peak_bytes(deciding), stepping.bytes))


@lru_cache(maxsize=64)
def _blank_policy(task: BaseTask, agent: Agent, distractors: int) -> Policy:
    spec = shifted_spec(task, Shifts(distractors=distractors))
    return eqx.filter_eval_shape(lambda key: agent.policy(agent.init(key, spec)), _key())


@lru_cache(maxsize=1024)
def _task_step(task: BaseTask) -> Cost:
    if not isinstance(task, Task):
        return Cost(seconds=_HOST_STEP_OVERHEAD)

    def step(key: PRNGKeyArray, state: Any) -> Obs:
        return task.observe(task.step(key, state, task.spec.actions.idle(task.spec.n_agents))[0])

    traced = trace(jax.vmap(step), _keys(task), jax.eval_shape(jax.vmap(task.reset), _keys(task)))
    return Cost(0, seconds(traced), peak_bytes(traced))


def _key() -> PRNGKeyArray:
    return streams.key(0, streams.Role.POLICY)


def _keys(task: BaseTask) -> PRNGKeyArray:
    return jax.random.split(_key(), batch_size(task))


@lru_cache(maxsize=64)
def _host_step(task: BaseTask) -> float:
    """A simulator on the host cannot be traced, so a few of its steps are timed."""
    if not isinstance(task, HostTask):
        return 0.0
    with closing(task.make()) as env:
        env.reset(seed=0)
        began = time.process_time()
        for _ in range(_TIMED_HOST_STEPS):
            env.step(np.zeros_like(env.action_space.sample()))
        return (time.process_time() - began) / _TIMED_HOST_STEPS
