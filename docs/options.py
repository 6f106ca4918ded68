"""Prints options.md, from the fields of the built-in tasks and agents."""

import ast
import inspect
import json
from collections import defaultdict
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from shiftbench.suite.core.options import Options
from shiftbench.suite.plugins import catalogue

INTRODUCTION = """\
# Options

`make options` writes this page from the code. [shifts.md](shifts.md) has the shifts, which any task
table may set too."""

TUNED_ON = "target", "jaxmarl:MPE_simple_spread_v3", "pendulum", "lqr", "walker", "ant"


def meaning(kind: type, option: str) -> str:
    """The docstring under the field, in the nearest class that has one."""
    for base in (base for base in kind.__mro__ if option in inspect.get_annotations(base)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for field, below in pairwise(getattr(definition, "body", [])):
            match field, below:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(text)) if name == option:
                    return " ".join(str(text).split())
    return ""


def as_toml(value: Any) -> str:
    return "false" if value is None else json.dumps(value)


def line(kind: type[Options], option: str) -> str:
    field = kind.model_fields[option]
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    others = ", ".join(f"`{as_toml(each)}`" for each in choices if each != field.default)
    default = f"`{as_toml(field.default)}`" + f" (or {others})" * bool(others)
    return f"| `{option}` | {default} | {meaning(kind, option)} |"


def tables(kinds: dict[str, type[Options]]) -> list[str]:
    """One for each group of names that share some options."""
    owners, groups = defaultdict(list), defaultdict(list)
    for name, kind in kinds.items():
        for option in (option for option, field in kind.model_fields.items() if not field.exclude):
            owners[line(kind, option)].append(f"`{name}`")
    for text, names in owners.items():
        groups[", ".join(names)].append(text)
    header = "| Option | Default | Meaning |\n|---|---|---|"
    return ["\n".join([f"### {names}\n", header, *lines]) for names, lines in groups.items()]


def tuned(agents: dict[str, Any]) -> str:
    owners = defaultdict(list)
    for task in TUNED_ON:
        for name, kind in agents.items():
            fits = kind().misfit(catalogue.make_task(task).spec) is None
            if fits and (options := kind.tuned(task)):
                text = ", ".join(f"{key} = {as_toml(value)}" for key, value in options.items())
                owners[task, text].append(f"`{name}`")
    lines = (
        f"| `{task}` | {', '.join(names)} | {text} |" for (task, text), names in owners.items()
    )
    return "\n".join(["| Task | Agents | Options |\n|---|---|---|", *lines])


def page() -> str:
    tasks: dict[str, Any] = {
        n: catalogue.task_class(n) for n in sorted(catalogue.installed("task"))
    }
    agents: dict[str, Any] = {
        n: catalogue.agent_class(n) for n in sorted(catalogue.installed("agent"))
    }
    note = "These replace the defaults above. Target's serve all four swarm tasks."
    parts = "## Tasks", *tables(tasks), "## Agents", *tables(agents), "## Tuned defaults", note
    return "\n\n".join([INTRODUCTION, *parts, tuned(agents)])


if __name__ == "__main__":
    print(page())
