"""Exact searches among points in the plane, in about linear time.

Small sets compare every pair. Large ones are packed into tiles of equal count, and each tile of
queries visits tiles of points, nearest box first, until no box left can matter. Tiles shrink
where points crowd, and there is no capacity to overflow, so no neighbour is ever dropped.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

TILE = 16
TILES_AT_ONCE = 32
ALL_PAIRS_UP_TO = 256
NOBODY = 2**30

Found = TypeVar("Found")


class Pairs(eqx.Module):
    """P points against Q queries. Queries lie along the last axis, which CPUs vectorise."""

    dx: Float[Array, "P Q"]
    dy: Float[Array, "P Q"]
    squared: Float[Array, "P Q"]
    """The squared distance; infinite for a pair that does not count."""
    index: Int[Array, "P 1"]


class Nearest(eqx.Module):
    """The K nearest points so far for each query, nearest first; ties go to the lower index."""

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
        """Where nothing was found, point 0."""
        return jnp.where(self.found, self.index.T, 0)

    def including(self, pairs: Pairs) -> "Nearest":
        """Two plain minima for each rank: several times faster on a CPU than `top_k`."""
        squared = jnp.concatenate([self.squared, pairs.squared])
        index = jnp.concatenate([self.index, jnp.broadcast_to(pairs.index, pairs.squared.shape)])
        ranks = []
        for _ in range(len(self.index)):
            least = squared.min(0)
            chosen = jnp.where(squared == least, index, NOBODY).min(0)
            squared = jnp.where(index == chosen, jnp.inf, squared)
            ranks.append((least, chosen))
        return Nearest(*map(jnp.stack, zip(*ranks, strict=True)))


def nearest(
    queries: Float[Array, "Q 2"],
    points: Float[Array, "P 2"],
    count: int,
    among: Bool[Array, " P"] | None = None,
) -> Nearest:
    """For each query, the `count` nearest of the points that `among` marks."""
    start = Nearest.none(count, len(queries))
    return fold(Nearest.including, lambda best: best.squared[-1], start, queries, points, among)


def fold(
    visit: Callable[[Found, Pairs], Found],
    reach: Callable[[Found], Float[Array, " Q"]],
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

    def meet(found: Found, asking: Tile, offered: Tile) -> Found:
        dx, dy = offered.position[:, :, None] - asking.position[:, None, :]
        counts = offered.real[:, None]
        if mutual:
            counts &= (offered.index[:, None] != asking.index) & asking.real
        squared = jnp.where(counts, dx * dx + dy * dy, jnp.inf)
        return visit(found, Pairs(dx, dy, squared, offered.index[:, None]))

    if len(points) <= ALL_PAIRS_UP_TO:
        return meet(start, asking, offered)
    tiles = asking.pack()
    return _fold_tiles(meet, reach, start, tiles, tiles if mutual else offered.pack())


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
    reach: Callable[[Found], Array],
    start: Found,
    asking: Tile,
    offered: Tile,
) -> Found:
    low, high = (corner.T for corner in offered.box())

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

    return jax.tree.map(unpack, start, jax.lax.map(search, asking, batch_size=TILES_AT_ONCE))
