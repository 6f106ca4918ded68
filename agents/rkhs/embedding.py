"""Functions in reproducing kernel Hilbert spaces, paired with kernel mean embeddings."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftbench.agents.rkhs.kernels import Kernel


class KernelFunctions(eqx.Module):
    """Holds C functions g_d = sum_l alpha_ld k_d(z_l, .) for each of R kernels, on anchors z."""

    kernels: tuple[Kernel, ...] = eqx.field(static=True)
    anchors: Float[Array, "L m"]
    weights: Float[Array, "R L C"]

    def __call__(self, point: Float[Array, " m"]) -> Float[Array, " D"]:
        rows = jnp.stack([kernel.gram(point[None], self.anchors) for kernel in self.kernels])
        return (rows @ self.weights).ravel()

    def grams(self) -> Float[Array, "R L L"]:
        """Returns each kernel's Gram matrix on the anchors."""
        return jnp.stack([kernel.gram(self.anchors, self.anchors) for kernel in self.kernels])

    def with_anchors(self, fresh: Float[Array, "F m"]) -> "KernelFunctions":
        """Returns the same functions, with zero weight on the added anchors `fresh`.

        By the reproducing property, the derivative of a loss for the weight of k(y, .) is its
        functional gradient evaluated at y. So this is how that gradient is sampled at `fresh`.
        """
        weights = jnp.pad(self.weights, ((0, 0), (0, len(fresh)), (0, 0)))
        return KernelFunctions(self.kernels, jnp.concatenate([self.anchors, fresh]), weights)

    def along(
        self, x: Float[Array, "m *points"], dx: Float[Array, "m *points"]
    ) -> tuple[Float[Array, "D *points"], Float[Array, "D *points"]]:
        """Returns g_d(x) and the directional derivative grad g_d(x) . dx, for all D functions."""
        columns = x.reshape(len(x), -1), dx.reshape(len(x), -1)
        parts = [
            kernel.expand(self.anchors, alpha, *columns)
            for kernel, alpha in zip(self.kernels, self.weights, strict=True)
        ]
        value, slope = (jnp.concatenate(part) for part in zip(*parts, strict=True))
        return value.reshape(-1, *x.shape[1:]), slope.reshape(-1, *x.shape[1:])


def embed(
    g: KernelFunctions, sample: Float[Array, "m K B"], share: Float[Array, "K B"]
) -> tuple[Float[Array, "D B"], Float[Array, "D B"]]:
    """Returns the two summaries in Eq. 6 of SKARL, for B measures nu = sum_j share_j delta(x_j).

    f_d = <g_d, mu_nu> = E g_d(x), and its Lions direction c_d = E grad g_d(x) . (E x - x).
    """
    centre = (sample * share).sum(1, keepdims=True)
    value, slope = g.along(sample, centre - sample)
    return (value * share).sum(1), (slope * share).sum(1)


def embed_others(
    g: KernelFunctions,
    points: Float[Array, "m *batch N"],
    counted: Bool[Array, "*batch N"] | None = None,
) -> tuple[Float[Array, "D *batch N"], Float[Array, "D *batch N"]]:
    """For each of N points, computes `embed` of the uniform measure on the others, in O(N).

    Where `counted` is given, the measure leaves out the points at which it is false.
    """

    def total(values: Array) -> Array:
        return values.sum(-1, keepdims=True) - values

    def others(values: Array) -> Array:
        if counted is None:
            return total(values) / max(values.shape[-1] - 1, 1)
        return total(values * counted) / jnp.maximum(total(counted), 1)

    value, radial = g.along(points, points)
    towards_centre = sum(
        others(g.along(points, jnp.zeros_like(points).at[axis].set(1))[1]) * others(points[axis])
        for axis in range(len(points))
    )
    return others(value), towards_centre - others(radial)
