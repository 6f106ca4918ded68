"""Ways to choose landmarks among candidate points (Remark D.5 of SKARL).

Each returns the indices of `count` distinct candidates.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

Method: TypeAlias = Literal["uniform", "kmeans", "herding", "leverage"]
Points: TypeAlias = Float[Array, "n m"]
Gram: TypeAlias = Float[Array, "n n"]
Chosen: TypeAlias = Int[Array, " count"]

_LLOYD_STEPS = 5
_LEVERAGE_RIDGE = 1e-3


def uniform(key: PRNGKeyArray, points: Points, gram: Gram, count: int) -> Chosen:
    """Chooses landmarks uniformly at random, without replacement."""
    return jax.random.permutation(key, len(points))[:count]


def kmeans(key: PRNGKeyArray, points: Points, gram: Gram, count: int) -> Chosen:
    """Runs k-means (Lloyd's algorithm), then takes the nearest free candidate to each centre.

    A candidate stands in for its centre because only there is the stepped function known.
    """

    def squared_distances(centres: Array) -> Array:
        return ((centres[:, None] - points) ** 2).sum(-1)

    def lloyd(_: Array, centres: Array) -> Array:
        members = jax.nn.one_hot(squared_distances(centres).argmin(0), count, axis=0)
        size = members.sum(1, keepdims=True)
        return jnp.where(size > 0, members @ points / jnp.maximum(size, 1), centres)

    start = points[uniform(key, points, gram, count)]
    distances = squared_distances(jax.lax.fori_loop(0, _LLOYD_STEPS, lloyd, start))
    return _greedy(lambda turn, taken: -distances[turn], len(points), count)


def herding(key: PRNGKeyArray, points: Points, gram: Gram, count: int) -> Chosen:
    """Chooses landmarks by kernel herding.

    Each pick maximises mean_j k(x, x_j) - sum_l k(x, z_l) / (picks + 1). The paper prints this with
    the opposite sign, which picks the least representative points.
    """
    return _greedy(lambda turn, taken: gram.mean(1) - gram @ taken / (turn + 1), len(gram), count)


def leverage(key: PRNGKeyArray, points: Points, gram: Gram, count: int) -> Chosen:
    """Samples by ridge leverage scores, the diagonal of K (K + n ridge I)^-1.

    The paper samples by the diagonal of K, which is constant for a Gaussian kernel.
    """
    regularised = gram + _LEVERAGE_RIDGE * len(gram) * jnp.eye(len(gram))
    scores = jnp.diag(jnp.linalg.solve(regularised, gram)).clip(min=1e-12)
    return jax.random.choice(key, len(gram), (count,), replace=False, p=scores / scores.sum())


SELECT: dict[Method, Callable[[PRNGKeyArray, Points, Gram, int], Chosen]] = {
    "uniform": uniform,
    "kmeans": kmeans,
    "herding": herding,
    "leverage": leverage,
}


def _greedy(score: Callable[[Array, Array], Array], candidates: int, count: int) -> Chosen:
    """Takes the best free candidate by `score(turn, taken)`, `count` times."""

    def pick(taken: Array, turn: Array) -> Any:
        best = jnp.where(taken, -jnp.inf, score(turn, taken)).argmax()
        return taken.at[best].set(True), best

    return jax.lax.scan(pick, jnp.zeros(candidates, bool), jnp.arange(count))[1]
