"""Turns NaN and infinity into a failed run, before they can reach a table."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree


class DivergedError(ArithmeticError):
    """Training or deployment produced a number that is not finite."""


def require_finite(tree: PyTree, when: str) -> None:
    for path, leaf in jax.tree.leaves_with_path(eqx.filter(tree, eqx.is_inexact_array)):
        if not np.isfinite(np.asarray(leaf)).all():
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            raise DivergedError(f"{name} is not finite {when}")


class InvalidActionError(DivergedError):
    """A policy chose an action that its task's action space does not hold."""

    def __init__(self, rule: str, when: str) -> None:
        super().__init__(f"an action is not {rule} {when}")
