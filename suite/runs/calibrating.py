"""Calibrates the ladders that a folder's runs lack, on the policies at hand, and stores them."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

from filelock import FileLock

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.jax_settings import FLOAT32
from shiftbench.suite.engine.calibration import Calibration, Subject
from shiftbench.suite.runs import measure_references
from shiftbench.suite.runs.policies import restore_policy
from shiftbench.suite.scenario.building import TaskBuilder, rebuild_task
from shiftbench.suite.scenario.ladders import StoredLadders
from shiftbench.suite.shifts.selection import ShiftKeys
from shiftbench.suite.store.folder import Folder, write_record
from shiftbench.suite.store.ladders import Ladder
from shiftbench.suite.store.records import Entry

log = logging.getLogger(__name__)

MOST_POLICIES = 8


def stored_ladders(folder: Folder | None) -> StoredLadders:
    """Finds ladders for a scenario that is run into `folder`."""

    @cache
    def find(source: Path | None) -> list[Ladder]:
        if source is None:
            return folder.ladders() if folder and folder.exists else []
        from shiftbench.suite.report.ladder_scores import ladders_in  # pandas is slow to import
        from shiftbench.suite.report.loading import load

        return list(ladders_in(load(source).rows).values())

    return find


def calibrate_missing(folder: Folder, entries: list[Entry], home: Path) -> None:
    """Calibrates each task's ladders on its trained runs."""
    by_task = defaultdict(list)
    for entry in entries:
        if entry.uncalibrated:
            by_task[frozenset(each.slot for each in entry.uncalibrated)].append(entry)
    for alike in by_task.values():
        subjects = list(islice(subjects_among(folder, alike, home), MOST_POLICIES))
        calibrate(folder, alike[0], subjects, home)


def subjects_among(folder: Folder, entries: list[Entry], home: Path) -> Iterator[Subject]:
    """The trained learners that met no shift, or else whatever ran. Each label comes in turn."""
    trained = [entry for entry in entries if folder.run(entry).trained]
    learners = [entry for entry in trained if entry.config.steps] or trained
    plain = [entry for entry in learners if not entry.config.shifts] or learners
    for entry in sorted(plain, key=lambda entry: (entry.seed, entry.label)):
        yield subject(entry, restore_policy(folder.run(entry), entry.config, home), home)


def subject(entry: Entry, policy: Policy, home: Path) -> Subject:
    config = entry.config
    builder = TaskBuilder(config.task, ShiftKeys.of(entry.shift_files, home), home)
    deployed = partial(builder.deployed, rebuild_task(config.task, config, home))
    return Subject(entry.label, entry.seed, policy, deployed)


@FLOAT32.applied()
def calibrate(folder: Folder, entry: Entry, subjects: list[Subject], home: Path) -> None:
    """Stores each of the entry's missing ladders as it is found, unless another process has."""
    references = measure_references.store_missing(folder, entry.config, home)
    with FileLock(folder.path / ".calibration.lock"):
        known = {each.slot: each for each in folder.ladders()}
        wanted = [known.get(each.slot, each) for each in entry.uncalibrated]
        missing = {each.slot for each in wanted if each.strengths is None}
        if missing:
            log.info("Calibrating %d ladders of %s, once.", len(missing), entry.config.task)
        for ladder in Calibration(subjects, references).calibrate(wanted):
            write_record(folder.ladder_file(ladder), announce(ladder))
            missing.discard(ladder.slot)
    if missing:
        log.warning(
            "No policy on %s clearly beats zero and random, so there is nothing to calibrate its "
            "ladders on, and they are left out.",
            entry.config.task,
        )


def announce(ladder: Ladder) -> Ladder:
    """Logs a ladder's rungs, and gives it back."""
    rungs = ", ".join(f"{each:g}" for each in ladder.strengths or ())
    log.info("%s: %s.", ladder.name, f"{rungs} {ladder.unit}" if rungs else "harmless")
    return ladder
