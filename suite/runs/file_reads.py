"""Finds the files that users' code reads, such as weights, so that they count as its source.

The code is loaded and traced in a process of its own, which sees every read of a first import and
which the code may crash.
"""

import hashlib
import os
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from loky.backend import get_context

from shiftbench.suite.core.settings import Settings, digest
from shiftbench.suite.plugins.fingerprints import code_digest, users_sources
from shiftbench.suite.runs.watching import Use, Watcher, sources_of_use
from shiftbench.suite.shifts.chain import without_floats
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.records import EXTERNAL, Condition, Entry, Planned, RunConfig

_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"}


def with_files_read(entries: list[Entry], home: Path) -> list[Entry]:
    """The entries, with the contents of those files as part of each one's source."""
    lines = {_line(entry): entry for entry in entries}
    uses = {use.id: use for entry in lines.values() for use in _all_uses(entry, home)}
    if not uses:
        return entries
    reads = dict(zip(uses, _traced_apart(list(uses.values()), home), strict=True))
    contents = file_digests({path for paths in reads.values() for path in paths})

    def extended(source: str, own: Iterable[Use]) -> str:
        files = sorted((path.name, contents[str(path)]) for use in own for path in reads[use.id])
        return digest(source, files) if files else source

    def changes(entry: Entry) -> Settings:
        old, trained = entry.config, _training_uses(entry.config, home)
        sources = {
            "source": extended(old.source, trained),
            "task_source": extended(old.task_source, (u for u in trained if u.kind == "task")),
        }
        conditions = []
        for each in entry.conditions:
            own = _shift_uses(old, each, home)
            both = {use.id: use for use in own + trained if use.kind == "shift"}.values()
            digests = {
                "source": extended(each.source, own),
                "shift_source": extended(each.shift_source, both),
            }
            conditions.append(Condition(**each.model_dump() | digests))
        files = {str(p): contents[str(p)] for use in _all_uses(entry, home) for p in reads[use.id]}
        return {
            "config": RunConfig(**old.model_dump() | sources),
            "conditions": conditions,
            "planned_from": entry.planned_from | Planned(files=files),
        }

    changed = {line: changes(entry) for line, entry in lines.items()}

    def including(entry: Entry) -> Entry:
        update = changed[_line(entry)]
        run = entry.run.replace(entry.config.id, update["config"].id)
        return entry.model_copy(update=update | {"run": run})

    return list(map(including, entries))


def _line(entry: Entry) -> tuple[str, int]:
    """What the seeds of a configuration share. They are copies with one list of conditions."""
    return entry.config.id, id(entry.conditions)


def file_digests(paths: Iterable[str | Path]) -> dict[str, str]:
    """The digest of each file's contents, which is empty for one that cannot be read."""
    found = dict.fromkeys(map(str, paths), "")
    for path in found:
        with suppress(OSError), Path(path).open("rb") as file:
            if path.endswith(".py"):
                found[path] = code_digest(Path(path))
            else:
                found[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _all_uses(entry: Entry, home: Path) -> list[Use]:
    deployed = (use for each in entry.conditions for use in _shift_uses(entry.config, each, home))
    return [*_training_uses(entry.config, home), *deployed]


def _training_uses(config: RunConfig, home: Path) -> list[Use]:
    """The users' code that a run trains with."""
    uses = [Use("task", config.task, config.task_options, config, config)]
    if config.agent != EXTERNAL:
        uses.append(Use("agent", config.agent, config.agent_options, config, config))
    return [use for use in uses if sources_of_use(use, home)] + _shift_uses(config, config, home)


def _shift_uses(config: RunConfig, shifted: RunConfig | Condition, home: Path) -> list[Use]:
    """The users' shifts that are in force in a record. A sweep over floats is one use."""
    if isinstance(shifted, Condition) and not shifted.shift_source:
        return []
    return [
        Use("shift", each.file or each.name, without_floats(each.high).dump(), config, shifted)
        for each in Shifts.parse(shifted.shifts, shifted.shift_files, home)
        if users_sources(each.kind)
    ]


def _traced_apart(uses: list[Use], home: Path) -> list[frozenset[Path]]:
    """The files that each reads. Code that crashes the process reads none, and fails later."""
    context, found = get_context("loky"), list[frozenset[Path]]()
    while left := uses[len(found) :]:
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, left, home), env=_ENVIRONMENT)
        process.daemon = True
        process.start()
        theirs.close()
        with closing(ours):
            try:
                for _ in left:
                    found.append(ours.recv())
            except EOFError:
                found.append(frozenset())
    return found


def _serve(connection: Connection, uses: list[Use], home: Path) -> None:
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    watcher = Watcher(home)
    for use in uses:
        connection.send(watcher.reads(use))
