"""`python -m shiftbench.suite.runs.freezing FOLDER`, which `make ladders` runs.

It calibrates all ladders of each task in the folder, on all its policies, and makes them the
package's own.
"""

import logging
import sys
from collections import defaultdict
from pathlib import Path

from shiftbench.suite.core.jax_settings import FLOAT32
from shiftbench.suite.engine.calibration import Calibration
from shiftbench.suite.runs import measure_references
from shiftbench.suite.runs.calibrating import announce, subjects_among
from shiftbench.suite.scenario.building import TaskBuilder, rebuild_task
from shiftbench.suite.scenario.ladders import FAMILIES, blank_ladders
from shiftbench.suite.shifts.selection import ShiftKeys
from shiftbench.suite.store.folder import Folder, write_atomically
from shiftbench.suite.store.ladders import FROZEN, Ladder, frozen_ladders


@FLOAT32.applied()
def freeze(folder: Folder) -> None:
    by_task, home = defaultdict(list), Path()
    for entry in folder.entries():
        by_task[entry.config.task].append(entry)
    for name, entries in by_task.items():
        config, builder = entries[0].config, TaskBuilder(name, ShiftKeys.of({}, None), None)
        blanks = blank_ladders(builder, rebuild_task(name, config, None), FAMILIES, [])
        references = measure_references.store_missing(folder, config, home)
        calibration = Calibration([*subjects_among(folder, entries, home)], references)
        _replace(name, list(map(announce, calibration.calibrate(blanks))))


def _replace(task: str, ladders: list[Ladder]) -> None:
    """Puts a task's ladders in place of its earlier ones, under the next version."""
    frozen_ladders.cache_clear()
    earlier = frozen_ladders()
    version = 1 + max((each.version for each in earlier if each.task == task), default=0)
    kept = [each for each in earlier if each.task != task]
    ordered = sorted(kept + [e.changed(version=version) for e in ladders], key=lambda e: e.task)
    lines = (each.model_dump_json(exclude_defaults=True) + "\n" for each in ordered)
    write_atomically(FROZEN, "".join(lines).encode())


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("shiftbench").setLevel(logging.INFO)
    freeze(Folder(Path(sys.argv[1])))
