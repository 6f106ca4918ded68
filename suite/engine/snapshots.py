"""The state of work in progress, and what keeps it through an interruption."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import PyTree


class Snapshot(NamedTuple):
    """All that a run needs to carry on from between two chunks."""

    carry: PyTree
    curves: list[list[dict[str, np.ndarray]]]
    """For each seed, a point for each chunk so far."""
    clocks: tuple[float, float]
    """Seconds spent running and compiling."""


class Checkpointer(Protocol):
    """Keeps a run's snapshots for it."""

    def offer(self, snapshot: Snapshot) -> None:
        """Is called after each chunk, and may save the snapshot."""

    def load(self, like: PyTree) -> Snapshot | None:
        """The last snapshot that was saved, if there is one with these shapes."""
