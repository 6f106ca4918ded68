"""Runs a scenario: trains and deploys what the folder lacks, then writes the report."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.engine.rungs import evenly_spaced
from shiftbench.suite.runs.calibrating import calibrate_missing, stored_ladders
from shiftbench.suite.runs.file_reads import with_files_read
from shiftbench.suite.runs.forecast import Forecast, forecast
from shiftbench.suite.runs.pool import run_all
from shiftbench.suite.runs.slurm import Cluster, submit_all
from shiftbench.suite.runs.worker import RunExecutor
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.scenario.reading import home_of, locate
from shiftbench.suite.store.folder import Folder
from shiftbench.suite.store.records import Entry

if TYPE_CHECKING:
    from shiftbench.suite.report.results import Results

log = logging.getLogger(__name__)


def run(
    scenario: str | Path,
    out: str | Path,
    *,
    overrides: Mapping[str, Any] | None = None,
    tasks: Sequence[str] = (),
    agents: Sequence[str] = (),
    shard: str | None = None,
    jobs: int | None = None,
    slurm: str | Path | None = None,
    checkpoint_every: float = 60,
) -> "Results":
    """Runs a built-in scenario or a file into the folder `out`, and returns its results.

    The keywords are the command's options: `overrides` is `--set` as a mapping, and `shard` is
    "I/N". Bad input raises InputError before anything is written. A run that fails raises
    nothing: its rows have the status "failed".
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs = {jobs}: must be at least 1")
    if not checkpoint_every >= 0:
        raise InputError(f"checkpoint_every = {checkpoint_every}: must be 0 or more seconds")
    cluster = Cluster.read(Path(slurm), submitting=True) if slurm else None
    folder, home = Folder(Path(out)), home_of(locate(scenario))

    def planned() -> list[Entry]:
        return plan(scenario, overrides, tasks, agents, stored_ladders(folder))

    def complete(whole: list[Entry]) -> list[Entry]:
        entries = with_files_read(_shard(whole, shard), home)
        folder.create()
        earlier = folder.entries()
        _announce_displaced(earlier, entries)
        if pending := _pending(folder, entries):
            executor = RunExecutor(Folder(folder.path.absolute()), home, checkpoint_every)
            if cluster:
                submit_all(cluster, executor, pending, jobs)
            else:
                run_all(executor, pending, jobs)
        _withdraw_old_labels(folder, earlier, entries, {entry.slot for entry in whole})
        return entries

    folder.set_aside_damage()
    entries = complete(planned())
    if any(entry.uncalibrated for entry in entries):
        calibrate_missing(folder, entries, home)
        entries = complete(planned())
    return conclude(folder, entries)


def dry_run(
    scenario: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    tasks: Sequence[str] = (),
    agents: Sequence[str] = (),
    shard: str | None = None,
) -> list[Forecast]:
    """What `run` would do and cost, for each configuration. It trains and writes nothing."""
    stored = stored_ladders(None if out is None else Folder(Path(out)))
    whole = plan(scenario, overrides, tasks, agents, stored)
    if blanks := {each.slot: each for entry in whole for each in entry.uncalibrated}.values():
        log.info("The estimates leave out the calibration of %d ladders.", len(blanks))
        guesses = [each.changed(strengths=evenly_spaced(each)) for each in blanks]
        whole = plan(scenario, overrides, tasks, agents, lambda at: guesses + stored(at))
    entries = _shard(whole, shard)
    home = home_of(locate(scenario))
    if out is None:
        return forecast(entries, None, home)
    return forecast(with_files_read(entries, home), Folder(Path(out)), home)


def conclude(folder: Folder, entries: list[Entry]) -> "Results":
    """Writes the report of the whole folder, and gives the results of `entries`."""
    # Imported late, so that bad input is refused without waiting for pandas.
    from shiftbench.suite.report.loading import load
    from shiftbench.suite.report.publishing import write_report
    from shiftbench.suite.report.results import Results

    if folder.entries():
        write_report(load(folder.path), folder.report)
    return Results([(folder, entry) for entry in entries])


def _shard(entries: list[Entry], shard: str | None) -> list[Entry]:
    """Runs are dealt out in turn, a configuration's seeds together, so that loads are alike."""
    if shard is None:
        return entries
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(shard))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"shard = {shard!r}: must be I/N, with I from 1 to N")
    for entry in (entry for entry in entries if entry.uncalibrated):
        raise InputError(
            f"each shard would calibrate other ladders for {entry.config.task}; run a few seeds "
            "without shards first, into this folder or one that `ladders_from` names"
        )
    by_config = defaultdict[str, dict[str, None]](dict)
    for entry in entries:
        by_config[entry.config.id][entry.run] = None
    runs = [name for seeds in by_config.values() for name in seeds]
    mine = set(runs[int(found[1]) - 1 :: int(found[2])])
    return [entry for entry in entries if entry.run in mine]


def _pending(folder: Folder, entries: list[Entry]) -> list[Entry]:
    """Publishes the entries that are finished, and gives the rest."""
    pending = []
    for entry in entries:
        folder.run(entry).set_aside_damage(entry.conditions)
        if folder.run(entry).finished(entry.conditions):
            folder.publish(entry)
        else:
            pending.append(entry)
    training = {e.run for e in pending if e.config.steps and not folder.run(e).trained}
    done = len(entries) - len(pending)
    log.info("%d runs: %d already done, %d to train.", len(entries), done, len(training))
    return pending


def _announce_displaced(earlier: list[Entry], entries: list[Entry]) -> None:
    """Says which rows will leave the tables, and why."""
    planned, leaving = {entry.slot: entry for entry in entries}, Counter[tuple[str, ...]]()
    for old in earlier:
        if not (new := planned.get(old.slot)):
            continue
        if new.displaces(old):
            same = old.config.settings == new.config.settings
            changed = "source code, or a file that it reads," if same else "configuration"
            leaving[new.label, new.setting, changed] += len(old.conditions)
        elif (new.owner, new.run) == (old.owner, old.run):
            staying = {each.id for each in old.including(new).conditions}
            if rows := sum(each.id not in staying for each in old.conditions):
                leaving[new.label, new.setting, "deployment code, or a shift's,"] += rows
    for (label, setting, changed), rows in leaving.items():
        log.warning(
            "%s on %s: its %s changed, so new rows replace %d earlier ones in the tables. "
            "Their files are kept.",
            *(label, setting, changed, rows),
        )


def _withdraw_old_labels(
    folder: Folder, earlier: list[Entry], entries: list[Entry], slots: set[str]
) -> None:
    """A run that its scenario has relabelled appears under the new label alone, with all rows."""
    runs, renamed = {(entry.owner, entry.run): entry for entry in entries}, {}
    for old in earlier:
        if old.slot not in slots and (new := runs.get((old.owner, old.run))):
            folder.publish(old.including(new))
            folder.withdraw(old)
            renamed[old.label, old.setting] = new.label
    for (label, setting), new_label in renamed.items():
        log.warning("%s on %s is now listed as %s.", label, setting, new_label)
