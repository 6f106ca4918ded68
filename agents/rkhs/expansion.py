"""A function as a weighted sum of Gaussian kernels over a dictionary of fixed capacity."""

import equinox as eqx
from jaxtyping import Array, Bool, Float

from shiftbench.agents.rkhs.kernels import mahalanobis_gram


class Expansion(eqx.Module):
    """The function f(s) = sum_j weights_j exp(-(s - c_j)' diag(precision) (s - c_j) / 2)."""

    centres: Float[Array, "q d"]
    weights: Float[Array, "q C"]
    """Each centre's weight in each of the C outputs. It is zero where the centre is not live."""
    precision: Float[Array, " d"]
    live: Bool[Array, " q"]
    """Whether each slot of the dictionary holds a centre."""

    def kernel_values(self, states: Float[Array, "n d"]) -> Float[Array, "n q"]:
        """Returns the kernel's value between each state and each centre."""
        return mahalanobis_gram(states, self.centres, self.precision)

    def __call__(self, states: Float[Array, "n d"]) -> Float[Array, "n C"]:
        return self.kernel_values(states) @ self.weights
