"""Looks up reference scores: those that ship with the package, and those in result folders."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from shiftbench.suite.store.records import References, RunConfig

SHIPPED = Path(__file__).with_name("references.jsonl")
AGENTS = "scripted", "random", "zero"
"""The agents that do not train, and that are shown beside the ranks."""


def find(config: RunConfig, records: Iterable[References]) -> References | None:
    """The record of the task that a run trained on.

    A configuration that is too old to name an option matches any value of it.
    """
    wanted = config.task, config.task_version, config.task_source
    for record in records:
        same_task = (record.task, record.task_version, record.task_source) == wanted
        if same_task and config.task_options.items() <= record.task_options.items():
            return record
    return None


def shipped(task: str, version: int) -> list[References]:
    """The records of a built-in task with its default options, from the smallest swarm up."""
    return [each for each in _all_shipped() if (each.task, each.task_version) == (task, version)]


@cache
def _all_shipped() -> list[References]:
    return list(map(References.model_validate_json, SHIPPED.read_bytes().splitlines()))
