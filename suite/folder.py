"""A result folder on disk. Every file appears whole or not at all; docs/results.md has the map."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar
from uuid import uuid4

import numpy as np
import safetensors.numpy
from filelock import FileLock
from safetensors import SafetensorError

from shiftbench.suite.errors import InputError
from shiftbench.suite.records import FORMAT, Condition, Deployment, Entry, Failure, Stored

AnyStored = TypeVar("AnyStored", bound=Stored)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_record(path: Path, record: Stored) -> None:
    write_atomically(path, record.model_dump_json().encode())


def read_record(path: Path, kind: type[AnyStored]) -> AnyStored:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            return kind.model_validate(fields)
    except (OSError, ValueError, KeyError, TypeError):
        raise _damaged(path) from None
    raise InputError(
        f"{path} has format {fields['format']}, and this release reads up to {FORMAT}; "
        "upgrade shiftbench"
    )


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(ordered))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, SafetensorError):
        raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged; remove it and run the scenario again")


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

    def deployment(self, condition: Condition) -> Path:
        return self.path / "deployments" / f"{condition.id}.json"

    def failure(self, condition: Condition) -> Path:
        return self.path / "failures" / f"{condition.id}.json"

    def missing(self, conditions: list[Condition]) -> list[Condition]:
        return [each for each in conditions if not self.deployment(each).exists()]

    def finished(self, conditions: list[Condition]) -> bool:
        return self.trained and not self.missing(conditions)

    def fail(self, conditions: list[Condition], failure: Failure) -> None:
        """Records `failure` for each of the conditions that has no result."""
        for condition in self.missing(conditions):
            write_record(self.failure(condition), failure)

    def outcome(self, condition: Condition) -> Deployment | Failure:
        if self.missing([condition]) and self.failure(condition).exists():
            return read_record(self.failure(condition), Failure)
        return read_record(self.deployment(condition), Deployment)

    def lock(self) -> FileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / ".lock")


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def page(self) -> Path:
        return self.path / "report" / "index.html"

    def run(self, entry: Entry) -> RunFolder:
        return RunFolder(self.path / "runs" / entry.run)

    def entries(self) -> list[Entry]:
        return [read_record(path, Entry) for path in sorted(self.path.glob("entries/[!.]*.json"))]

    def create(self) -> None:
        try:
            (self.path / "entries").mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path / "entries").close()
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None

    def publish(self, entry: Entry) -> None:
        """Puts an entry in the tables. Earlier conditions of the same run stay in them."""
        path = self._entry(entry)
        with FileLock(self.path / ".lock"):
            earlier = read_record(path, Entry) if path.exists() else None
            if earlier and earlier.run == entry.run:
                conditions = {each.slot: each for each in earlier.conditions + entry.conditions}
                named = dict.fromkeys(earlier.named_settings + entry.named_settings)
                merged = {"conditions": list(conditions.values()), "named_settings": list(named)}
                entry = entry.model_copy(update=merged)
            if entry != earlier:
                write_record(path, entry)

    def withdraw(self, entry: Entry) -> None:
        """Takes an entry out of the tables. Its run is kept."""
        self._entry(entry).unlink(missing_ok=True)

    def _entry(self, entry: Entry) -> Path:
        return self.path / "entries" / f"{entry.slot}.json"
