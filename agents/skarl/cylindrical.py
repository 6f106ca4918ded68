"""SKARL's Q-function: a kernel cylindrical function of the neighbours' distribution (Eq. 6)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.q_learning import QNetwork
from shiftbench.agents.rkhs.embedding import KernelFunctions, embed, embed_others
from shiftbench.suite.core.spaces import Obs


class CylindricalQ(QNetwork):
    """SKARL's Q-network: Q(s, a, nu) = h_{s,a}(f) + grad h_{s,a}(f) . c.

    f is the kernel mean embedding of the neighbours' distribution nu, and c its Lions direction, as
    in `embed`. A hypernetwork makes the weights of h from the agent's own observation.
    """

    encoder: Mlp
    functions: KernelFunctions
    hypernetwork: Mlp
    outer: int = eqx.field(static=True)
    lions: bool = eqx.field(static=True)
    whole_swarm: bool = eqx.field(static=True)

    def particles(self, obs: Obs) -> Float[Array, "*batch E"]:
        """Returns the features of the other agents, whose distribution is embedded."""
        return obs.broadcast if self.whole_swarm else obs.neighbours

    def encode(self, particles: Float[Array, "*batch E"]) -> Float[Array, "*batch m"]:
        """Maps particles into [-1, 1]^m, where every kernel is at most 1 (Assumption 3.1)."""
        return jnp.tanh(self.encoder(particles))

    def summarise(self, obs: Obs) -> tuple[Float[Array, "D B"], Float[Array, "D B"]]:
        """Returns the mean embedding f and its Lions direction c, with a column for each agent."""
        latent = self.encode(self.particles(obs))
        if self.whole_swarm:
            value, slope = embed_others(self.functions, jnp.moveaxis(latent, -1, 0), obs.heard)
            return jax.lax.collapse(value, 1), jax.lax.collapse(slope, 1)
        shares = jax.lax.collapse(obs.shares, 0, -1)
        return embed(self.functions, jax.lax.collapse(latent, 0, -2).T, shares.T)

    def baseline(self, obs: Obs) -> Float[Array, "D 1"]:
        """Evaluates the kernel functions at a particle of zeros, such as a distant neighbour.

        h is given f less this. Otherwise the functional gradient is mostly a constant, which
        tells no neighbourhoods apart and shakes every Q-value at each step.
        """
        point = self.encode(jnp.zeros(self.particles(obs).shape[-1]))
        return self.functions(point)[:, None]

    def outer_function(
        self, own: Float[Array, "B I"], f: Float[Array, "D B"], c: Float[Array, "D B"] | None = None
    ) -> Float[Array, "A B"]:
        """Computes h_{s,a}(f) + grad h . c. The one ELU layer of h is smooth enough for Eq. 8."""
        rows = self.hypernetwork(own).T
        first, first_bias, rest = jnp.split(rows, [len(f) * self.outer, (len(f) + 1) * self.outer])
        first = first.reshape(len(f), self.outer, -1)
        last_bias, second = jnp.split(rest.reshape(self.outer + 1, -1, len(own)), [1])

        def layer(f: Array) -> Array:
            return jax.nn.elu((first * f[:, None]).sum(0) + first_bias)

        hidden = layer(f) if c is None else jnp.add(*jax.jvp(layer, (f,), (c,)))
        return (second * hidden[:, None]).sum(0) + last_bias[0]

    def __call__(self, obs: Obs) -> Array:
        # Among absolute positions, an agent needs its own.
        own = jnp.concatenate([obs.own, obs.own_broadcast], -1) if self.whole_swarm else obs.own
        own = jax.lax.collapse(own, 0, -1)
        f, c = self.summarise(obs)
        q = self.outer_function(own, f - self.baseline(obs), c if self.lions else None)
        return q.T.reshape(*obs.own.shape[:-1], -1)


def generated_weights(features: int, outer: int, actions: int) -> int:
    """Returns how many weights of the outer function h the hypernetwork makes."""
    return (features + 1) * outer + (outer + 1) * actions
