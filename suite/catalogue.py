"""Finds agents, tasks and scenarios by name. The built-in ones are entry points like any other."""

import ast
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shiftbench.suite.errors import InputError, unknown
from shiftbench.suite.user_files import file_name, load_class

if TYPE_CHECKING:
    from shiftbench.suite.interfaces import Agent, BaseTask

Kind = Literal["agent", "task"]


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=f"shiftbench.{kind}s")}


def canonical(kind: Kind, name: str) -> str:
    """The installed name that `name` spells, in whatever case. An ID after a colon keeps its."""
    if file := file_name(name):
        return str(file)
    family, colon, identifier = name.strip().partition(":")
    if family.lower() not in installed(kind) or (colon and kind == "agent"):
        raise unknown(kind, name, installed(kind))
    return family.lower() + colon + identifier


def agent_class(name: str, home: Path | None = None) -> type["Agent"]:
    """`home` is the folder that a user's file is named from. Without it, no file is run."""
    from shiftbench.suite.interfaces import Agent

    return _class("agent", name, home, Agent)


def task_class(name: str, home: Path | None = None) -> type["BaseTask"]:
    from shiftbench.suite.interfaces import BaseTask

    return _class("task", name, home, BaseTask)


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
    folder = Path(__file__).parents[1] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.toml"), key=lambda path: path.stem)}


def summaries(kind: Kind) -> dict[str, str]:
    return {name: _summary(point) for name, point in installed(kind).items()}


def _summary(point: EntryPoint) -> str:
    """The first line of a class's docstring, read without importing it (and so JAX)."""
    spec = find_spec(point.module)
    body = ast.parse(Path(spec.origin).read_bytes()).body if spec and spec.origin else []
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    text = ast.get_docstring(classes[point.attr]) if point.attr in classes else None
    return (text or "").partition("\n")[0]
