"""Finds agents, tasks, shifts and scenarios by name. Ours are entry points like any other."""

import ast
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.plugins.user_files import file_name, load_class

if TYPE_CHECKING:
    from shiftbench.suite.core.agent import Agent
    from shiftbench.suite.core.shift import Shift
    from shiftbench.suite.core.task import BaseTask

Kind = Literal["agent", "task", "shift"]


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=f"shiftbench.{kind}s")}


def canonical(kind: Kind, name: str) -> str:
    """The installed name that `name` spells, in whatever case. An ID after a colon keeps its."""
    if file := file_name(name):
        return str(file)
    family, colon, identifier = name.strip().partition(":")
    if family.lower() not in installed(kind) or (colon and kind != "task"):
        raise unknown(kind, name, installed(kind))
    return family.lower() + colon + identifier


def agent_class(name: str, home: Path | None = None) -> type["Agent"]:
    """`home` is the folder that a user's file is named from. Without it, no file is run."""
    from shiftbench.suite.core.agent import Agent

    return _class("agent", name, home, Agent)


def task_class(name: str, home: Path | None = None) -> type["BaseTask"]:
    from shiftbench.suite.core.task import BaseTask

    return _class("task", name, home, BaseTask)


def shift_class(name: str, home: Path | None = None) -> type["Shift"]:
    from shiftbench.suite.core.shift import Shift

    return _class("shift", name, home, Shift)


def code_of(kind: str, name: str, home: Path | None) -> type | str:
    """The class of an agent, a task or a shift, or the name itself for the kind "module"."""
    finders = {"agent": agent_class, "task": task_class, "shift": shift_class}
    return name if kind == "module" else finders[kind](name, home)


def _class(kind: Kind, name: str, home: Path | None, base: type) -> Any:
    file = file_name(name)
    found = load_class(file, home, base) if file else _load(kind, canonical(kind, name))
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"{name} must define {', '.join(missing)}")
    return found


@cache
def _load(kind: Kind, name: str) -> type:
    return installed(kind)[name.partition(":")[0]].load()


def make_task(name: str, /, **options: Any) -> "BaseTask":
    """A task by name, with its options validated: `make_task("target", n_agents=64)`."""
    return build_task(name, options, Path())


def build_task(name: str, options: dict[str, Any], home: Path | None) -> "BaseTask":
    kind, (family, colon, identifier) = task_class(name, home), name.strip().partition(":")
    if file_name(name):
        return kind.parse(options)
    if bool(colon) != ("id" in kind.model_fields):
        raise InputError(f"write {family!r}" if colon else f"write '{family}:ID', naming the task")
    return kind.parse(options | ({"id": identifier} if colon else {}))


def builtin_scenarios() -> Mapping[str, Path]:
    folder = Path(__file__).parents[2] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.toml"), key=lambda path: path.stem)}


def summaries(kind: Kind) -> dict[str, str]:
    """The first line of each class's docstring, read without importing it (and so JAX).

    A shift is followed by its documented fields, since those are keys of a scenario too.
    """
    found = {}
    for name, point in installed(kind).items():
        definition = _definition(point)
        text = ast.get_docstring(definition) if definition else None
        found[name] = (text or "").partition("\n")[0]
        if definition and kind == "shift":
            found |= {
                k: text for k, text in field_docstrings(definition).items() if k != "strength"
            }
    return found


def field_docstrings(definition: ast.ClassDef) -> dict[str, str]:
    """The docstring under each field of a class, on one line."""
    found = {}
    for field, below in pairwise(definition.body):
        match field, below:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _definition(point: EntryPoint) -> ast.ClassDef | None:
    spec = find_spec(point.module)
    body = ast.parse(Path(spec.origin).read_bytes()).body if spec and spec.origin else []
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}.get(point.attr)
