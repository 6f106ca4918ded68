"""Shapley values of a kernel expansion (RKHS-SHAP)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftbench.agents.rkhs.expansion import Expansion


def marginal_shapley(
    f: Expansion,
    states: Float[Array, "n d"],
    background: Float[Array, "B d"],
    nodes: int | None = None,
) -> Float[Array, "n d"]:
    """Attributions of a scalar f in the KME game, v(C) = mean_b f(s in C, b outside C).

    This is Eq. 1a of RSA2C, without the sum over 2^d coalitions of its Eq. 11. The kernel is a
    product over coordinates, so v is a sum of games prod_{i in C} a_i prod_{i not in C} b_i, and
    for those

        phi_i = (a_i - b_i) int_0^1 prod_{l != i} (t a_l + (1 - t) b_l) dt.

    Gauss-Legendre quadrature with the default of ceil(d / 2) `nodes` gives the integral exactly.
    """
    (weights,) = f.weights.T
    roots, masses = np.polynomial.legendre.leggauss(nodes or (states.shape[1] + 1) // 2)
    rule = jnp.asarray(np.stack([(roots + 1) / 2, masses / 2], 1), weights.dtype)

    def factors(points: Array) -> Float[Array, "d points q"]:
        """Floored, so that leaving one out of the product can be a division."""
        offsets = points.T[:, :, None] - f.centres.T[:, None]
        return jnp.exp(-0.5 * f.precision[:, None, None] * offsets**2).clip(min=1e-30)

    absent = factors(background)

    def explain(state: Array) -> Array:
        present = factors(state[None])

        def at_node(node: Array) -> Array:
            mixed = node[0] * present + (1 - node[0]) * absent
            terms = (present - absent) / mixed * (weights * mixed.prod(0))
            return node[1] * terms.sum((1, 2)) / len(background)

        return jax.lax.map(at_node, rule).sum(0)

    return jax.lax.map(explain, states)
