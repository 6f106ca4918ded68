"""A replay buffer of fixed capacity that returns short windows of consecutive steps."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from shiftbench.suite.core.agent import Rollout
from shiftbench.suite.core.spaces import Obs, Spec


class Steps(eqx.Module):
    """Consecutive steps that keep each observation once, so `obs` is one longer than the rest."""

    obs: Obs
    action: Array
    reward: Float[Array, "T B N"]
    terminated: Bool[Array, "T B"]
    done: Bool[Array, "T B"]
    valid: Bool[Array, "T B"]
    """Whether a step is a real transition. The slot after an episode's last step is not."""

    @staticmethod
    def of(rollout: Rollout) -> "Steps":
        """Converts a rollout, which keeps each observation twice, to steps."""
        obs = jax.tree.map(
            lambda first, rest: jnp.concatenate([first[:1], rest]), rollout.obs, rollout.next_obs
        )
        valid = ~jnp.pad(rollout.done[:-1], ((1, 0), (0, 0)))
        return Steps(obs, rollout.action, rollout.reward, rollout.terminated, rollout.done, valid)

    def n_step(self, gamma: float) -> tuple[Float[Array, "B N"], Float[Array, " B"], Obs]:
        """Returns the three parts of an n-step target.

        They are the discounted rewards up to the end of the window or of the episode, the discount
        on the value of what follows, and the observation that follows.
        """
        counted = ~jnp.pad(self.done[:-1], ((1, 0), (0, 0))).cumsum(0).astype(bool)
        weights = counted * gamma ** jnp.arange(len(counted))[:, None]
        length, windows = counted.sum(0), jnp.arange(counted.shape[1])
        discount = gamma**length * ~self.terminated[length - 1, windows]
        after = jax.tree.map(lambda field: field[length, windows], self.obs)
        return (weights[..., None] * self.reward).sum(0), discount, after


class Replay(eqx.Module):
    """A ring buffer of rows, where a row is one environment's part of one rollout."""

    rows: Steps
    """The stored steps, indexed by row first and then by time."""
    added: Int[Array, ""]

    @staticmethod
    def empty(spec: Spec, capacity: int, length: int) -> "Replay":
        """Returns a buffer with room for `capacity` rows of `length` steps."""

        def zeros(steps: int, *shape: int, dtype: DTypeLike = float) -> Array:
            return jnp.zeros((capacity, steps, *shape), dtype)

        n, blank = spec.n_agents, spec.blank_obs()
        obs = jax.tree.map(lambda field: zeros(length + 1, *field.shape, dtype=field.dtype), blank)
        flags = (zeros(length, dtype=bool) for _ in range(3))
        idle = spec.actions.idle(n)
        action = zeros(length, *idle.shape, dtype=idle.dtype)
        steps = Steps(obs, action, zeros(length, n), *flags)
        return Replay(steps, jnp.zeros((), int))

    def add(self, rollout: Rollout) -> "Replay":
        """Stores a rollout, whose number of environments must divide the buffer's capacity."""

        def write(rows: Array, new: Array) -> Array:
            start = self.added % len(rows)
            return jax.lax.dynamic_update_slice_in_dim(rows, new.swapaxes(0, 1), start, 0)

        rows = jax.tree.map(write, self.rows, Steps.of(rollout))
        return Replay(rows, self.added + rollout.done.shape[1])

    def sample(self, key: PRNGKeyArray, batch: int, window: int) -> Steps:
        """Draws `batch` windows of consecutive steps uniformly, with time as the first axis."""
        capacity, length = self.rows.done.shape
        window = min(window, length)
        bounds = jnp.array([[jnp.minimum(self.added, capacity)], [length - window + 1]])
        row, start = jax.random.randint(key, (2, batch), 0, bounds)

        def cut(rows: Array) -> Array:
            return rows[row, start + jnp.arange(window + rows.shape[1] - length)[:, None]]

        return jax.tree.map(cut, self.rows)
