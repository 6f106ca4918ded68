"""Measures a task's references: what doing nothing, chance and its script earn, unshifted."""

from contextlib import suppress
from pathlib import Path
from statistics import fmean

from shiftbench.suite.core import streams
from shiftbench.suite.core.settings import digest
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.plugins.fingerprints import fingerprint
from shiftbench.suite.references import Yardsticks
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.folder import Folder, read_record, write_record
from shiftbench.suite.store.records import Entry, References

MOST_AGENT_EPISODES = 8192
"""A larger swarm has no references: they would cost more than its own deployment."""


def measure(name: str, task: BaseTask) -> References:
    episodes = min(task.default_episodes, MOST_AGENT_EPISODES // task.spec.n_agents)

    def score(reference: str) -> float:
        agent = catalogue.agent_class(reference)()
        policy = agent.policy(agent.init(streams.key(0, streams.Role.AGENT_INIT), task.spec))
        return fmean(deploy(policy, task, Shifts(), 0, episodes).episodes["return"])

    scripted = task.target_return is None and task.spec.scripted is not None
    return References(
        task=name,
        task_version=task.version,
        task_options=task.dump(),
        zero=score("zero"),
        random=score("random"),
        top=score("scripted") if scripted else task.target_return,
        top_is="scripted" if scripted else "stated",
        by_ratio=task.normalised_by_ratio,
    )


def provide(folder: Folder, entry: Entry, home: Path) -> None:
    """Stores the references that the entry's conditions need and that nobody has yet."""
    config, shipped = entry.config, Yardsticks()
    distinct = {
        digest(each.task_options): each.task_options
        for each in entry.conditions
        if each.n_agents <= MOST_AGENT_EPISODES
    }
    for options in distinct.values():
        path = folder.references_file(digest(config.task, config.task_version, options))
        if shipped.find(config, options):
            continue
        task = catalogue.build_task(config.task, options, home)
        source = fingerprint(type(task))
        if not path.exists() or read_record(path, References).source != source:
            with suppress(DivergedError):  # a task that blows up by itself has none
                write_record(path, measure(config.task, task).model_copy(update={"source": source}))
