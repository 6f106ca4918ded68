"""Fingerprints the source code that a run executes, so that a stale result is never reused."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from shiftbench.suite.records import digest

# Everything that they import counts too. The report and the command line are not among it.
_HARNESS = "shiftbench.suite.training", "shiftbench.suite.evaluation"


@cache
def fingerprint(*classes: type) -> str:
    """A digest of the classes' modules, the harness, and all they import from their packages."""
    pending = [*_HARNESS, *(each.__module__ for each in classes)]
    packages = {name.partition(".")[0] for name in pending}
    hashes: dict[str, str] = {}
    while pending:
        name = pending.pop()
        if name not in hashes and name.partition(".")[0] in packages:
            hashes[name], imports = _read(name)
            pending += imports
    return digest(hashes)


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's hash and its imports. Empty for a name that is not a module with source."""
    try:
        spec = find_spec(module)
    except ModuleNotFoundError:
        spec = None
    if spec is None or not (spec.origin or "").endswith(".py"):
        return "", []
    source = Path(str(spec.origin)).read_bytes().replace(b"\r\n", b"\n")
    # The top level of shiftbench only re-exports, and names the report among the rest.
    imports = [] if module == "shiftbench" else list(_imports(source, spec.parent))
    return hashlib.sha256(source).hexdigest(), imports


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
