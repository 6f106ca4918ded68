"""The Nystrom projection of a function onto the span of a few landmarks."""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int


def project(
    gram: Float[Array, "n n"],
    keep: Int[Array, " L"],
    values: Float[Array, "n C"],
    tikhonov: float,
    jitter: float = 1e-4,
) -> Float[Array, "L C"]:
    """Returns the weights of argmin_f mean (f(x) - values)^2 + tikhonov |f|^2 (Eq. 9 of SKARL).

    f ranges over the span of k(x_l, .) for l in `keep`. The printed pseudo-inverse of the normal
    equations is 8% off in float32, so the span is whitened and the fit solved by QR. `jitter`
    keeps the whitening defined where landmarks are linearly dependent.
    """
    identity = jnp.eye(len(keep), dtype=gram.dtype)
    root = jnp.linalg.cholesky(gram[keep][:, keep] + jitter * identity)
    basis = solve_triangular(root, gram[keep], lower=True).T
    penalty = jnp.sqrt(tikhonov * len(gram)) * identity
    # Factorising the values alongside gives Q' values without ever forming Q.
    system = jnp.block([[basis, values], [penalty, jnp.zeros_like(values[: len(keep)])]])
    r = jnp.linalg.qr(system, mode="r")[: len(keep)]
    return solve_triangular(root.T, solve_triangular(r[:, : len(keep)], r[:, len(keep) :]))
