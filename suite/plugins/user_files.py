"""Loads an agent, a task or a shift from a user's own file, named as "file.py:Class"."""

import re
import sys
import traceback
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import NamedTuple

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.core.options import Options
from shiftbench.suite.core.settings import digest
from shiftbench.suite.plugins.fingerprints import forget_sources, loaded_from_file, local_sources


class FileName(NamedTuple):
    file: str
    attribute: str

    def __str__(self) -> str:
        return f"{self.file}:{self.attribute}"


def file_name(name: str) -> FileName | None:
    """None for a name that is not a file's. Paths are written alike on every system."""
    if not (found := re.fullmatch(r"(.+\.py)\s*(?::+\s*(.*))?", name.strip(), re.IGNORECASE)):
        return None
    if not found[2]:
        raise InputError(f"write '{found[1]}:Class', naming the class")
    return FileName(PureWindowsPath(found[1]).as_posix(), found[2])


def load_class(name: FileName, home: Path | None, base: type) -> type:
    """`home` is the folder that the name is relative to. Without one, no file is run."""
    if home is None:
        raise InputError(f"{name} is a file, and only installed names are allowed here")
    path = (home / Path(name.file).expanduser()).resolve()
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    members = vars(_module(path))
    fitting = {k: v for k, v in members.items() if isinstance(v, type) and issubclass(v, base)}
    if name.attribute in fitting:
        return fitting[name.attribute]
    if name.attribute in members:
        raise InputError(f"{name} must be a subclass of shiftbench.{base.__name__}")
    own = [key for key, kind in fitting.items() if not kind.__module__.startswith("shiftbench.")]
    raise unknown(f"class in {name.file}", name.attribute, own)


def forget_files() -> None:
    """Makes the next use of each file read it again, so that edits are seen."""
    _module.cache_clear()
    forget_sources()


@cache
def _module(path: Path) -> ModuleType:
    """The file may import its neighbours as a script would, but no other file gets to see them."""
    sources = local_sources(path)
    identity = [source.digest for source in sources.values()]
    spec = spec_from_file_location(f"_user_{digest(str(path), identity)}", path)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    before = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        # From the source itself: cached bytecode can miss an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        for name, member in list(vars(module).items()):
            if isinstance(member, type) and issubclass(member, Options):
                member.model_rebuild()
                if not member.__module__.startswith("shiftbench."):
                    loaded_from_file(member, local_sources(path, name))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(path.parent))
        neighbours = {name.partition(".")[0] for name in sources.keys() - {"__main__"}}
        for name in sys.modules.keys() - before:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]
    return module
