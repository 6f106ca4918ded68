"""Proximal policy optimisation (Schulman et al., 2017). PPO and MAPPO differ in their critics."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shiftbench.agents.parts.actors import Actor, Categorical, Gaussian
from shiftbench.agents.parts.control import ControlLearner, bounds
from shiftbench.agents.parts.moments import Moments
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.optimisation import descend, linear_decay
from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.agents.parts.swarm import SwarmLearner
from shiftbench.suite.core.agent import Learner, Policy, Rollout
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Metrics, Obs, Spec

_ADAM = optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam(eps=1e-5))
_STATE_CODE = 16
_RETURNS_RATE = 0.1


class PpoPolicy(Policy):
    """PPO's deployed policy, which takes the actor's most likely action."""

    actor: Actor
    moments: Moments | None
    """The observations' running mean and variance, which stay fixed in deployment."""

    def features(self, obs: Obs) -> Array:
        """Returns the networks' input: the flat observation, standardised if there are moments."""
        return self.moments.standardise(obs.flat) if self.moments else obs.flat

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actor.action(self.actor.mode(self.features(obs)))

    def action_values(self, key: PRNGKeyArray, memory: None, obs: Obs) -> Array | None:
        discrete = isinstance(self.actor, Categorical)
        return self.actor.network(self.features(obs)) if discrete else None


class Critic(eqx.Module):
    """Predicts each agent's standardised value. A central critic also reads the global state.

    The state is encoded once for the team, which keeps the cost linear in N.
    """

    head: Mlp
    state_encoder: Mlp | None = None

    def __call__(self, features: Array, state: Array) -> Float[Array, "*batch N 1"]:
        if self.state_encoder is None:
            return self.head(features)
        code = jnp.tanh(self.state_encoder(state))[..., None, :]
        shared = jnp.broadcast_to(code, (*features.shape[:-1], code.shape[-1]))
        return self.head(jnp.concatenate([features, shared], -1))


class PpoState(eqx.Module):
    """The training state of PPO and MAPPO."""

    policy: PpoPolicy
    critic: Critic
    returns: Moments
    """The running mean and variance of the returns, which standardise the critic's targets."""
    optimiser: PyTree


class Samples(eqx.Module):
    """A batch of steps, with what the clipped loss needs to know of each."""

    features: Array
    global_state: Array
    raw_action: Array
    """The sampled action, before it is scaled to the task's bounds."""
    log_probability: Float[Array, "batch N"]
    """The action's log-probability under the policy that collected it."""
    advantage: Float[Array, "batch N"]
    standard_return: Float[Array, "batch N 1"]


class ClippedPolicyGradient(Learner[PpoState]):
    """The PPO algorithm. Subclasses choose the actor and the critic."""

    hidden: PositiveInt = 64
    """The width of each network's two hidden layers."""
    activation: Literal["relu", "tanh"] = "relu"
    """The activation function of the hidden layers."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's initial learning rate."""
    final_rate: Share = 0.0
    """The learning rate decays linearly to this fraction of its initial value over training."""
    gamma: float = Field(0.95, ge=0, lt=1)
    """The discount factor used in training."""
    gae_lambda: Share = 0.95
    """The lambda of generalised advantage estimation: 0 is one-step TD, and 1 is Monte Carlo."""
    clip: PositiveFloat = 0.2
    """The ratio of new to old action probabilities is clipped to within this distance of 1."""
    entropy: NonNegativeFloat = 0.03
    """The weight of the entropy bonus."""
    epochs: PositiveInt = 6
    """The number of passes over each rollout."""
    minibatches: PositiveInt = 8
    """The number of minibatches, and so of gradient steps, in each epoch."""

    @abstractmethod
    def make_networks(self, key: PRNGKeyArray, spec: Spec) -> tuple[PpoPolicy, Critic]:
        """Returns the untrained policy and critic."""

    def make_head(self, key: PRNGKeyArray, inputs: int, outputs: int, scale: float) -> Mlp:
        """Returns a network with two hidden layers, whose `last_scale` is `scale`."""
        return Mlp(
            key, [inputs, self.hidden, self.hidden, outputs], scale, self.activation == "tanh"
        )

    def init(self, key: PRNGKeyArray, spec: Spec) -> PpoState:
        policy, critic = self.make_networks(key, spec)
        return PpoState(policy, critic, Moments.standard(1), _ADAM.init((policy.actor, critic)))

    def policy(self, state: PpoState) -> Policy:
        return state.policy

    def explore(
        self, key: PRNGKeyArray, state: PpoState, memory: None, obs: Obs
    ) -> tuple[None, Array, Array]:
        raw_action = state.policy.actor.sample(key, state.policy.features(obs))
        return None, state.policy.actor.action(raw_action), raw_action

    def update(
        self, key: PRNGKeyArray, state: PpoState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[PpoState, Metrics]:
        samples, returns = self.samples(state, rollout)
        rate = linear_decay(self.learning_rate, self.final_rate, progress)

        def train_step(carry: Any, chosen: Array) -> tuple[Any, Metrics]:
            networks, optimiser = carry
            minibatch = jax.tree.map(lambda field: field[chosen], samples)
            gradient, metrics = jax.grad(self.loss, has_aux=True)(networks, minibatch)
            direction, optimiser = _ADAM.update(gradient, optimiser)
            return (descend(networks, direction, rate), optimiser), metrics

        count = len(samples.advantage)
        size = max(count // self.minibatches, 1)
        orders = _permutations(key, self.epochs, count)[:, : count // size * size]
        start = (state.policy.actor, state.critic), state.optimiser
        ((actor, critic), optimiser), metrics = jax.lax.scan(
            train_step, start, orders.reshape(-1, size)
        )
        policy = PpoPolicy(actor, state.policy.moments)
        return PpoState(policy, critic, returns, optimiser), jax.tree.map(jnp.mean, metrics)

    def value(self, state: PpoState, obs: Obs) -> Float[Array, "*batch N"]:
        """Returns the critic's value for each agent, in units of reward."""
        standard = state.critic(state.policy.features(obs), obs.global_state)
        return state.returns.unstandardise(standard)[..., 0]

    def samples(self, state: PpoState, rollout: Rollout) -> tuple[Samples, Moments]:
        """Returns the rollout as one batch with advantages, and the returns' updated moments."""
        ends, next_value = (rollout.terminated, rollout.done), self.value(state, rollout.next_obs)
        returns = lambda_returns(rollout.reward, next_value, *ends, self.gamma, self.gae_lambda)
        advantage = returns - self.value(state, rollout.obs)
        moments = state.returns.updated(returns[..., None], _RETURNS_RATE)
        features = state.policy.features(rollout.obs)
        actor = state.policy.actor
        samples = Samples(
            features=features,
            global_state=rollout.obs.global_state,
            raw_action=rollout.extras,
            log_probability=actor.log_probability_and_entropy(features, rollout.extras)[0],
            advantage=(advantage - advantage.mean()) / (advantage.std() + 1e-8),
            standard_return=moments.standardise(returns[..., None]),
        )
        return jax.tree.map(lambda field: jax.lax.collapse(field, 0, 2), samples), moments

    def loss(self, networks: tuple[Actor, Critic], samples: Samples) -> tuple[Array, Metrics]:
        """Returns value loss / 2 - mean min(ratio A, clip(ratio) A) - entropy bonus."""
        actor, critic = networks
        log_probability, entropy = actor.log_probability_and_entropy(
            samples.features, samples.raw_action
        )
        ratio = jnp.exp((log_probability - samples.log_probability).clip(max=20))
        clipped = ratio.clip(1 - self.clip, 1 + self.clip)
        surrogate = jnp.minimum(ratio * samples.advantage, clipped * samples.advantage).mean()
        errors = critic(samples.features, samples.global_state) - samples.standard_return
        value_loss = jnp.mean(errors**2)
        total = 0.5 * value_loss - surrogate - self.entropy * entropy.mean()
        return total, {"value_loss": value_loss, "entropy": entropy.mean()}


class Mappo(SwarmLearner[PpoState], ClippedPolicyGradient):
    """Multi-agent PPO: shared actors, and a critic that sees the global state."""

    defaults_file: ClassVar[str] = "mappo.toml"

    def make_networks(self, key: PRNGKeyArray, spec: Spec) -> tuple[PpoPolicy, Critic]:
        keys = jax.random.split(key, 3)
        actor = Categorical(self.make_head(keys[0], spec.flat_width, spec.action_count, 1e-4))
        critic = Critic(
            head=self.make_head(keys[1], spec.flat_width + _STATE_CODE, 1, 0.02),
            state_encoder=Mlp(keys[2], [spec.state_width, self.hidden, _STATE_CODE], 0.02),
        )
        return PpoPolicy(actor, None), critic


class Ppo(ControlLearner[PpoState], ClippedPolicyGradient):
    """Proximal policy optimisation with a Gaussian policy and standardised observations."""

    defaults_file: ClassVar[str] = "ppo.toml"

    activation: Literal["relu", "tanh"] = "tanh"
    learning_rate: PositiveFloat = 1e-3
    entropy: NonNegativeFloat = 0.0
    """The weight of the entropy bonus."""
    epochs: PositiveInt = 10
    minibatches: PositiveInt = 16
    first_deviation: PositiveFloat = 0.5
    """The policy's initial standard deviation, in units where the action's bounds are -1 and 1."""
    moments_rate: Share = 0.0
    """The minimum weight of the newest rollout in the observations' running mean and variance."""

    def make_networks(self, key: PRNGKeyArray, spec: Spec) -> tuple[PpoPolicy, Critic]:
        actor_key, critic_key = jax.random.split(key)
        actor = Gaussian(
            self.make_head(actor_key, spec.own_width, spec.action_count, 1e-4),
            jnp.log(jnp.full(spec.action_count, self.first_deviation, float)),
            bounds(spec),
        )
        critic = Critic(self.make_head(critic_key, spec.own_width, 1, 0.02))
        return PpoPolicy(actor, Moments.standard(spec.own_width)), critic

    def update(
        self, key: PRNGKeyArray, state: PpoState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[PpoState, Metrics]:
        """Runs PPO's epochs, and only then updates the observations' mean and variance.

        The epochs must see the same features as those that chose the actions.
        """
        state, metrics = super().update(key, state, self.shape_rewards(rollout), progress)
        assert state.policy.moments is not None
        moments = state.policy.moments.updated(rollout.obs.own, self.moments_rate)
        return replace(state, policy=PpoPolicy(state.policy.actor, moments)), metrics


def _permutations(key: PRNGKeyArray, times: int, count: int) -> Int[Array, "times count"]:
    """Returns `times` random permutations of `range(count)`.

    Each index is packed below random bits, since a CPU sorts plain integers faster than pairs.
    """
    width, index = count.bit_length(), jnp.arange(count, dtype="uint32")
    marked = jax.random.bits(key, (times, count), "uint32") << width | index
    return marked.sort(stable=False) & (2**width - 1)
