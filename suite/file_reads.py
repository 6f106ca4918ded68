"""Finds the files that users' agents and tasks read, such as weights, so that they count as source.

The code is loaded and traced in a process of its own, which sees every read of a first import and
which the code may crash.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from loky.backend import get_context

from shiftbench.suite import catalogue, streams
from shiftbench.suite.cost import blank_iteration
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.errors import InputError
from shiftbench.suite.interfaces import BaseTask, HostTask, Learner, Task
from shiftbench.suite.policies import rebuild
from shiftbench.suite.records import EXTERNAL, Entry, Planned, RunConfig, digest
from shiftbench.suite.sources import is_library, users_sources
from shiftbench.suite.user_files import file_name, forget_files

_SYSTEM = "/proc", "/sys", "/dev", "/etc"
_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"}


class Reads(NamedTuple):
    """The files that a configuration's task reads, and those that its agent does."""

    task: frozenset[Path] = frozenset()
    agent: frozenset[Path] = frozenset()


def with_files_read(entries: list[Entry], home: Path) -> list[Entry]:
    """The entries, with the contents of those files as part of each one's source."""
    configs = {entry.config.id: entry.config for entry in entries}
    users = [config for config in configs.values() if _is_users(config, home)]
    found = dict(zip((config.id for config in users), _traced_apart(users, home), strict=True))
    contents = file_digests({path for reads in found.values() for part in reads for path in part})

    def including(entry: Entry) -> Entry:
        reads, old = found.get(entry.config.id, Reads()), entry.config
        if not any(reads):
            return entry
        task, agent = (sorted((path.name, contents[str(path)]) for path in part) for part in reads)
        sources = {"source": digest(old.source, task, agent)}
        sources["task_source"] = digest(old.task_source, task) if task else old.task_source
        config = RunConfig(**old.model_dump() | sources)
        files = {str(path): contents[str(path)] for path in reads.task | reads.agent}
        run = entry.run.replace(old.id, config.id)
        planned = Planned(code=old.source, files=files)
        return entry.model_copy(update={"config": config, "run": run, "planned_from": planned})

    return list(map(including, entries))


def file_digests(paths: Iterable[str | Path]) -> dict[str, str]:
    """The digest of each file's contents, which is empty for one that cannot be read."""
    found = dict.fromkeys(map(str, paths), "")
    for path in found:
        with suppress(OSError), Path(path).open("rb") as file:
            found[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _is_users(config: RunConfig, home: Path) -> bool:
    if config.task_source or config.agent == EXTERNAL:
        return bool(config.task_source)
    return bool(users_sources(catalogue.agent_class(config.agent, home)))


def _traced_apart(configs: list[RunConfig], home: Path) -> list[Reads]:
    """A configuration that crashes the process reads nothing, and will fail in its worker."""
    context, found = get_context("loky"), list[Reads]()
    while left := configs[len(found) :]:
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
                found.append(Reads())
    return found


def _serve(connection: Connection, configs: list[RunConfig], home: Path) -> None:
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    watcher = _Watcher(home)
    for config in configs:
        task = watcher.reads(
            catalogue.task_class, config.task, config.task_options, _trace_task, config
        )
        agent = frozenset[Path]()
        if config.agent != EXTERNAL:
            given = config.agent, config.agent_options, _trace_agent, config
            agent = watcher.reads(catalogue.agent_class, *given)
        connection.send(Reads(task, agent))


class _Watcher:
    """Notes each file that Python opens in this process, and the code that asked for it."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._opened: list[tuple[Path, bool, set[str]]] = []
        sys.addaudithook(self._note)

    def reads(
        self,
        load: Callable[[str, Path], type],
        name: str,
        options: dict[str, Any],
        trace: Callable[[RunConfig, Path], None],
        config: RunConfig,
    ) -> frozenset[Path]:
        """What the class called `name` reads as it is loaded and traced.

        Compiled libraries open files unseen, so any that its strings or options name count too.
        """
        try:
            sources = users_sources(load(name, self._home)).values()
        except InputError:
            return frozenset()
        with suppress(Exception):  # the run will fail, and say why
            if sources:
                trace(config, self._home)
        code = {str(source.path) for source in sources}
        own = {(path, written) for path, written, callers in self._opened if callers & code}
        named = {
            Path(folder, text)
            for source in sources
            for text in (*source.strings, *_texts(options))
            for folder in (source.path.parent, self._home, "")
        }
        data = {path.resolve() for path in named | {path for path, _ in own} if _is_data(path)}
        data -= {path.resolve() for path, written in own if written}
        packaged = any(is_library(source.path) for source in sources)
        found = frozenset(path for path in data if packaged or not is_library(path))
        # A file is loaded afresh next time, in case it keeps what it read. A package cannot be.
        if file_name(name) and own:
            self._opened.clear()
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


def _trace_task(config: RunConfig, home: Path) -> None:
    task: BaseTask = catalogue.build_task(config.task, config.task_options, home)
    key, spec = streams.key(0, streams.Role.TRAINING), task.spec
    if isinstance(task, HostTask):
        with closing(task.make()) as env:
            task.restart(env, 0, None)
            env.step(env.action_space.sample())
        return
    assert isinstance(task, Task)

    def step() -> Any:
        state, _ = task.step(key, task.reset(key), spec.actions.idle(spec.n_agents))
        return task.observe(state), task.metrics(state)

    jax.eval_shape(step)
    jax.eval_shape(jax.vmap(task.start), task.draw_starts(np.zeros(1, np.int32)))


def _trace_agent(config: RunConfig, home: Path) -> None:
    task, shifts, agent = rebuild(config, home)
    key, spec = streams.key(0, streams.Role.AGENT_INIT), shifted_spec(task, shifts)

    def act() -> Any:
        policy = agent.policy(agent.init(key, spec))
        return policy.act(key, policy.initial_memory(spec.n_agents), spec.blank_obs())

    eqx.filter_eval_shape(act)
    if isinstance(agent, Learner):
        state, _, _, rollout = blank_iteration(task, agent, shifts.distractors)
        eqx.filter_eval_shape(agent.update, key, state, rollout, jnp.zeros(()))
