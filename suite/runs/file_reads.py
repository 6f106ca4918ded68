"""Finds the files that users' code reads, such as weights, so that they count as its source.

The code is loaded and traced in a process of its own, which sees every read of a first import and
which the code may crash.
"""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax.numpy as jnp
from loky.backend import get_context

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Learner
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.settings import Settings, digest
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.iteration_cost import blank_iteration
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.plugins.fingerprints import Sources, is_library, users_sources
from shiftbench.suite.plugins.user_files import file_name, forget_files
from shiftbench.suite.scenario.building import rebuild, rebuild_task
from shiftbench.suite.shifts.chain import without_floats
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.records import EXTERNAL, Condition, Entry, Planned, RunConfig

_SYSTEM = "/proc", "/sys", "/dev", "/etc"
_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"}


class Use(NamedTuple):
    """An agent, a task or a shift with its options, and the records that it can be built from."""

    kind: str
    name: str
    options: Settings
    config: RunConfig
    shifted: RunConfig | Condition

    @property
    def id(self) -> str:
        task = self.config.task, self.config.task_options
        return digest(self.kind, self.name, self.options, task)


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
    return [use for use in uses if _sources(use, home)] + _shift_uses(config, config, home)


def _shift_uses(config: RunConfig, shifted: RunConfig | Condition, home: Path) -> list[Use]:
    """The users' shifts that are in force in a record. A sweep over floats is one use."""
    if isinstance(shifted, Condition) and not shifted.shift_source:
        return []
    return [
        Use("shift", each.file or each.name, without_floats(each.high).dump(), config, shifted)
        for each in Shifts.parse(shifted.shifts, shifted.shift_files, home)
        if users_sources(each.kind)
    ]


def _sources(use: Use, home: Path) -> Sources:
    return users_sources(cast(type, catalogue.code_of(use.kind, use.name, home)))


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
    watcher = _Watcher(home)
    for use in uses:
        connection.send(watcher.reads(use))


class _Watcher:
    """Notes each file that Python opens in this process, and the code that asked for it."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._opened: list[tuple[Path, bool, set[str]]] = []
        sys.addaudithook(self._note)

    def reads(self, use: Use) -> frozenset[Path]:
        """What the class reads as it is loaded and traced.

        Compiled libraries open files unseen, so any that its strings or options name count too.
        """
        try:
            sources = _sources(use, self._home).values()
        except InputError:
            return frozenset()
        with suppress(Exception):  # the run will fail, and say why
            _TRACES[use.kind](use, self._home)
        code = {str(source.path) for source in sources}
        own = {(path, written) for path, written, callers in self._opened if callers & code}
        named = {
            Path(folder, text)
            for source in sources
            for text in (*source.strings, *_texts(use.options))
            for folder in (source.path.parent, self._home, "")
        }
        data = {path.resolve() for path in named | {path for path, _ in own} if _is_data(path)}
        data -= {path.resolve() for path, written in own if written}
        packaged = any(is_library(source.path) for source in sources)
        found = frozenset(path for path in data if packaged or not is_library(path))
        # A file is loaded afresh next time, in case it keeps what it read. A package cannot be.
        if file_name(use.name) and own:
            self._opened = [each for each in self._opened if not each[2] & code]
            forget_files()
        return found

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            callers = set(_callers(sys._getframe(1)))
            self._opened.append((Path(arguments[0]).absolute(), written, callers))


def _callers(frame: FrameType | None) -> Iterator[str]:
    """The files of the calling code, up to any import: what a library reads then is its own."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        yield frame.f_code.co_filename
        frame = frame.f_back


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _is_data(path: Path) -> bool:
    system = any(map(path.is_relative_to, _SYSTEM))
    return not system and path.suffix not in (".py", ".pyc") and os.path.isfile(path)  # noqa: PTH113


def _trace_task(use: Use, home: Path) -> None:
    backend_for(catalogue.build_task(use.name, use.options, home)).try_out()


def _trace_agent(use: Use, home: Path) -> None:
    task, shifts, agent = rebuild(use.config, home)
    key, spec = streams.key(0, streams.Role.AGENT_INIT), shifts.change_spec(task.spec)

    def act() -> Any:
        policy = agent.policy(agent.init(key, spec))
        return policy.act(key, policy.initial_memory(spec.n_agents), spec.blank_obs())

    eqx.filter_eval_shape(act)
    if isinstance(agent, Learner):
        state, _, _, rollout = blank_iteration(task, agent, shifts)
        eqx.filter_eval_shape(agent.update, key, state, rollout, jnp.zeros(()))


def _trace_shift(use: Use, home: Path) -> None:
    task, shifts = rebuild_task(use.config.task, use.shifted, home)
    Environment(task, shifts, task.spec.test_horizon).blank_step()


_TRACES = {"task": _trace_task, "agent": _trace_agent, "shift": _trace_shift}
