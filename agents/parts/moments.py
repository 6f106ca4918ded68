"""Running means and variances."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Moments(eqx.Module):
    """The running mean and variance of each coordinate of a stream of batches."""

    mean: Float[Array, " d"]
    variance: Float[Array, " d"]
    batches: Float[Array, ""]

    @staticmethod
    def standard(width: int) -> "Moments":
        """Returns the initial moments, with mean 0 and variance 1."""
        return Moments(jnp.zeros(width), jnp.ones(width), jnp.zeros(()))

    def updated(self, batch: Float[Array, "*batch d"], min_rate: float = 0.0) -> "Moments":
        """Returns the moments after `batch`, which weighs as much as each earlier batch.

        Its weight is at least `min_rate`, so a positive `min_rate` forgets old batches.
        """
        values = jax.lax.collapse(batch, 0, -1)
        rate = jnp.maximum(1 / (self.batches + 1), min_rate)
        shift = values.mean(0) - self.mean
        variance = (1 - rate) * (self.variance + rate * shift**2) + rate * values.var(0)
        return Moments(self.mean + rate * shift, variance, self.batches + 1)

    def standardise(
        self, values: Float[Array, "*batch d"], variance_floor: float = 1e-8
    ) -> Float[Array, "*batch d"]:
        """Returns (values - mean) / standard deviation, clipped to [-10, 10]."""
        return ((values - self.mean) * jax.lax.rsqrt(self.variance + variance_floor)).clip(-10, 10)

    def unstandardise(self, standard: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        """Converts standardised values back to their original units."""
        return self.mean + standard * jnp.sqrt(self.variance + 1e-8)
