"""RSA2C itself: the value critic's Shapley values weight the coordinates of the actor's kernel."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.agents.rkhs import shapley
from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rsa2c.ablations import AdvancedAc
from shiftbench.agents.rsa2c.actor_critic import KernelState
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Metrics, Spec


class Rsa2c(AdvancedAc):
    """RSA2C: the actor's kernel weights each coordinate by the value critic's Shapley values."""

    explained: PositiveInt = 32
    """The number of states whose Shapley values are averaged into the feature weights."""
    background: PositiveInt = 16
    """The number of background states, which stand in for absent coordinates in Shapley values."""
    weight_floor: PositiveFloat = 0.1
    """The minimum feature weight of a coordinate, on a scale where the mean weight is 1."""
    weight_rate: Share = 0.1
    """How far the feature weights move towards the newest Shapley values at each refresh."""

    @abstractmethod
    def attribute(self, key: PRNGKeyArray, f: Expansion, states: Array, background: Array) -> Array:
        """Returns the Shapley values of `f` at `states`."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> KernelState:
        blank = jnp.zeros((self.explained, spec.own_width))
        explanation = {"feature_weights": blank[0] + 1, "shapley": blank, "explained": blank}
        return replace(super().init(key, spec), explanation=explanation)

    def explain(self, key: PRNGKeyArray, state: KernelState, critic: Any, states: Array) -> Metrics:
        """Moves the feature weights, the diagonal of W in Eq. 3, towards the Shapley values phi.

        Their target is mean |phi_i|, scaled to a mean of 1, with a floor. The paper uses phi
        itself, which is signed, differs by state and is in units of reward.
        """

        def refresh() -> Metrics:
            state_key, coalition_key = jax.random.split(key)
            drawn = jax.random.choice(state_key, states, (self.explained + self.background,))
            explained, background = jnp.split(drawn, [self.explained])
            values = self.attribute(coalition_key, critic.function, explained, background)
            size = jnp.abs(values).mean(0) + 1e-12
            weights = state.explanation["feature_weights"]
            weights += self.weight_rate * ((size / size.mean()).clip(self.weight_floor) - weights)
            return {"feature_weights": weights, "shapley": values, "explained": explained}

        return self.when_due(state, refresh, state.explanation)


class Rsa2cKme(Rsa2c):
    """Kernel actor-critic with RKHS-SHAP feature weights from marginal expectations (RSA2C)."""

    defaults_file: ClassVar[str] = "rsa2c-kme.toml"

    nodes: PositiveInt = 4
    """The number of quadrature nodes. Shapley values are exact up to twice as many coordinates."""

    def attribute(self, key: PRNGKeyArray, f: Expansion, states: Array, background: Array) -> Array:
        return shapley.marginal_shapley(f, states, background, self.nodes)


class Rsa2cCme(Rsa2c):
    """Kernel actor-critic with RKHS-SHAP feature weights from conditional expectations (RSA2C)."""

    defaults_file: ClassVar[str] = "rsa2c-cme.toml"

    conditioning_ridge: PositiveFloat = 1e-3
    """The ridge penalty of the conditional mean embeddings behind the Shapley values."""
    pairs_per_coordinate: int = Field(8, ge=2)
    """The pairs of coalitions sampled for each coordinate, if there are over 10 coordinates."""

    def attribute(self, key: PRNGKeyArray, f: Expansion, states: Array, background: Array) -> Array:
        game = shapley.conditional_game(f, states, background, self.conditioning_ridge)
        d = states.shape[1]
        if d <= shapley.ENUMERATE_UP_TO:
            return shapley.enumerated_shapley(game, d)
        return shapley.sampled_shapley(game, d, key, self.pairs_per_coordinate * d)[0]
