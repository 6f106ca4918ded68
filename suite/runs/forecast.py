"""Estimates what runs will cost, by tracing their programs. Nothing of them is compiled."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from math import ceil, prod
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Agent, Learner, Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.flops import primitive_flops, total, trace
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.adversary_training import ROUNDS
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.decision_cost import decision_program
from shiftbench.suite.engine.iteration_cost import iteration_programs
from shiftbench.suite.engine.scoring import batch_size
from shiftbench.suite.runs.footprint import peak_bytes, seconds
from shiftbench.suite.scenario.building import rebuild, rebuild_task
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.folder import Folder
from shiftbench.suite.store.records import Entry

MOST_TRACED, MOST_RUNS_TRACED = 40, 10_000
"""In a larger scenario, the variants of an agent on a task share one estimate."""

# A worker's libraries and compiler, and the seconds to compile, on an x86-64 core.
_WORKER_BYTES = 850e6
_TRAINING_COMPILE, _DEPLOYMENT_COMPILE = 12.0, 2.0
_HOST_STEP_OVERHEAD = 250e-6
_ADVERSARY_STEP = 30e-6
"""The seconds of learning for each step of an adversary's budget."""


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
    """The most memory that one worker process takes."""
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

    @cache
    def costs(key: Any) -> tuple[Cost, list[Cost]]:
        try:
            return _costs(models[key], home)
        except OverflowError:
            raise InputError(
                f"{models[key].label} on {models[key].setting}: an option makes an array too "
                "large, as JAX counts in 32 bits"
            ) from None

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
    if not (backend_for(task).compiled and isinstance(agent, Learner)):
        return None
    return _training(task, shifts, agent, 1).bytes


def _costs(entry: Entry, home: Path) -> tuple[Cost, list[Cost]]:
    task, shifts, agent = rebuild(entry.config, home)
    deployments = []
    for condition in entry.conditions:
        deployed, in_force = rebuild_task(entry.config.task, condition, home)
        step = _deployed_step(task, deployed, agent, shifts.changing_spec)
        queries = 1 + sum(each.high.policy_calls() for each in in_force)
        batches = ceil(condition.episodes / batch_size(deployed))
        each = queries * step.seconds + _host_step(deployed) * condition.episodes / batches
        preparing = _attack_batches(deployed, in_force.attack_options())
        updates = _ADVERSARY_STEP * _adversary_steps(in_force.attack_options())
        playing = (batches + preparing) * deployed.spec.test_horizon * each
        deployments.append(Cost(0, playing + updates, step.bytes))
    return _training(task, shifts, agent, entry.config.steps or 0), deployments


def _adversary_steps(attack: Settings) -> int:
    return attack["attack_budget"] if attack.get("attack") in ("learned", "worst") else 0


def _attack_batches(task: BaseTask, attack: Settings) -> float:
    """What preparing an attack costs, in batches of attacked episodes."""
    if not (steps := _adversary_steps(attack)):
        return 0
    whole = batch_size(task) * task.spec.test_horizon * task.spec.n_agents
    # An adversary explores with few iterations, and `worst` then tries three attacks.
    learning = max(steps, ROUNDS * whole / batch_size(task)) / whole
    return learning * min(5 / attack["attack_steps"], 1) + 3 * (attack["attack"] == "worst")


def _training(task: BaseTask, shifts: Shifts, agent: Agent, steps: int) -> Cost:
    if not isinstance(agent, Learner):
        return Cost()
    shape = agent.rollout_shape(shifts.change_spec(task.spec))
    iterations = max(steps // prod(shape), 1)
    programs = iteration_programs(task, agent, shifts)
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
def _deployed_step(trained: BaseTask, task: BaseTask, agent: Agent, shifts: Shifts) -> Cost:
    """The cost of one step of a whole batch of episodes."""
    policy, keys = _blank_policy(trained, agent, shifts), jax.random.split(_key(), batch_size(task))
    deciding = trace(*decision_program(policy, shifts.change_spec(task.spec), keys))
    stepping = _task_step(task)
    return Cost(0, seconds(deciding) + stepping.seconds, max(peak_bytes(deciding), stepping.bytes))


@lru_cache(maxsize=64)
def _blank_policy(task: BaseTask, agent: Agent, shifts: Shifts) -> Policy:
    spec = shifts.change_spec(task.spec)
    return eqx.filter_eval_shape(lambda key: agent.policy(agent.init(key, spec)), _key())


@lru_cache(maxsize=1024)
def _task_step(task: BaseTask) -> Cost:
    if not (program := backend_for(task).step_program(batch_size(task))):
        return Cost(seconds=_HOST_STEP_OVERHEAD)
    traced = trace(*program)
    return Cost(0, seconds(traced), peak_bytes(traced))


@lru_cache(maxsize=64)
def _host_step(task: BaseTask) -> float:
    return backend_for(task).step_seconds()


def _key() -> PRNGKeyArray:
    return streams.key(0, streams.Role.POLICY)
