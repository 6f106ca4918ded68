"""Least-squares steps for RSA2C's two critics, on features that are orthonormal in the RKHS."""

from collections.abc import Callable

import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float


def compatible_critic(
    features: Float[Array, "n q"],
    noise: Float[Array, "n A"],
    advantage: Float[Array, " n"],
    ridge: float,
) -> Float[Array, "q A"]:
    """Fits A(s, a) = noise . g(s) by ridge regression (Eq. 5). Then g is the natural gradient.

    The noise has unit covariance, so all action dimensions share one q x q Fisher matrix. For a
    single action that is the sample's own.
    """
    scale = jnp.sqrt((noise**2).mean(1, keepdims=True))
    return preconditioner(scale * features, ridge)(
        projected_gradient(features, advantage[:, None] * noise)
    )


def kl_step(change: Float[Array, "n A"], kl: Float[Array, ""]) -> Float[Array, ""]:
    """Returns the step size along `change` that moves a Gaussian by a mean KL divergence `kl`.

    `change` is a shift of the Gaussian's mean, in standard deviations.
    """
    return jnp.sqrt(2 * kl / ((change**2).sum(1).mean() + 1e-20))


def projected_gradient(
    features: Float[Array, "n q"], signal: Float[Array, "n C"]
) -> Float[Array, "q C"]:
    """Returns the mean of features times signal: a functional gradient on the dictionary."""
    return (signal.T @ features).T / len(features)


def preconditioner(features: Float[Array, "n q"], ridge: float) -> Callable[[Array], Array]:
    """Returns a function that multiplies by the inverse of the regularised second moment."""
    moment = features.T @ features / len(features)
    factor = cho_factor(moment + ridge * jnp.eye(len(moment)), lower=True)
    return lambda gradient: cho_solve(factor, gradient)
