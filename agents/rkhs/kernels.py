"""Kernels. Each is a function of two points, and the rest follows from that.

Points are rows, except in `expand`, which takes them as columns: it runs on thousands of points
with a few coordinates each, and a CPU vectorises along the last axis.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Point: TypeAlias = Float[Array, " m"]
Anchors: TypeAlias = Float[Array, "L m"]
Weights: TypeAlias = Float[Array, "L C"]
Columns: TypeAlias = Float[Array, "m P"]
Values: TypeAlias = Float[Array, "C P"]


class Kernel(ABC):
    """A kernel function k(x, y) of two points."""

    positive_definite: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, x: Point, y: Point) -> Float[Array, ""]: ...

    def gram(self, x: Float[Array, "n m"], y: Float[Array, "p m"]) -> Float[Array, "n p"]:
        """Returns the Gram matrix of k between the rows of `x` and the rows of `y`."""
        return jax.vmap(jax.vmap(self, (None, 0)), (0, None))(x, y)

    def expand(self, z: Anchors, alpha: Weights, x: Columns, dx: Columns) -> tuple[Values, Values]:
        """Returns g(x) and grad g(x) . dx, for the C functions g = sum_l alpha_l k(z_l, .)."""
        return jax.jvp(lambda x: alpha.T @ self.gram(z, x.T), (x,), (dx,))


@dataclass(frozen=True)
class Gaussian(Kernel):
    """The Gaussian kernel exp(-gamma |x - y|^2)."""

    gamma: float = 1.0

    def __call__(self, x: Point, y: Point) -> Float[Array, ""]:
        return jnp.exp(-self.gamma * ((x - y) ** 2).sum())

    def expand(self, z: Anchors, alpha: Weights, x: Columns, dx: Columns) -> tuple[Values, Values]:
        """Returns g(x) and grad g(x) . dx from one matrix, as grad k = 2 gamma (z - x) k."""
        # -|z - x|^2 as a single product, which leaves only the exponential to do for each pair.
        left = jnp.column_stack([2 * z, -(z * z).sum(1), -jnp.ones(len(z))])
        right = jnp.vstack([x, jnp.ones_like(x[0]), (x * x).sum(0)])
        mass, moments = _moments(z, alpha, jnp.exp(self.gamma * left @ right))
        return mass, 2 * self.gamma * (_dot(moments, dx) - mass * (x * dx).sum(0))


@dataclass(frozen=True)
class Polynomial(Kernel):
    """The polynomial kernel ((x . y + 1) / (m + 1))^degree, at most 1 on the cube [-1, 1]^m."""

    degree: int = 2

    def __call__(self, x: Point, y: Point) -> Float[Array, ""]:
        return ((x @ y + 1) / (len(x) + 1)) ** self.degree

    def expand(self, z: Anchors, alpha: Weights, x: Columns, dx: Columns) -> tuple[Values, Values]:
        """Returns g(x) and grad g(x) . dx, both from the kernel matrix of one degree less."""
        scale = len(x) + 1
        mass, moments = _moments(z, alpha / scale, ((z @ x + 1) / scale) ** (self.degree - 1))
        return mass + _dot(moments, x), self.degree * _dot(moments, dx)


@dataclass(frozen=True)
class Linear(Kernel):
    """The linear kernel x . y / m, for points with m coordinates."""

    def __call__(self, x: Point, y: Point) -> Float[Array, ""]:
        return x @ y / len(x)


@dataclass(frozen=True)
class Laplacian(Kernel):
    """The Laplacian kernel exp(-gamma |x - y|_1)."""

    gamma: float = 1.0

    def __call__(self, x: Point, y: Point) -> Float[Array, ""]:
        return jnp.exp(-self.gamma * jnp.abs(x - y).sum())


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """The sigmoid kernel tanh(slope x . y + 1). It is indefinite, so it has no RKHS."""

    positive_definite: ClassVar[bool] = False
    slope: float = 1.0

    def __call__(self, x: Point, y: Point) -> Float[Array, ""]:
        return jnp.tanh(self.slope * x @ y + 1)


def mahalanobis_gram(
    x: Float[Array, "n d"], y: Float[Array, "p d"], precision: Float[Array, " d"]
) -> Float[Array, "n p"]:
    """Returns the Gram matrix of exp(-(x - y)' diag(precision) (x - y) / 2), Eq. 3 of RSA2C."""
    # Far from the origin, the three terms would cancel to rounding error.
    x, y = x - y[0], y - y[0]
    scaled = x * precision
    squared = (scaled * x).sum(1, keepdims=True) + (y * y) @ precision - 2 * scaled @ y.T
    return jnp.exp(-0.5 * jnp.maximum(squared, 0))


def _moments(
    z: Anchors, alpha: Weights, matrix: Float[Array, "L P"]
) -> tuple[Values, Float[Array, "m C P"]]:
    """Returns sum_l alpha_l matrix_l and sum_l alpha_l z_l matrix_l, from one product."""
    weights = jnp.pad(z.T, ((1, 0), (0, 0)), constant_values=1)[:, None] * alpha.T
    sums = weights @ matrix
    mass, moments = jnp.split(sums, [1])
    return mass[0], moments


def _dot(moments: Float[Array, "m C P"], x: Columns) -> Values:
    return (moments * x[:, None]).sum(0)
