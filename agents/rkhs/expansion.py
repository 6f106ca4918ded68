"""A function as a weighted sum of Gaussian bumps over a dictionary of fixed capacity."""

import equinox as eqx
from jaxtyping import Array, Bool, Float

from shiftbench.agents.rkhs.kernels import mahalanobis_gram


class Expansion(eqx.Module):
    """f(s) = sum_j weights_j exp(-(s - c_j)' diag(precision) (s - c_j) / 2), with C outputs."""

    centres: Float[Array, "q d"]
    weights: Float[Array, "q C"]
    """Zero where the centre is not live."""
    precision: Float[Array, " d"]
    live: Bool[Array, " q"]

    def bumps(self, states: Float[Array, "n d"]) -> Float[Array, "n q"]:
        return mahalanobis_gram(states, self.centres, self.precision)

    def __call__(self, states: Float[Array, "n d"]) -> Float[Array, "n C"]:
        return self.bumps(states) @ self.weights
