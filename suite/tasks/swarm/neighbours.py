"""Exact searches among points in the plane, in about linear time.

Small sets compare every pair. Large ones are packed into tiles of equal count, and each tile of
queries visits tiles of points, nearest box first, until no box left can matter. Tiles shrink
where points crowd, and there is no capacity to overflow, so no neighbour is ever dropped.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

TILE = 16
TILES_AT_ONCE = 32
ALL_PAIRS_UP_TO = 512
NOBODY = 2**30

_FAR = np.float32("inf").view(np.int32)

Found = TypeVar("Found")


class Pairs(eqx.Module):
    """P points against Q queries. Queries lie along the last axis, which CPUs vectorise."""

    dx: Float[Array, "P Q"]
    dy: Float[Array, "P Q"]
    squared: Float[Array, "P Q"]
    """The squared distance; infinite for a pair that does not count."""
    index: Int[Array, "P 1"]
    whole: bool = eqx.field(static=True)
    """Whether these are all the pairs, so that nothing was found before them."""


class Candidates(NamedTuple):
    """Squared distances as the integers with the same bits: these order alike, and have no NaN."""

    order: Int[Array, "*points Q"]
    point: Int[Array, "*points Q"]

    @staticmethod
    def of(squared: Float[Array, "P Q"], index: Int[Array, "P #Q"]) -> "Candidates":
        bits = squared.astype(jnp.float32).view(jnp.int32)
        return Candidates(bits, jnp.broadcast_to(index, squared.shape).astype(jnp.int32))

    def without(self, chosen: "Candidates") -> "Candidates":
        return Candidates(jnp.where(self.point == chosen.point, _FAR, self.order), self.point)

    def or_nearer(self, other: "Candidates") -> "Candidates":
        point = jax.lax.select(other.order < self.order, other.point, self.point)
        return Candidates(jax.lax.min(self.order, other.order), point)

    def least(self) -> "Candidates":
        return reduce_rows(Candidates.or_nearer, Candidates._make([_FAR, np.int32(NOBODY)]), self)


def reduce_rows(combine: Callable[[Found, Found], Found], neutral: Any, rows: Found) -> Found:
    """A few rows at a time, because a CPU vectorises only the reductions that it can unroll."""
    while (count := len(jax.tree.leaves(rows)[0])) > TILE and (block := math.gcd(count, 8)) > 1:
        blocks = jax.tree.map(lambda field: field.reshape(-1, block, field.shape[-1]), rows)
        rows = jax.lax.reduce(blocks, neutral, combine, (1,))
    return jax.lax.reduce(rows, neutral, combine, (0,))


class Nearest(eqx.Module):
    """The K nearest points so far for each query, nearest first. Ties fall in any order."""

    squared: Float[Array, "K Q"]
    index: Int[Array, "K Q"]

    @staticmethod
    def none(count: int, queries: int) -> "Nearest":
        return Nearest(jnp.full((count, queries), jnp.inf), jnp.full((count, queries), NOBODY))

    @property
    def found(self) -> Bool[Array, "Q K"]:
        return jnp.isfinite(self.squared).T

    @property
    def points(self) -> Int[Array, "Q K"]:
        """The indices of each query's nearest points, with 0 where none was found."""
        return jnp.where(self.found, self.index.T, 0)

    def including(self, pairs: Pairs) -> "Nearest":
        """One pass for each rank: many times faster on a CPU than `top_k`."""
        pools = [Candidates.of(pairs.squared, pairs.index)]
        if not pairs.whole:
            pools.append(Candidates.of(self.squared, self.index))
        ranks = []
        for _ in range(len(self.index)):
            ranks.append(reduce(Candidates.or_nearer, map(Candidates.least, pools)))
            pools = [pool.without(ranks[-1]) for pool in pools]
        order, index = map(jnp.stack, zip(*ranks, strict=True))
        return Nearest(order.view(jnp.float32), index)


def nearest(
    queries: Float[Array, "Q 2"],
    points: Float[Array, "P 2"] | None,
    count: int,
    among: Bool[Array, " P"] | None = None,
) -> Nearest:
    """For each query, the `count` nearest of the points that `among` marks. See `fold`."""
    start = Nearest.none(count, len(queries))
    return fold(Nearest.including, lambda best: best.squared[-1], start, queries, points, among)


def fold(
    visit: Callable[[Found, Pairs], Found],
    reach: Callable[[Found], ArrayLike],
    start: Found,
    queries: Float[Array, "Q 2"],
    points: Float[Array, "P 2"] | None = None,
    among: Bool[Array, " P"] | None = None,
) -> Found:
    """Shows `visit`, once each, at least every pair whose squared distance is within `reach`.

    The arrays in `start` have one query a column. Without `points`, the queries meet one another
    and none meets itself, and one that `among` leaves out meets nobody.
    """
    mutual = points is None
    points = queries if points is None else points
    among = jnp.ones(len(points), bool) if among is None else among
    offered = Tile(points.T, jnp.arange(len(points)), among)
    everyone = jnp.ones(len(queries), bool)
    asking = offered if mutual else Tile(queries.T, jnp.arange(len(queries)), everyone)

    whole = len(points) <= ALL_PAIRS_UP_TO

    def meet(found: Found, asking: Tile, offered: Tile) -> Found:
        # Without the barrier, each pass would read x and y interleaved.
        x, y, own_x, own_y = jax.lax.optimization_barrier((*offered.position, *asking.position))
        dx, dy = x[:, None] - own_x, y[:, None] - own_y
        counts = offered.real[:, None]
        if mutual:
            counts &= (offered.index[:, None] != asking.index) & asking.real
        squared = jnp.where(counts, dx * dx + dy * dy, jnp.inf)
        return visit(found, Pairs(dx, dy, squared, offered.index[:, None], whole))

    if whole:
        return meet(start, asking, jax.tree.map(_padded, offered))
    tiles = asking.pack()
    return _fold_tiles(meet, reach, start, tiles, tiles if mutual else offered.pack())


def _padded(field: Array) -> Array:
    """To a length that `reduce_rows` can split. Padding is not `real`."""
    count = field.shape[-1]
    spare = -count % TILE if count > TILE else 0
    return jnp.pad(field, [*[(0, 0)] * (field.ndim - 1), (0, spare)])


class Tile(eqx.Module):
    """Points with their original indices. Padding and excluded points are not `real`."""

    position: Float[Array, "*tiles 2 T"]
    index: Int[Array, "*tiles T"]
    real: Bool[Array, "*tiles T"]

    def pack(self) -> "Tile":
        """Sort-tile-recursive packing: strips by x, each cut by y into roughly square tiles."""
        count = len(self.index)
        strips = round(math.sqrt(count / TILE))
        size = strips * TILE * math.ceil(count / (strips * TILE))
        x, y = jnp.pad(
            jnp.where(self.real, self.position, jnp.inf),
            ((0, 0), (0, size - count)),
            constant_values=jnp.inf,
        )
        by_x = jnp.argsort(x).reshape(strips, -1)
        index = jnp.take_along_axis(by_x, jnp.argsort(y[by_x]), 1).reshape(-1, TILE)
        source = jnp.minimum(index, count - 1)
        real = (index < count) & self.real[source]
        return Tile(self.position[:, source].swapaxes(0, 1), index, real)

    def box(self) -> tuple[Float[Array, "*tiles 2"], Float[Array, "*tiles 2"]]:
        real = self.real[..., None, :]
        low = self.position.min(-1, where=real, initial=jnp.inf)
        return low, self.position.max(-1, where=real, initial=-jnp.inf)


def _fold_tiles(
    meet: Callable[[Found, Tile, Tile], Found],
    reach: Callable[[Found], ArrayLike],
    start: Found,
    asking: Tile,
    offered: Tile,
) -> Found:
    low, high = (corner.T for corner in offered.box())
    # A last, smaller batch would compile the search a second time, so the last tile is repeated.
    count = len(asking.index)
    batches = math.ceil(count / TILES_AT_ONCE)
    batch = math.ceil(count / batches)
    asking = jax.tree.map(
        lambda field: field[np.arange(batches * batch).clip(max=count - 1)], asking
    )

    def search(tile: Tile) -> Found:
        def worth_visiting(state: tuple[Found, Array]) -> Array:
            found, gaps = state
            farthest = jnp.where(tile.real, reach(found), -jnp.inf).max()
            return (gaps.min() <= farthest) & jnp.isfinite(gaps.min())

        def visit_nearest(state: tuple[Found, Array]) -> tuple[Found, Array]:
            found, gaps = state
            chosen = jnp.where(gaps == gaps.min(), jnp.arange(len(gaps)), NOBODY).min()
            found = meet(found, tile, jax.tree.map(lambda field: field[chosen], offered))
            return found, gaps.at[chosen].set(jnp.inf)

        own_low, own_high = (corner[:, None] for corner in tile.box())
        dx, dy = jnp.maximum(jnp.maximum(low - own_high, own_low - high), 0)
        found = jax.tree.map(lambda field: field[..., tile.index], start)
        return jax.lax.while_loop(worth_visiting, visit_nearest, (found, dx * dx + dy * dy))[0]

    def unpack(field: Array, packed: Array) -> Array:
        return field.at[..., asking.index].set(jnp.moveaxis(packed, 0, -2), mode="drop")

    return jax.tree.map(unpack, start, jax.lax.map(search, asking, batch_size=batch))
