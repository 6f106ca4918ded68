"""Saves a run in progress now and then, so that it can carry on after any interruption."""

import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from shiftbench.suite.engine.snapshots import Snapshot
from shiftbench.suite.store.folder import DamagedError, read_arrays, write_arrays

MOST_TIME_SHARE = 0.05
"""The largest share of a run's time that writing checkpoints may take."""


class Checkpoints:
    def __init__(
        self, path: Path, interval: float, urgent: Callable[[], bool] = lambda: False
    ) -> None:
        self.path, self._interval, self._urgent = path, interval, urgent
        self._due = time.monotonic() + interval

    def offer(self, snapshot: Snapshot) -> None:
        """Saves the snapshot if the last one is old enough, or if the process is about to end."""
        if (began := time.monotonic()) < self._due and not self._urgent():
            return
        leaves = jax.tree.leaves(snapshot.carry)
        arrays = {f"carry/{index}": _plain(leaf) for index, leaf in enumerate(leaves)}
        for name in snapshot.curves[0][0]:
            values = [[point[name] for point in curve] for curve in snapshot.curves]
            arrays[f"curve/{name}"] = np.array(values)
        write_arrays(self.path, arrays | {"clocks": np.array(snapshot.clocks)})
        self._due = time.monotonic()
        self._due += max(self._interval, (self._due - began) / MOST_TIME_SHARE)

    def load(self, like: PyTree) -> Snapshot | None:
        """The saved snapshot, or None if there is no usable one: the run then starts again."""
        try:
            arrays = read_arrays(self.path)
        except DamagedError:
            return None
        leaves, structure = jax.tree.flatten(like)
        saved = [arrays.get(f"carry/{index}", np.empty((0, 0))) for index in range(len(leaves))]
        if [np.shape(each) for each in saved] != [_plain(leaf).shape for leaf in leaves]:
            return None
        columns = {k.removeprefix("curve/"): v for k, v in arrays.items() if k.startswith("curve/")}
        seeds, points = columns["steps"].shape
        curves = [
            [{name: column[seed, at] for name, column in columns.items()} for at in range(points)]
            for seed in range(seeds)
        ]
        carry = jax.tree.unflatten(structure, map(_like, leaves, saved))
        return Snapshot(carry, curves, tuple(arrays["clocks"].tolist()))


def _is_key(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Array) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _like(leaf: Array, saved: np.ndarray) -> Array:
    # A copy: the array is donated, and must not be memory that NumPy owns.
    data = jnp.array(saved, copy=True)
    return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf)) if _is_key(leaf) else data
