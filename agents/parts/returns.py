"""Multi-step returns over rollouts in which episodes may end anywhere."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def lambda_returns(
    reward: Float[Array, "T *rest"],
    next_value: Float[Array, "T *rest"],
    terminated: Bool[Array, "T B"],
    done: Bool[Array, "T B"],
    gamma: float,
    lambda_: float,
) -> Float[Array, "T *rest"]:
    """Computes the lambda-returns G_t = r_t + gamma ((1 - lambda) V_{t+1} + lambda G_{t+1}).

    At a truncation, and at the last step, G_t = r_t + gamma V_{t+1}. At a termination, G_t = r_t.
    Generalised advantages are these returns less V_t.
    """
    trailing = range(done.ndim, reward.ndim)
    discount = gamma * ~jnp.expand_dims(terminated, trailing)
    trace = lambda_ * ~jnp.expand_dims(done, trailing)
    now = reward + discount * (1 - trace) * next_value

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        value = step[0] + step[1] * later
        return value, value

    return jax.lax.scan(back, next_value[-1], (now, discount * trace), reverse=True)[1]
