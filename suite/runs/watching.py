"""Watches which files a user's agent, task or shift reads while it is loaded and traced."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax.numpy as jnp

import shiftbench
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
from shiftbench.suite.store.records import Condition, RunConfig

_SYSTEM = "/proc", "/sys", "/dev", "/etc"
_OURS = [(Path(shiftbench.__path__[0]) / part).resolve() for part in ("", "suite", "agents")]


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


def sources_of_use(use: Use, home: Path) -> Sources:
    return users_sources(cast(type, catalogue.code_of(use.kind, use.name, home)))


class Watcher:
    """Notes each file that Python opens in this process, and the code that asked for it."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._opened: list[tuple[Path, bool, set[str]]] = []
        self._imported: list[tuple[Path, set[str]]] = []
        self._built: list[tuple[str, str]] = []
        sys.addaudithook(self._note)

    def reads(self, use: Use) -> frozenset[Path]:
        """What the class reads as it is loaded and traced.

        Compiled libraries open files unseen, so any that its code or options name count too. So do
        modules that it imports by name, as Gymnasium does for an `entry_point`.
        """
        with _paths_by_file() as paths:
            try:
                sources = sources_of_use(use, self._home).values()
            except InputError:
                return frozenset()
            with suppress(Exception):  # the run will fail, and say why
                _TRACES[use.kind](use, self._home)
        self._built += paths
        code = {str(source.path) for source in sources}
        own = {(path, written) for path, written, callers in self._opened if callers & code}
        named = {
            Path(folder, text)
            for source in sources
            for text in (*source.strings, *_texts(use.options))
            for folder in (source.path.parent, self._home, "")
        }
        named |= {Path(text) for file, text in self._built if file in code}
        data = {path.resolve() for path in named | {path for path, _ in own} if _is_data(path)}
        data -= {path.resolve() for path, written in own if written}
        packaged = any(is_library(source.path) for source in sources)
        found = frozenset(path for path in data if packaged or not is_library(path))
        found |= {
            path
            for path, callers in self._imported
            if callers & code and str(path) not in code and _is_users_module(str(path))
        }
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
        elif event == "exec" and getattr(arguments[0], "co_name", "") == "<module>":
            callers = {frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe(1))}
            self._imported.append((Path(arguments[0].co_filename), callers))


@contextmanager
def _paths_by_file() -> Iterator[list[tuple[str, str]]]:
    """Notes the paths and strings that users' code handles, each with the file that handles it."""
    found = list[tuple[str, str]]()

    def note(frame: FrameType, event: str, result: Any) -> None:
        if event == "return":
            for holder in filter(None, [frame, frame.f_back]):
                if _is_users_module(file := holder.f_code.co_filename):
                    values = result, *frame.f_locals.values()
                    found.extend((file, str(v)) for v in values if isinstance(v, str | PurePath))

    sys.setprofile(note)
    try:
        yield found
    finally:
        sys.setprofile(None)


@cache
def _is_users_module(file: str) -> bool:
    ours = any(map(Path(file).resolve().is_relative_to, _OURS))
    return file.endswith(".py") and not ours and not is_library(Path(file)) and Path(file).is_file()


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
