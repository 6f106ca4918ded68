"""Finds and reads scenario files, with the changes that the command line makes to them."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shiftbench.suite.core.errors import InputError, unknown, within
from shiftbench.suite.core.text_files import read_text
from shiftbench.suite.plugins.catalogue import builtin_scenarios, canonical
from shiftbench.suite.plugins.user_files import file_name, forget_files
from shiftbench.suite.scenario.overrides import deploy_keys, override
from shiftbench.suite.scenario.schema import (
    Choice,
    Scenario,
    ScenarioSet,
    TaskTable,
    parse_scenario,
)
from shiftbench.suite.store.records import EXTERNAL


def locate(scenario: str | Path) -> Path:
    """A built-in scenario by name, or a file."""
    path, builtin = Path(scenario), builtin_scenarios()
    if isinstance(scenario, str) and scenario.lower() in builtin:
        return builtin[scenario.lower()]
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{scenario}: no such file")
    raise unknown("scenario", str(scenario), builtin)


def home_of(path: Path) -> Path:
    """Where a scenario's files are: beside it, or for a built-in one in the working directory."""
    return (Path() if path in builtin_scenarios().values() else path.parent).absolute()


def read(
    path: Path, overrides: Mapping[str, Any], tasks: Iterable[str], agents: Iterable[str]
) -> dict[str, Scenario]:
    """Each part of a set, or a lone scenario, under the place that errors give for it.

    `tasks` chooses among the file's, and `agents` replaces its. Files in both are as typed.
    """
    forget_files()
    document, home = read_toml(path), home_of(path)
    choice = Choice(
        frozenset(canonical("task", _seen_from(home, name)) for name in _listed(tasks)),
        tuple(_seen_from(home, name) for name in _listed(agents)),
    )

    def changed(document: dict[str, Any], name: str) -> Scenario:
        if choice.agents:
            document["agents"] = [{"name": name} for name in choice.agents]
        found = parse_scenario(_overridden(document, overrides), name, home, choice)
        return replace(found, overridden=deploy_keys(overrides))

    if "parts" not in document:
        return {"": changed(document, path.stem)}
    found = {}
    for name in ScenarioSet.parse(document).parts:
        with within(name):
            part = locate(path.parent / name if name.endswith(".toml") else name)
            found[name] = changed(_single(part), part.stem)
    return found


def _single(path: Path) -> dict[str, Any]:
    if "parts" in (document := read_toml(path)):
        raise InputError(f"this is a set; name one of its parts: {document['parts']}")
    return document


def _listed(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _seen_from(home: Path, name: str) -> str:
    """A name whose file, if any, is relative to the working directory, made relative to `home`."""
    if file := file_name(name):
        return f"{os.path.relpath(Path(file.file).expanduser(), home.resolve())}:{file.attribute}"
    return name


def for_policy(
    scenario: str | Path | None,
    task: str,
    label: str,
    trained_with: Mapping[str, Any] | None,
    overrides: Mapping[str, Any],
) -> Scenario:
    """A scenario's conditions on one task, for one policy in place of its agents."""
    forget_files()
    path = locate(scenario) if scenario else None
    home = home_of(path) if path else Path.cwd()
    task = canonical("task", _seen_from(home, task))
    document = _overridden(_single(path) if path else {}, overrides)
    own = {"name": task, **(trained_with or {})}
    document = {"tasks": own, **document, "agents": {"name": EXTERNAL, "label": label}}
    name, choice = path.stem if path else "evaluate", Choice(frozenset([task]))
    found = replace(parse_scenario(document, name, home, choice), overridden=deploy_keys(overrides))
    others = {at: t for at, t in found.tasks.items() if canonical("task", t.name) != task}
    if trained_with is not None or others == found.tasks:
        found = replace(found, tasks=others | {"trained_with": TaskTable.parse(own)})
    return found


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The quoted line shows what an editor hides, such as a no-break space.
        lines = [
            text.split("\n")[int(n) - 1]
            for n in re.findall(r"at line (\d+), column \d+\)$", str(error))
        ]
        raise InputError(": ".join([f"not valid TOML: {error}", *map(repr, lines)])) from None


def _overridden(document: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in overrides.items():
        with within(f"--set {key}"):
            override(document, key, value)
    return document
