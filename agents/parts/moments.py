"""Running means and variances."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Moments(eqx.Module):
    mean: Float[Array, " d"]
    variance: Float[Array, " d"]
    batches: Float[Array, ""]

    @staticmethod
    def standard(width: int) -> "Moments":
        return Moments(jnp.zeros(width), jnp.ones(width), jnp.zeros(()))

    def including(self, batch: Float[Array, "*batch d"], least_rate: float = 0.0) -> "Moments":
        """All batches weigh the same, until the newest's share would fall below `least_rate`."""
        values = jax.lax.collapse(batch, 0, -1)
        rate = jnp.maximum(1 / (self.batches + 1), least_rate)
        shift = values.mean(0) - self.mean
        variance = (1 - rate) * (self.variance + rate * shift**2) + rate * values.var(0)
        return Moments(self.mean + rate * shift, variance, self.batches + 1)

    def standardise(
        self, values: Float[Array, "*batch d"], variance_floor: float = 1e-8
    ) -> Float[Array, "*batch d"]:
        return ((values - self.mean) * jax.lax.rsqrt(self.variance + variance_floor)).clip(-10, 10)

    def restore(self, standard: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        return self.mean + standard * jnp.sqrt(self.variance + 1e-8)
