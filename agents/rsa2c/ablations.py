"""RSA2C's two ablations: both lack Shapley weights, and RKHS-AC also lacks the value critic."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import PositiveFloat, PositiveInt

from shiftbench.agents.rkhs.ald import Sparse
from shiftbench.agents.rsa2c.actor_critic import KernelActorCritic, KernelState, flatten_batch
from shiftbench.agents.rsa2c.critics import (
    preconditioner,
    projected_gradient,
)
from shiftbench.suite.core.agent import Rollout
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Spec


class RkhsAc(KernelActorCritic):
    """Kernel actor-critic on Monte Carlo returns, with no value critic and no SHAP."""

    defaults_file: ClassVar[str] = "rkhs-ac.toml"

    def update_critic(self, critic: Any, rollout: Rollout) -> tuple[Any, Float[Array, " n"]]:
        """Estimates advantages as returns less their mean over environments at the same step."""
        returns = self.returns(rollout, jnp.zeros_like(rollout.reward), 1.0)
        return None, (returns - (returns.mean(1, keepdims=True) if self.envs > 1 else 0)).ravel()


class AdvancedAc(KernelActorCritic):
    """RSA2C without SHAP: a kernel actor with advantage and value critics."""

    defaults_file: ClassVar[str] = "advanced-ac.toml"

    gae_lambda: Share = 0.95
    """The lambda of generalised advantage estimation: 0 is one-step TD, and 1 is Monte Carlo."""
    critic_ridge: PositiveFloat = 1e-4
    """The ridge penalty in the preconditioner of the value critic's step."""
    critic_sweeps: PositiveInt = 3
    """The number of TD(lambda) steps that the value critic takes on each rollout."""
    critic_rate: PositiveFloat | None = None
    """The learning rate of a plain step on the value critic's summed gradient.

    If it is set, that step replaces the preconditioned one.
    """

    def init(self, key: PRNGKeyArray, spec: Spec) -> KernelState:
        return replace(
            super().init(key, spec), critic=Sparse.empty(self.capacity, spec.own_width, 1)
        )

    def update_critic(self, critic: Sparse, rollout: Rollout) -> tuple[Sparse, Float[Array, " n"]]:
        """Takes preconditioned TD(lambda) steps, since the plain step of Eq. 8 barely learns."""
        now, after = (
            critic.function.kernel_values(flatten_batch(o.own))
            for o in (rollout.obs, rollout.next_obs)
        )
        features = now @ critic.whitener.T
        if self.critic_rate is None:
            scale = preconditioner(features, self.critic_ridge)
        else:
            scale = partial(jnp.multiply, self.critic_rate * len(features))

        def advantage(weights: Array) -> Float[Array, "n 1"]:
            next_value = (after @ weights).reshape(rollout.reward.shape)
            returns = flatten_batch(self.returns(rollout, next_value, self.gae_lambda))
            return returns - now @ weights

        def sweep(_: Array, critic: Sparse) -> Sparse:
            return critic.plus(
                scale(projected_gradient(features, advantage(critic.function.weights)))
            )

        critic = jax.lax.fori_loop(0, self.critic_sweeps, sweep, critic)
        return critic, advantage(critic.function.weights)[:, 0]
