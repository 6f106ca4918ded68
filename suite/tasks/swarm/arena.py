"""Where agents and landmarks are placed. No arena has walls."""

import math
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

Arena: TypeAlias = Literal["constant-density", "paper-min", "paper-max"]
Points: TypeAlias = Float[Array, "N 2"]

CELL = 0.6
JITTER = 0.1
SHUFFLE = 7.0


def scatter(key: PRNGKeyArray, n: int, arena: Arena) -> tuple[Points, Points]:
    """Starts and landmarks as the SKARL paper draws them: uniform in a square.

    Its half-width is printed as 2 min(sqrt N - 1, 1), and `max` may have been meant. The printed
    form is 0 at N = 1, so it is kept to at least one cell.
    """
    choose = min if arena == "paper-min" else max
    half_width = max(2 * choose(math.sqrt(n) - 1, 1), CELL)
    starts, landmarks = half_width * jax.random.uniform(key, (2, n, 2), minval=-1)
    return starts, landmarks


def grid_journeys(key: PRNGKeyArray, n: int) -> tuple[Points, Points]:
    """The centres of N distinct cells, and of a distinct other cell near each.

    The grid has about 2.25 N cells, so density does not depend on N, and journeys stay short.
    """
    side = math.ceil(1.5 * math.sqrt(n))
    shuffle_key, choice_key = jax.random.split(key)
    cells = jnp.arange(side * side)
    images = _local_permutation(shuffle_key, side)
    # A tiny grid's permutation may leave too many cells in place; a rotation leaves none.
    images = jnp.where((images != cells).sum() >= n, images, jnp.roll(cells, 1))
    starts = jnp.argsort(jax.random.uniform(choice_key, cells.shape) + (images == cells))[:n]
    centres = CELL * (jnp.stack(jnp.divmod(cells, side), -1) - (side - 1) / 2)
    return centres[starts], centres[images[starts]]


def jitter(key: PRNGKeyArray, points: Points) -> Points:
    return points + JITTER * jax.random.uniform(key, points.shape, minval=-1)


def _local_permutation(key: PRNGKeyArray, side: int) -> Int[Array, " cells"]:
    """Shuffles each row, then each column. Ranking i + U(0, S) moves no index by S or more."""
    noisy = jnp.arange(side) + SHUFFLE * jax.random.uniform(key, (2, side, side))
    in_row, in_column = noisy.argsort().argsort()
    row = in_column[in_row, jnp.arange(side)[:, None]]
    return (row * side + in_row).ravel()
