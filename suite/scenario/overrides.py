"""`--set KEY=VALUE`: changes a scenario without editing its file."""

import tomllib
from collections.abc import Mapping
from typing import Any

from shiftbench.suite.core.errors import InputError, unknown

_TABLES = "tasks", "agents", "deploy"


def parse_assignment(text: str) -> tuple[str, Any]:
    """The value is TOML, or else plain text, so that names need no quotes in a shell."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--set {text}: must have the form KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def override(document: dict[str, Any], key: str, value: Any) -> None:
    """Sets `steps`, or `deploy.episodes` in every table, or `agents.skarl.anchors` in some.

    Setting an option ends a sweep over it, and `sweep.OPTION` replaces its fixed value.
    """
    section, *path = key.split(".")
    if not path:
        document[section] = value
        return
    if section == "shifts":
        named = document.setdefault(section, {})
        if isinstance(named, dict):  # anything else is refused with the rest of the file
            named[".".join(path)] = value
        return
    if section not in _TABLES:
        raise unknown("table", section, [*_TABLES, "shifts"])
    found = document.setdefault(section, {})
    tables = [t for t in (found if isinstance(found, list) else [found]) if isinstance(t, dict)]
    if len(path) > 1 and path[0] != "sweep":
        cut = -2 if path[-2] == "sweep" else -1  # the name of a file has dots of its own
        name, path = ".".join(path[:cut]).lower(), path[cut:]
        names = [str(table.get("name", "")).lower() for table in tables]
        if name not in names:
            raise unknown("name", name, filter(None, names))
        tables = [table for table, own in zip(tables, names, strict=True) if own == name]
    *prefix, option = path
    if prefix not in ([], ["sweep"]):
        raise InputError(f"must have the form {section}[.NAME][.sweep].OPTION")
    for table in tables:
        sweep = table.setdefault("sweep", {})
        if not isinstance(sweep, dict):
            raise InputError(f"sweep = {sweep!r}: must be a table of lists")
        chosen, other = (sweep, table) if prefix else (table, sweep)
        other.pop(option, None)
        chosen[option] = value


def deploy_keys(overrides: Mapping[str, Any]) -> frozenset[str]:
    """The keys that the overrides set or sweep in `[deploy]`, alone or as whole tables."""

    def keys(value: Any) -> list[str]:
        if isinstance(value, dict):
            return [*value, *keys(value.get("sweep"))]
        return [key for each in value for key in keys(each)] if isinstance(value, list) else []

    paths = {tuple(key.split(".")): value for key, value in overrides.items()}
    own = [[path[-1], *keys(value)] for path, value in paths.items() if path[0] == "deploy"]
    return frozenset().union(*own)
