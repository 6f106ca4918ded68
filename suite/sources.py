"""Fingerprints the source code that a run executes, so that a stale result is never reused."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from shiftbench.suite.records import digest

# Everything that they import counts too. The report and the command line are not among it.
_HARNESS = "shiftbench.suite.training", "shiftbench.suite.evaluation"

Source = tuple[str, list[str]]
"""A module's hash and its imports. Empty for a name that is not a module with source."""


@cache
def fingerprint(*classes: type) -> str:
    """A digest of the classes' modules, the harness, and all they import from their packages."""
    modules, files = [*_HARNESS], []
    for kind in classes:
        # A user's file is fingerprinted as it is loaded, with the files beside it that it imports.
        if loaded := getattr(sys.modules.get(kind.__module__), "__fingerprint__", None):
            files.append(loaded[0])
            modules += [name for name in loaded[1] if name.startswith("shiftbench.")]
        else:
            modules.append(kind.__module__)
    packages = {name.partition(".")[0] for name in modules}

    def read(name: str) -> Source:
        return _read(name) if name.partition(".")[0] in packages else ("", [])

    hashes = {name: found for name, (found, _) in _follow(modules, read).items() if found}
    return digest(hashes, files)


def local_sources(path: Path) -> dict[str, Source]:
    """A file and all that it imports, with sources for those that lie in its folder."""

    def read(name: str) -> Source:
        stem, package = path.parent.joinpath(*name.split(".")), name.rpartition(".")[0]
        if name == "__main__":
            return _parse(path, "")
        if name.partition(".")[0] == "shiftbench":
            return "", []
        for file, parent in (stem / "__init__.py", name), (stem.with_suffix(".py"), package):
            if file.is_file():
                found, imports = _parse(file, parent)
                return found, [*imports, *filter(None, [package])]
        return "", []

    return _follow(["__main__"], read)


def _follow(names: Iterable[str], read: Callable[[str], Source]) -> dict[str, Source]:
    pending, found = list(names), dict[str, Source]()
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = read(name)
            pending += found[name][1]
    return found


@cache
def _read(module: str) -> Source:
    try:
        spec = find_spec(module)
    except (ModuleNotFoundError, ValueError):
        spec = None
    # The top level of shiftbench only re-exports, and names the report among the rest.
    if spec is None or module == "shiftbench" or not (spec.origin or "").endswith(".py"):
        return "", []
    return _parse(Path(str(spec.origin)), spec.parent)


def _parse(path: Path, package: str | None) -> Source:
    source, imports = path.read_bytes().replace(b"\r\n", b"\n"), []
    with suppress(SyntaxError, ImportError):  # importing it will say what is wrong
        imports = list(_imports(source, package))
    return hashlib.sha256(source).hexdigest(), imports


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
