"""A result folder on disk. Every file appears whole or not at all; docs/results.md has the map."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar
from uuid import uuid4

import numpy as np
import safetensors.numpy
from filelock import FileLock
from safetensors import SafetensorError, safe_open

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.settings import digest
from shiftbench.suite.store.base import FORMAT, Stored
from shiftbench.suite.store.ladders import Ladder
from shiftbench.suite.store.records import (
    Condition,
    Deployment,
    Entry,
    Failure,
    References,
    Run,
)

log = logging.getLogger(__name__)

AnyStored = TypeVar("AnyStored", bound=Stored)


class DamagedError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged; run its scenario again to replace it")


class StorageError(InputError):
    """The folder cannot be written to. No run is at fault, so none is recorded as failed."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write to {path}: {error.strerror}") from None


def write_atomically(path: Path, content: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f".{uuid4().hex}.partial")
        try:
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def write_record(path: Path, record: Stored) -> None:
    write_atomically(path, record.model_dump_json().encode())


def read_record(path: Path, kind: type[AnyStored]) -> AnyStored:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            return kind.model_validate(fields)
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise DamagedError(path) from None
    raise InputError(
        f"{path} has format {fields['format']}, and this release reads up to {FORMAT}; "
        "upgrade shiftbench"
    )


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(ordered))


def read_arrays(path: Path, header_only: bool = False) -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in ([] if header_only else file.keys())}
    except (OSError, SafetensorError):
        raise DamagedError(path) from None


def _set_aside_if_damaged(path: Path, read: Callable[[Path], object]) -> None:
    try:
        if path.exists():
            read(path)
    except DamagedError:
        log.warning("%s is damaged. It is set aside, and its work is done again.", path)
        with writing(path):
            path.replace(path.with_name(f"{path.name}.damaged"))


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def policy(self) -> Path:
        return self.path / "policy.safetensors"

    @property
    def curve(self) -> Path:
        return self.path / "curve.safetensors"

    @property
    def trained(self) -> bool:
        return all(path.exists() for path in (self.record, self.policy, self.curve))

    def checkpoint(self, batch: str) -> Path:
        """The checkpoint of seeds that train together, which the first one's folder holds."""
        return self.path / f"checkpoint-{batch}.safetensors"

    def adversary(self, condition: Condition) -> Path:
        """The checkpoint of an adversary in training."""
        return self.path.joinpath("deployments", f"{condition.id}.safetensors")

    def deployment(self, condition: Condition) -> Path:
        return self.path.joinpath("deployments", f"{condition.id}.json")

    def failure(self, condition: Condition) -> Path:
        return self.path.joinpath("failures", f"{condition.id}.json")

    def missing(self, conditions: list[Condition]) -> list[Condition]:
        return [each for each in conditions if not self.deployment(each).exists()]

    def finished(self, conditions: list[Condition]) -> bool:
        return self.trained and not self.missing(conditions)

    def settled(self, condition: Condition) -> bool:
        return self.deployment(condition).exists() or self.failure(condition).exists()

    def fail(self, conditions: list[Condition], failure: Failure) -> None:
        """Records `failure` for each of the conditions that has no result."""
        for condition in self.missing(conditions):
            write_record(self.failure(condition), failure)

    def store(self, condition: Condition, outcome: Deployment | Failure) -> None:
        if isinstance(outcome, Failure):
            self.fail([condition], outcome)
        else:
            write_record(self.deployment(condition), outcome)
            self.failure(condition).unlink(missing_ok=True)

    def outcome(self, condition: Condition) -> Deployment | Failure:
        try:
            return read_record(self.deployment(condition), Deployment)
        except DamagedError:
            if not (self.missing([condition]) and self.failure(condition).exists()):
                raise
        return read_record(self.failure(condition), Failure)

    def set_aside_damage(self, conditions: list[Condition]) -> None:
        if not self.path.exists():
            return
        _set_aside_if_damaged(self.record, partial(read_record, kind=Run))
        for path in self.policy, self.curve:
            _set_aside_if_damaged(path, partial(read_arrays, header_only=True))
        for condition in conditions:
            _set_aside_if_damaged(self.deployment(condition), partial(read_record, kind=Deployment))

    def forget_deployments(self) -> None:
        """Before a new policy takes the place of a lost one, which it need not equal."""
        shutil.rmtree(self.path / "deployments", ignore_errors=True)

    def tidy(self) -> None:
        """Removes what interruptions left. Hold the lock."""
        spent = self.path.glob("checkpoint-*") if self.trained else ()
        for path in [*self.path.rglob(".*.partial"), *spent]:
            path.unlink(missing_ok=True)

    def lock(self) -> FileLock:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / ".lock").touch()
        return FileLock(self.path / ".lock")


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report"

    @property
    def exists(self) -> bool:
        return (self.path / "entries").is_dir()

    def require_results(self) -> None:
        if not self.exists:
            problem = "holds no results" if self.path.is_dir() else "is not a folder or a file"
            raise InputError(f"{self.path} {problem}")

    def run(self, entry: Entry) -> RunFolder:
        return RunFolder(self.path.joinpath("runs", entry.run))

    def entries(self) -> list[Entry]:
        return [read_record(path, Entry) for path in self._records("entries")]

    def references(self) -> list[References]:
        return [read_record(path, References) for path in self._records("references")]

    def references_file(self, name: str) -> Path:
        return self.path / "references" / f"{name}.json"

    def ladders(self) -> list[Ladder]:
        """The ladders that runs here have met, and then those that were calibrated here."""
        met = [ladder for entry in self.entries() for ladder in entry.ladders]
        return met + [read_record(path, Ladder) for path in self._records("ladders")]

    def ladder_file(self, ladder: Ladder) -> Path:
        return self.path / "ladders" / f"{ladder.slot}.json"

    def create(self) -> None:
        with writing(self.path):
            (self.path / "entries").mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path / "entries").close()

    def set_aside_damage(self) -> None:
        for name, kind in ("entries", Entry), ("references", References), ("ladders", Ladder):
            for path in self._records(name):
                _set_aside_if_damaged(path, partial(read_record, kind=kind))

    def rivals(self, entry: Entry) -> list[Entry]:
        """The entries that stand in the same slot now."""
        return list(self._in_slot(entry).values())

    def publish(self, entry: Entry) -> None:
        """Puts an entry in the tables, in place of those that it outdates.

        Conditions that its scenario ran earlier on the same run stay in them.
        """
        with writing(self.path), FileLock(self.path / ".lock"):
            standing = self._in_slot(entry)
            path = next((at for at, e in standing.items() if e.owner == entry.owner), None)
            earlier = standing.pop(path) if path else None
            if earlier and earlier.run == entry.run:
                kept = list(filter(self.run(entry).settled, earlier.conditions))
                entry = earlier.model_copy(update={"conditions": kept}).including(entry)
            if not earlier or entry.model_dump() != earlier.model_dump():
                first = self.path / "entries" / f"{entry.slot}.json"
                further = first.with_suffix("") / f"{digest(entry.owner)}.json"
                write_record(path or (further if first in standing else first), entry)
            for outdated in (at for at, other in standing.items() if entry.displaces(other)):
                outdated.unlink()

    def withdraw(self, entry: Entry) -> None:
        """Takes an entry out of the tables. Its run is kept."""
        with writing(self.path), FileLock(self.path / ".lock"):
            for path, standing in self._in_slot(entry).items():
                if (standing.owner, standing.run) == (entry.owner, entry.run):
                    path.unlink()

    def _in_slot(self, entry: Entry) -> dict[Path, Entry]:
        paths = [
            self.path / "entries" / f"{entry.slot}.json",
            *self._records(f"entries/{entry.slot}"),
        ]
        return {path: read_record(path, Entry) for path in paths if path.exists()}

    def _records(self, name: str) -> list[Path]:
        return sorted((self.path / name).rglob("[!.]*.json"))
