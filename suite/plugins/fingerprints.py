"""Fingerprints what code does, so that a stale result is never reused.

Comments, docstrings, layout and the annotations of functions do not count.
"""

import ast
import hashlib
import site
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from shiftbench.suite.core.settings import digest

TRAINING, DEPLOYMENT = "shiftbench.suite.engine.training", "shiftbench.suite.engine.deployment"
"""The modules whose code, with all that they import, decides a policy and a score."""

_BOOKKEEPING = tuple(
    f"shiftbench.suite.{name}" for name in ("store", "plugins", "core.errors", "engine.machine")
)
"""Modules that the engine imports, and that decide neither."""

_LIBRARIES = [
    Path(folder).resolve()
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
]
_DEFINITIONS = ast.ClassDef, ast.FunctionDef


class Source(NamedTuple):
    """A module's file, and what matters in it."""

    path: Path
    digest: str
    imports: list[str]
    strings: list[str]
    """Its string literals, some of which may name files."""


Sources = dict[str, Source]

_FROM_FILES = WeakKeyDictionary[type, Sources]()


@cache
def fingerprint(*roots: type | str) -> str:
    """A digest of classes and named modules, and of the code that they import."""
    return digest([_digests(sources_of(root)) for root in roots])


@cache
def users_fingerprint(*kinds: type) -> str:
    """A digest of the classes' code outside shiftbench. It is empty if all are built in."""
    own = [_digests(sources) for sources in map(users_sources, kinds) if sources]
    return digest(*own) if own else ""


def users_sources(kind: type) -> Sources:
    return {name: found for name, found in sources_of(kind).items() if not _is_ours(name)}


@cache
def sources_of(root: type | str) -> Sources:
    """The module, and all that it imports but for installed libraries of other makers."""
    module = root if isinstance(root, str) else root.__module__
    local = _FROM_FILES.get(root, {}) if isinstance(root, type) else {}

    def read(name: str) -> Source | None:
        return local.get(name) or _importable(name, module.partition(".")[0])

    return _follow(["__main__" if local else module], read)


def loaded_from_file(kind: type, sources: Sources) -> None:
    """Notes the sources of a class in a user's file, which no import would find."""
    _FROM_FILES[kind] = sources


def forget_sources() -> None:
    """Makes the next fingerprint read the files again, so that edits are seen."""
    for cached in (fingerprint, users_fingerprint, sources_of, _importable):
        cached.cache_clear()


def local_sources(path: Path, used: str | None = None) -> Sources:
    """A file as `__main__`, and those in its folder that it imports.

    With `used`, the file's classes and functions count only if that name leads to them.
    """

    def read(name: str) -> Source | None:
        stem, package = path.parent.joinpath(*name.split(".")), name.rpartition(".")[0]
        if name == "__main__":
            return _parse(path, path.read_bytes(), "", used)
        for file, parent in (stem / "__init__.py", name), (stem.with_suffix(".py"), package):
            if file.is_file() and not _is_ours(name):
                found = _parse(file, file.read_bytes(), parent, None)
                return found._replace(imports=[*found.imports, *filter(None, [package])])
        return None

    return _follow(["__main__"], read)


def code_digest(path: Path) -> str:
    """A digest of what one Python file does."""
    return _parse(path, path.read_bytes(), "", None).digest


def is_library(path: Path) -> bool:
    """Whether the file is part of Python or of an installed library."""
    return any(map(path.resolve().is_relative_to, _LIBRARIES))


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "shiftbench"


def _digests(sources: Sources) -> dict[str, str]:
    return {name: source.digest for name, source in sources.items()}


def _follow(names: Iterable[str], read: Callable[[str], Source | None]) -> Sources:
    pending, found = list(names), dict[str, Source | None]()
    while pending:
        if (name := pending.pop()) not in found:
            source = found[name] = read(name)
            pending += source.imports if source else []
    return {name: source for name, source in found.items() if source}


@cache
def _importable(module: str, own_package: str) -> Source | None:
    package = module.partition(".")[0]
    # The top level of shiftbench only re-exports, and names the report among the rest.
    if module in ("shiftbench", "__main__") or module.startswith(_BOOKKEEPING):
        return None
    if package not in ("shiftbench", own_package, module):
        # Looking up a submodule would import its library.
        places = getattr(_spec(package), "submodule_search_locations", None) or ()
        if all(is_library(Path(place)) for place in places):
            return None
    spec = _spec(module)
    if spec is None or (path := Path(spec.origin or "")).suffix != ".py":
        return None
    if package not in ("shiftbench", own_package) and is_library(path):
        return None
    return _parse(path, path.read_bytes(), spec.parent, None)


def _spec(module: str) -> ModuleSpec | None:
    try:
        return find_spec(module)
    except (ImportError, ValueError):
        return None


@lru_cache(maxsize=1024)
def _parse(path: Path, text: bytes, package: str | None, used: str | None) -> Source:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # importing it will say what is wrong
        return Source(path, "", [], [])
    tree.body = [node for node in tree.body if not _is_script_block(node)]
    if used:
        tree.body = _reached(tree.body, used)
    imports, strings = list[str](), list[str]()
    for node in _without_prose(tree):
        with suppress(ImportError):
            imports += _imported(node, package)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings.append(node.value)
    return Source(path, hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), imports, strings)


def _is_script_block(node: ast.stmt) -> bool:
    guarded = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    return guarded and not getattr(node, "orelse", None)


def _reached(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """The statements, less plain definitions that neither `name` nor any other mentions."""
    spare = [s for s in statements if isinstance(s, _DEFINITIONS) and not s.decorator_list]
    mentioned, pending = {name}, [each for each in statements if each not in spare]
    while True:
        for node in (node for each in pending for node in ast.walk(each)):
            mentioned.add(getattr(node, "id", None) or str(getattr(node, "value", "")))
        if "globals" in mentioned:
            return statements
        if not (pending := [each for each in spare if each.name in mentioned]):
            return [each for each in statements if each not in spare]
        spare = [each for each in spare if each not in pending]


def _without_prose(tree: ast.AST) -> Iterator[ast.AST]:
    """Removes docstrings and the annotations of functions, and yields each node that is left."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [each for each in body if not _is_inert(each)]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.arg):
            node.annotation = None
        pending += ast.iter_child_nodes(node)
        yield node


def _is_inert(node: ast.stmt) -> bool:
    literal = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return literal or isinstance(node, ast.Pass)


def _imported(node: ast.AST, package: str | None) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        return [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return []
