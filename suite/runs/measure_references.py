"""Measures what `zero`, `random` and the scripted controller score on an unshifted task."""

from pathlib import Path
from statistics import fmean

from shiftbench.suite.core import streams
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.settings import digest
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store import references
from shiftbench.suite.store.folder import Folder, write_record
from shiftbench.suite.store.records import References, RunConfig

MOST_AGENT_EPISODES = 8192
"""A large swarm plays fewer episodes than the task's default, as each averages over more agents."""


def store_missing(folder: Folder, config: RunConfig, home: Path) -> References:
    """The references of a run's training task: the package's, the folder's, or else new ones."""
    known = [*references.shipped(config.task, config.task_version), *folder.references()]
    if (found := references.find(config, known)) is None:
        task = catalogue.build_task(config.task, config.task_options, home)
        name = digest(config.task, config.task_version, config.task_source, config.task_options)
        found = measure(config.task, task, config.task_source)
        write_record(folder.references_file(name), found)
    return found


def measure(name: str, task: BaseTask, task_source: str = "") -> References:
    """Plays each reference policy at seed 0, on the task's test episodes."""
    zero, random = _means("zero", task), _means("random", task)
    scripted = _means("scripted", task) if task.spec.scripted else {}
    return References(
        task=name,
        task_version=task.version,
        task_source=task_source,
        task_options=task.dump(),
        zero=zero.get("return"),
        random=random.get("return"),
        ranked_by=task.ranked_by,
        by_ratio=task.normalised_by_ratio,
        floor=max((means[task.ranked_by] for means in (zero, random) if means), default=None),
        scripted=scripted.get(task.ranked_by),
        top=task.target_return,
        top_source="" if task.target_return is None else "the task's `target_return`",
    )


def _means(agent_name: str, task: BaseTask) -> dict[str, float]:
    """The mean of each metric, or none if the task diverges under that policy."""
    episodes = max(min(task.default_episodes, MOST_AGENT_EPISODES // task.spec.n_agents), 1)
    agent = catalogue.agent_class(agent_name)()
    policy = agent.policy(agent.init(streams.key(0, streams.Role.AGENT_INIT), task.spec))
    try:
        metrics = deploy(policy, task, Shifts(), 0, episodes).episodes
    except DivergedError:
        return {}
    if task.ranked_by not in metrics:
        raise InputError(
            f"ranked_by = {task.ranked_by!r}: must be one of the task's metrics, "
            f"which are {', '.join(sorted(metrics))}"
        )
    return {metric: fmean(values) for metric, values in metrics.items()}
