"""Runs a scenario: trains and deploys what the folder lacks, then writes the report."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftbench.suite.errors import InputError
from shiftbench.suite.folder import Folder
from shiftbench.suite.planning import plan
from shiftbench.suite.pool import default_jobs, run_all
from shiftbench.suite.progress import Progress
from shiftbench.suite.records import Entry, Failure
from shiftbench.suite.scenario import home_of, locate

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
    jobs: int | None = None,
) -> "Results":
    """Runs a built-in scenario or a file into the folder `out`, and returns its results.

    `overrides` is `--set` as a mapping. `tasks` chooses among the scenario's tasks, and `agents`
    takes the place of its agents. `jobs` is the number of worker processes. Bad input raises
    InputError before anything is written. A run that fails raises nothing: its rows have the
    status "failed".
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs = {jobs}: must be at least 1")
    entries = plan(scenario, overrides, tasks, agents)
    folder = Folder(Path(out))
    folder.create()
    earlier = folder.entries()
    _explain_retraining(folder, earlier, entries)
    _complete(folder, home_of(locate(scenario)), entries, jobs)
    _withdraw_old_labels(folder, earlier, entries)
    return conclude(folder, entries)


def conclude(folder: Folder, entries: list[Entry]) -> "Results":
    """Writes the page of the whole folder, and gives the results of `entries`."""
    # Imported late, so that bad input is refused without waiting for pandas.
    from shiftbench.suite.report.page import write_page
    from shiftbench.suite.report.results import Results, load

    write_page(load(folder.path), folder.page)
    return Results([(folder, entry) for entry in entries])


def _complete(folder: Folder, home: Path, entries: list[Entry], jobs: int | None) -> None:
    pending = []
    for entry in entries:
        if folder.run(entry).finished(entry.conditions):
            folder.publish(entry)
        else:
            pending.append(entry)
    training = {e.run for e in pending if e.config.steps and not folder.run(e).trained}
    done = len(entries) - len(pending)
    log.info("%d runs: %d already done, %d to train.", len(entries), done, len(training))
    if not pending:
        return

    jobs = min(jobs or default_jobs(), len(pending))
    with Progress(pending, jobs) as progress:

        def on_done(entry: Entry) -> None:
            folder.publish(entry)
            outcomes = map(folder.run(entry).outcome, entry.conditions)
            causes = (outcome.cause for outcome in outcomes if isinstance(outcome, Failure))
            progress.finish(entry, next(causes, None))

        run_all(folder, home, pending, jobs, progress, on_done)


def _explain_retraining(folder: Folder, earlier: list[Entry], entries: list[Entry]) -> None:
    before = {entry.slot: entry.config for entry in earlier}
    reasons = {}
    for entry in entries:
        old = before.get(entry.slot, entry.config)
        if old != entry.config and not folder.run(entry).trained:
            same_options = old.model_copy(update={"source": entry.config.source}) == entry.config
            changed = "source code" if same_options else "configuration"
            reasons[entry.label, entry.config.task] = changed
    for (label, task), changed in reasons.items():
        log.warning(
            "%s on %s runs again, because its %s changed. The old runs are kept.",
            *(label, task, changed),
        )


def _withdraw_old_labels(folder: Folder, earlier: list[Entry], entries: list[Entry]) -> None:
    """A run that its scenario has relabelled appears under the new label alone."""
    slots = {entry.slot for entry in entries}
    runs = {(entry.scenario, entry.run) for entry in entries}
    for entry in earlier:
        if entry.slot not in slots and (entry.scenario, entry.run) in runs:
            folder.withdraw(entry)
