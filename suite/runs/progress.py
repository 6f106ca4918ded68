"""Progress and a time estimate on stderr: bars in a terminal, and plain lines in a log."""

import logging
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean
from typing import Self

import rich.progress
from rich.console import Console

from shiftbench.suite.store.records import Entry

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30
RESUMED = "resumed"
"""The stage that a worker reports when it has loaded a checkpoint."""


@dataclass
class _Running:
    entry: Entry
    bar: rich.progress.TaskID
    began: float
    share: float = 0.0


class Progress:
    def __init__(self, entries: list[Entry], jobs: int) -> None:
        self._jobs = jobs
        self._total, self._done = len(entries), 0
        self._waiting = Counter(map(_kind, entries))
        self._seconds: defaultdict[tuple[bool, str], list[float]] = defaultdict(list)
        self._running: dict[str, _Running] = {}
        self._last_line = time.monotonic()
        console = Console(stderr=True)
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[note]}"),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._overall = self._bars.add_task("all runs", total=self._total, note="")

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def start(self, entry: Entry) -> None:
        self._waiting[_kind(entry)] -= 1
        bar = self._bars.add_task(entry.title, total=1, note="compiling")
        self._running[entry.slot] = _Running(entry, bar, time.monotonic())

    def update(self, entry: Entry, stage: str, share: float) -> None:
        running = self._running[entry.slot]
        if stage == RESUMED:
            log.info("%s resumes from its checkpoint, at %.0f%%.", entry.title, 100 * share)
            return
        running.share = share if stage == "training" else 1.0
        self._bars.update(running.bar, completed=share, note=stage)
        self._bars.update(self._overall, note=self._estimate())
        if self._bars.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._line(f"{entry.title}: {stage}, {share:.0%}")

    def postpone(self, entry: Entry) -> None:
        self._bars.remove_task(self._running.pop(entry.slot).bar)
        self._waiting[_kind(entry)] += 1

    def finish(self, entry: Entry, cause: str | None) -> None:
        running = self._running.pop(entry.slot)
        seconds = time.monotonic() - running.began
        self._seconds[_kind(entry)].append(seconds)
        self._done += 1
        self._bars.remove_task(running.bar)
        self._bars.update(self._overall, completed=self._done, note=self._estimate())
        if cause:
            log.warning("[%d/%d] %s FAILED: %s", self._done, self._total, entry.title, cause)
        elif self._bars.disable:
            self._line(f"{entry.title}: done in {seconds:.0f} s")

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        log.info("[%d/%d] %s; %s", self._done, self._total, text, self._estimate())

    def _estimate(self) -> str:
        """A run should last as long as its last seed did, or else as the others that train do."""
        expected = {kind: seconds[-1] for kind, seconds in self._seconds.items()}
        left = 0.0
        for running in self._running.values():
            elapsed = time.monotonic() - running.began
            if running.share:
                expected.setdefault(_kind(running.entry), elapsed / running.share)
            left += max(expected.get(_kind(running.entry), 0) - elapsed, 0)
        if not expected:
            return "estimating the time"
        for trains in (True, False):
            alike = [seconds for kind, seconds in expected.items() if kind[0] == trains]
            typical = fmean(alike or [min(expected.values()) / (1 if trains else 10)])
            left += sum(
                count * expected.get(kind, typical)
                for kind, count in self._waiting.items()
                if kind[0] == trains
            )
        return f"about {timedelta(seconds=round(left / self._jobs))} left"


def _kind(entry: Entry) -> tuple[bool, str]:
    """Whether the run trains, and what it shares with its other seeds."""
    return entry.config.steps is not None, entry.config.id
