"""Sparse dictionaries by approximate linear dependence (ALD)."""

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rkhs.kernels import mahalanobis_gram


class Sparse(eqx.Module):
    """A kernel expansion, with the whitener L^-1 of its dictionary's Gram matrix L L'."""

    function: Expansion
    whitener: Float[Array, "q q"]

    @staticmethod
    def empty(capacity: int, width: int, outputs: int) -> "Sparse":
        centres, weights = jnp.zeros((capacity, width)), jnp.zeros((capacity, outputs))
        function = Expansion(centres, weights, jnp.ones(width), jnp.zeros(capacity, bool))
        return Sparse(function, jnp.zeros((capacity, capacity)))

    def features(self, states: Float[Array, "n d"]) -> Float[Array, "n q"]:
        """Returns the features L^-1 k(c, s) of each state.

        They are orthonormal in the RKHS, so a ridge penalty on their weights is the RKHS norm.
        """
        return self.function.kernel_values(states) @ self.whitener.T

    def plus(self, change: Float[Array, "q C"]) -> "Sparse":
        """Returns the sum of this function and the function `features(s) @ change`."""
        weights = self.function.weights + (change.T @ self.whitener).T
        return Sparse(replace(self.function, weights=weights), self.whitener)


class _Pivoting(NamedTuple):
    """The state of a pivoted Cholesky factorisation."""

    size: Int[Array, ""]
    rows: Float[Array, "q pool"]
    residual: Float[Array, " pool"]
    """Each candidate's squared RKHS distance from the span of the picks: the ALD test."""
    picks: Int[Array, " q"]


def sparsify(
    f: Expansion, states: Float[Array, "n d"], precision: Float[Array, " d"], tolerance: float
) -> Sparse:
    """Approximates `f` on a new dictionary, chosen from its centres and `states`.

    The result has the new `precision` and interpolates f at the new centres; for an unchanged
    kernel that is the RKHS projection.

    Appendix A of RSA2C admits states one by one until the dictionary is full, after which it
    cannot follow the policy. This is pivoted Cholesky over the whole pool instead. An old centre
    counts double and stays down to a quarter of the tolerance, so the dictionary changes slowly.
    """
    capacity = len(f.live)
    pool = jnp.concatenate([f.centres, states])
    old = jnp.arange(len(pool)) < capacity
    gram = mahalanobis_gram(pool, pool, precision)

    def score(residual: Array) -> Array:
        passes = residual > jnp.where(old, tolerance / 4, tolerance)
        return jnp.where(passes, residual * (1 + old), 0)

    def pivot(at: _Pivoting) -> _Pivoting:
        pick = score(at.residual).argmax()
        row = (gram[pick] - at.rows[:, pick] @ at.rows) / jnp.sqrt(at.residual[pick])
        residual = (at.residual - row**2).at[pick].set(0)
        return _Pivoting(
            at.size + 1, at.rows.at[at.size].set(row), residual, at.picks.at[at.size].set(pick)
        )

    start = _Pivoting(
        size=jnp.zeros((), int),
        rows=jnp.zeros((capacity, len(pool)), gram.dtype),
        residual=jnp.concatenate([f.live, jnp.ones(len(states), gram.dtype)]),
        picks=jnp.zeros(capacity, int),
    )
    end = jax.lax.while_loop(
        lambda at: (at.size < capacity) & score(at.residual).any(), pivot, start
    )

    live = jnp.arange(capacity) < end.size
    root = jnp.where(live[:, None] & live, end.rows[:, end.picks].T, jnp.eye(capacity))
    whitener = solve_triangular(root, jnp.diag(live.astype(root.dtype)), lower=True)
    centres = pool[end.picks]
    weights = whitener.T @ (whitener @ f(centres))
    return Sparse(Expansion(centres, weights, precision, live), whitener)
