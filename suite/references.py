"""Finds the fixed returns that scores are normalised by. `referencing` measures them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from shiftbench.suite.core.settings import Settings
from shiftbench.suite.store.records import References, RunConfig

SHIPPED = Path(__file__).with_name("references.jsonl")


class Yardsticks:
    """Those that ship with the package, and then those that result folders hold."""

    def __init__(self, measured: Iterable[References] = ()) -> None:
        self._by_task = defaultdict(list)
        for each in (*_shipped(), *measured):
            size = each.task_options.get("n_agents")
            self._by_task[each.task, each.task_version, str(size)].append(each)

    def find(self, config: RunConfig, options: Settings) -> References | None:
        """An option that a record is too old to name has its default, as the shipped ones do."""
        alike = self._by_task[config.task, config.task_version, str(options.get("n_agents"))]
        return next((each for each in alike if options.items() <= each.task_options.items()), None)


@cache
def _shipped() -> list[References]:
    return list(map(References.model_validate_json, SHIPPED.read_bytes().splitlines()))
