"""Gets the ladders ready for a function that was given to `evaluate`."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.engine.functions import Function, FunctionPolicy
from shiftbench.suite.runs.calibrating import calibrate, subject
from shiftbench.suite.scenario.building import rebuild_task
from shiftbench.suite.store.folder import Folder
from shiftbench.suite.store.records import Entry

log = logging.getLogger(__name__)


def with_ladders_ready(
    function: Function, entry: Entry, folder: Folder, home: Path, planned: Callable[[], Entry]
) -> Entry:
    """The entry with the rungs that the function can meet. `planned` makes it anew.

    Ladders that neither the package nor the folder has are calibrated on the function.
    """
    spared = _is_spared_attacks(function, entry, home)
    if (entry := _without_attack_ladder(entry) if spared else entry).uncalibrated:
        folder.create()
        function.start_condition(remember=False)
        calibrate(folder, entry, [subject(entry, FunctionPolicy(function), home)], home)
        function.raise_any_error()
        entry = _without_attack_ladder(planned()) if spared else planned()
    return entry


def _is_spared_attacks(function: Function, entry: Entry, home: Path) -> bool:
    """Whether the adversary's ladder is asked of a function that keeps state, and so must go."""
    if not any(each.family == "adversary" for each in entry.ladders + entry.uncalibrated):
        return False
    function.start_condition(remember=True)
    task, shifts = rebuild_task(entry.config.task, entry.config, home)
    with suppress(DivergedError):
        deploy(FunctionPolicy(function), task, shifts.without_attack(), 0, 2)
    if spared := function.keeps_state():
        log.warning(
            "%s gave two answers to one observation, so an attack would corrupt its state, and "
            "the adversary's ladder is left out. If it is only random, pass stateless=True.",
            entry.label,
        )
    return spared


def _without_attack_ladder(entry: Entry) -> Entry:
    gone = {each.id for each in entry.ladders + entry.uncalibrated if each.family == "adversary"}
    return entry.model_copy(
        update={
            "conditions": [each for each in entry.conditions if each.ladder not in gone],
            "ladders": [each for each in entry.ladders if each.id not in gone],
            "uncalibrated": [each for each in entry.uncalibrated if each.id not in gone],
        }
    )
