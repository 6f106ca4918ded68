"""Shapley values of a kernel expansion (RKHS-SHAP), without a sum over 2^d coalitions."""

from collections.abc import Callable
from functools import partial
from math import ceil, comb
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rkhs.kernels import mahalanobis_gram

States: TypeAlias = Float[Array, "n d"]
Background: TypeAlias = Float[Array, "B d"]
Game: TypeAlias = Callable[[Float[Array, " d"]], Float[Array, " n"]]
"""A function from a coalition, as a vector of ones and zeros, to its value at each state."""

ENUMERATE_UP_TO = 10
_BLOCK_FLOATS = 2**15


class Attributions(NamedTuple):
    """The Shapley values that `rkhs_shap` returns, with their base value and standard errors."""

    values: Float[Array, "n d"]
    """The Shapley value of each coordinate at each state. A row sums to f(state) - `base`."""
    base: Float[Array, ""]
    """The mean of the explained function over the background."""
    standard_error: Float[Array, "n d"]
    """The standard error of each sampled Shapley value. It is zero where nothing was sampled."""


def rkhs_shap(
    centres: ArrayLike,
    weights: ArrayLike,
    precision: ArrayLike,
    states: ArrayLike,
    background: ArrayLike,
    *,
    method: Literal["kme", "cme"] = "kme",
    nodes: int | None = None,
    pairs: int | None = None,
    ridge: float = 1e-3,
    key: PRNGKeyArray | None = None,
) -> Attributions:
    """Explains f(s) = sum_j weights_j exp(-sum_i precision_i (s_i - centres_ji)^2 / 2).

    `centres` is (q, d), `weights` (q,), `precision` a scalar or (d,), `states` (n, d) and
    `background` (B, d). With "kme", absent coordinates come from the background whatever the
    present ones are, and the result is exact unless `nodes` is under d / 2. With "cme", they are
    conditioned on the present ones; up to d = 10 that is exact, and beyond it, or if `pairs` is
    given, it is estimated from that many pairs of coalitions (by default 20 d).
    """
    c, w, p, s, b = (
        jnp.asarray(x, float) for x in (centres, weights, precision, states, background)
    )
    if method not in ("kme", "cme"):
        raise ValueError(f"method must be 'kme' or 'cme', not {method!r}")
    if not (
        c.ndim == s.ndim == b.ndim == 2
        and c.shape[1] == s.shape[1] == b.shape[1]
        and w.shape == c.shape[:1]
        and p.shape in ((), c.shape[1:])
        and len(b)
    ):
        raise ValueError(
            "expected centres (q, d), weights (q,), precision () or (d,), states (n, d) and "
            f"background (B, d), not {c.shape}, {w.shape}, {p.shape}, {s.shape} and {b.shape}"
        )
    d = c.shape[1]
    if pairs is not None and pairs < 2 * d:
        raise ValueError(f"pairs must be at least 2 d = {2 * d}, not {pairs}")
    return _attributions(c, w, p, s, b, ridge, key, method, nodes, pairs)


@partial(jax.jit, static_argnames=("method", "nodes", "pairs"))
def _attributions(
    centres: Array,
    weights: Array,
    precision: Array,
    states: States,
    background: Background,
    ridge: float,
    key: PRNGKeyArray | None,
    method: str,
    nodes: int | None,
    pairs: int | None,
) -> Attributions:
    (size, d), error = centres.shape, jnp.zeros_like(states)
    f = Expansion(centres, weights[:, None], jnp.broadcast_to(precision, d), jnp.ones(size, bool))
    game = conditional_game(f, states, background, ridge)
    if method == "kme":
        values = marginal_shapley(f, states, background, nodes)
    elif d == 1 or (pairs is None and d <= ENUMERATE_UP_TO):
        values = enumerated_shapley(game, d)
    else:
        key = jax.random.key(0) if key is None else key
        values, error = sampled_shapley(game, d, key, pairs or 20 * d)
    return Attributions(values, f(background).mean(), error)


def marginal_shapley(
    f: Expansion, states: States, background: Background, nodes: int | None = None
) -> Float[Array, "n d"]:
    """Returns the Shapley values of RSA2C's KME game (Eq. 1a), mean_b f(s in C, b outside C).

    The kernel is a product over coordinates, so v is a sum of games of the form
    prod_{i in C} a_i prod_{i not in C} b_i, and for those

        phi_i = (a_i - b_i) int_0^1 prod_{l != i} (t a_l + (1 - t) b_l) dt.

    Gauss-Legendre quadrature with ceil(d / 2) nodes gives the integral exactly.
    """
    (size, d), exact = f.centres.shape, (states.shape[1] + 1) // 2
    roots, masses = np.polynomial.legendre.leggauss(min(nodes or exact, exact))
    t, mass = (jnp.asarray(each, f.weights.dtype) for each in ((roots + 1) / 2, masses / 2))

    def of_block(block: tuple[Float[Array, "q d"], Float[Array, "q 1"]]) -> Array:
        centres, weights = block

        def factors(point: Array) -> Float[Array, "d q"]:
            """Returns each coordinate's kernel factor, floored so that it can be divided out."""
            squared = f.precision[:, None] * (point[:, None] - centres.T) ** 2
            return jnp.exp(-0.5 * squared).clip(min=1e-30)

        def explain(state: Array) -> Array:
            def add(total: Array, absent: Array) -> tuple[Array, None]:
                mixed = t[:, None, None] * present + (1 - t[:, None, None]) * absent
                products = mass[:, None] * mixed.prod(1)
                return total + (present - absent) * (products[:, None] / mixed).sum(0), None

            present = factors(state)
            return jax.lax.scan(add, jnp.zeros_like(present), absents)[0] @ weights[:, 0]

        absents = jax.vmap(factors)(background)
        return jax.lax.map(explain, states)

    # Centres go a block at a time, so that the innermost loop stays in a CPU's cache.
    count = ceil(size / max(_BLOCK_FLOATS // (d * len(t)), 32))
    spare = (0, -size % count), (0, 0)
    blocks = [jnp.pad(x, spare).reshape(count, -1, x.shape[1]) for x in (f.centres, f.weights)]
    return jax.lax.map(of_block, tuple(blocks)).sum(0) / len(background)


def conditional_game(f: Expansion, states: States, background: Background, ridge: float) -> Game:
    """Returns the CME game v(C) = sum_b alpha_b f(s in C, b outside C), Eq. 1b of RSA2C.

    alpha = (K_C + B ridge I)^-1 k_C(b, s) conditions the absent block on the present one (Eq. 10
    has them the other way round). It shrinks away from the background, so the mass that it lacks
    is spread evenly; without that the attributions would not add up.
    """
    size = len(background)

    def value(coalition: Array) -> Array:
        present, absent = f.precision * coalition, f.precision * (1 - coalition)
        gram = mahalanobis_gram(background, background, present) + size * ridge * jnp.eye(size)
        alpha = cho_solve(cho_factor(gram), mahalanobis_gram(background, states, present))
        alpha += (1 - alpha.sum(0)) / size
        imputed = alpha.T @ mahalanobis_gram(background, f.centres, absent)
        return (imputed * mahalanobis_gram(states, f.centres, present)) @ f.weights[:, 0]

    return value


def enumerated_shapley(game: Game, d: int) -> Float[Array, "n d"]:
    """Returns exact Shapley values, by summing over all 2^d coalitions (Eq. 11 of RSA2C)."""
    coalitions = (np.arange(2**d)[:, None] >> np.arange(d)) & 1
    sizes = coalitions.sum(1, keepdims=True)
    weight = np.array([1 / (d * comb(d - 1, size)) for size in range(d)] + [0])
    signed = np.where(coalitions, weight[sizes - 1], -weight[sizes])
    return jax.lax.map(game, jnp.asarray(coalitions, float)).T @ signed


def sampled_shapley(
    game: Game, d: int, key: PRNGKeyArray, pairs: int
) -> tuple[Float[Array, "n d"], Float[Array, "n d"]]:
    """Estimates Shapley values from paired coalitions, and gives their jackknife standard errors.

    Sizes k are drawn in proportion to 1 / (k (d - k)). Then the Shapley values are the least
    squares fit of (v(C) - v(not C)) / 2 by (C - 1/2) . phi, given their sum.
    """
    size_key, order_key = jax.random.split(key)
    k = jnp.arange(1, d)
    sizes = 1 + jax.random.categorical(size_key, -jnp.log(k * (d - k)), shape=(pairs, 1))
    drawn = jax.random.uniform(order_key, (pairs, d)).argsort(1) < sizes
    coalitions = jnp.vstack([jnp.ones(d), drawn])
    values = jax.lax.map(game, jnp.vstack([coalitions, 1 - coalitions]))
    total, odd = jnp.split(values[: pairs + 1] - values[pairs + 1 :], [1])

    design = coalitions[1:] - sizes / d
    target = odd / 2 - (sizes / d - 0.5) * total
    # The design is blind to a constant vector. Adding ones pins that direction to zero.
    influence = jnp.linalg.solve(design.T @ design + 1 + 1e-4 * jnp.eye(d), design.T)
    deviation = influence @ target
    leverage = (design * influence.T).sum(1, keepdims=True)
    left_out = (target - design @ deviation) / jnp.maximum(1 - leverage, 1e-3)
    return (total / d + deviation).T, jnp.sqrt(influence**2 @ left_out**2).T
