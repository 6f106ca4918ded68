"""Adversaries that change each agent's sensor readings within an L-infinity ball.

Each step, they look for the change that does most harm. For `pgd` and `search`, that is the one
that makes the policy's answer least like its clean one. For `learned`, it is the one after which
an `Adversary` expects the lowest return.
"""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from pydantic import Field

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.shift import Shift, ShiftContext, Size
from shiftbench.suite.core.spaces import Spec
from shiftbench.suite.shifts.adversary import Reach, encoded
from shiftbench.suite.shifts.readings import by_agent

Change = Float[Array, "N F"]
"""Of each agent's readings, in units of the ball's radius."""
Harm = Callable[[Change], Float[Array, " N"]]

# Harm that is real comes first. A small smooth term gives a direction where that is flat.
_SMOOTH = 1e-3
_PATH_LENGTH = 2.5
_REACHED = 4
"""The number of actions in a `Reach`."""


class Attack(Shift):
    """The most by which an adversary may change each sensor."""

    acts_on, order, needs_policy = "readings", 900, True
    in_deployment = (("attack", "worst"),)

    strength: Size = 0.0
    attack: Literal["pgd", "search", "learned", "worst"] = "pgd"
    """The adversary's method: pgd, search, learned, or the worst of them."""
    attack_steps: int = Field(10, ge=1, le=1000)
    """The adversary's iterations from each of two starts."""
    attack_budget: int = Field(64_000, ge=1000, le=10_000_000)
    """The agent-steps that the learned adversary trains on."""

    def initial_memory(self, key: PRNGKeyArray, signal: Any, context: ShiftContext) -> Reach | None:
        if context.adversary is None or context.adversary.exploration is None:
            return None
        spec = context.spec
        actions = jnp.zeros((_REACHED, spec.n_agents, spec.action_count))
        return Reach(jnp.zeros((spec.n_agents, spec.flat_width)), actions)

    def apply(
        self, key: PRNGKeyArray, memory: Reach | None, signal: PyTree, context: ShiftContext
    ) -> tuple[Reach | None, PyTree]:
        """The worst readings found, from a random corner of the ball and from the opposite one."""
        assert context.victim is not None
        spec, (policy, policy_memory) = context.spec, context.victim
        rows, restore = by_agent(signal, spec.n_agents)
        radius = self.strength * (1 if context.spreads is None else context.spreads)
        policy_key, start_key, search_key = jax.random.split(key, 3)
        asked, seen = (policy_key, policy_memory), context.present(signal)
        valued = policy.action_values(*asked, seen) is not None

        def answer(change: Change) -> Array:
            obs = context.present(restore(rows + radius * change))
            if valued:
                return jnp.asarray(policy.action_values(*asked, obs))
            action = policy.act(*asked, obs)[1]
            return jax.nn.one_hot(action, spec.action_count) if spec.discrete else action

        clean = answer(jnp.zeros_like(rows))
        judge = _judge(context, seen.flat, clean)
        climb = self._ascend if self.options_used(policy, spec)["attack"] == "pgd" else self._search
        corner = jax.random.rademacher(start_key, rows.shape, float)
        starts = jnp.stack([corner, -corner])
        # A learning adversary spends its second start on the least harm, to see the whole range.
        signs = jnp.array([1.0, 1.0 if memory is None else -1.0])

        def climbed(start: Change, sign: Array) -> tuple[Change, Array]:
            return climb(search_key, lambda change: sign * judge(answer(change)), start)

        changes, harms = jax.lax.map(lambda each: climbed(*each), (starts, signs))
        if memory is None:
            return None, restore(rows + radius * _worse(*zip(changes, harms, strict=True))[0])
        lot_key, pick_key = jax.random.split(streams.named(key, "exploration"))
        tried = jnp.concatenate([changes, corner[None]])
        answers = jnp.concatenate([jax.lax.map(answer, tried), clean[None]])
        reached = encoded(spec, answers.argmax(-1) if spec.discrete else answers)
        explores = jax.random.uniform(lot_key, (len(rows),)) < context.adversary.exploration
        picks = explores * jax.random.randint(pick_key, (len(rows),), 1, len(tried))
        change = tried[picks, jnp.arange(len(rows))]
        return Reach(seen.flat, reached), restore(rows + radius * change)

    def policy_calls(self) -> int:
        return 2 * self.attack_steps

    def options_used(self, policy: Policy, spec: Spec) -> Settings:
        """How the ball is explored. A policy that has no gradient is always searched."""

        def values() -> Array | None:
            key, memory = streams.key(0, streams.Role.POLICY), policy.initial_memory(spec.n_agents)
            return policy.action_values(key, memory, spec.blank_obs())

        smooth = self.attack != "search" and policy.differentiable
        if smooth and spec.discrete:
            smooth = jax.eval_shape(values) is not None
        return {"attack": "pgd" if smooth else "search"}

    def _ascend(self, key: PRNGKeyArray, harm: Harm, start: Change) -> tuple[Change, Array]:
        """Projected steps along the gradient's sign (Madry et al., 2018)."""

        def step(_: Array, carry: Any) -> Any:
            change, worst = carry
            done, pullback = jax.vjp(harm, change)
            direction = jnp.sign(jnp.nan_to_num(pullback(jnp.ones_like(done))[0]))
            moved = (change + _PATH_LENGTH / self.attack_steps * direction).clip(-1, 1)
            return moved, _worse(worst, (change, done))

        unscored = start, jnp.full(len(start), -jnp.inf)
        # Halfway out, the path can still reach any corner.
        last, worst = jax.lax.fori_loop(0, self.attack_steps, step, (start / 2, unscored))
        return _worse(worst, (last, harm(last)))

    def _search(self, key: PRNGKeyArray, harm: Harm, start: Change) -> tuple[Change, Array]:
        """Flips ever fewer signs of the worst corner so far, and keeps what does no less harm."""

        def step(index: Array, worst: Any) -> Any:
            lots = jax.random.uniform(jax.random.fold_in(key, index), start.shape)
            flips = (lots < 0.5 / (1 + index)) | (lots == lots.min(1, keepdims=True))
            change = jnp.where(flips, -worst[0], worst[0])
            return _worse(worst, (change, harm(change)))

        return jax.lax.fori_loop(0, self.attack_steps, step, (start, harm(start)))


def _worse(old: Any, new: Any) -> tuple[Change, Array]:
    """For each agent, the more harmful of two (change, harm) pairs."""
    takes = new[1] >= old[1]
    return jnp.where(takes[:, None], new[0], old[0]), jnp.where(takes, new[1], old[1])


def _judge(context: ShiftContext, features: Array, clean: Array) -> Callable[[Array], Array]:
    """A function from the policy's answer to the harm that it does each agent."""
    spec, adversary = context.spec, context.adversary
    if not spec.discrete:
        if adversary is None:
            return lambda action: _displacement(spec, clean, action)
        return lambda action: -adversary(features, encoded(spec, action))
    if adversary is None:
        return lambda values: _regret(clean, values)
    actions = jnp.repeat(jnp.eye(spec.action_count)[:, None], len(features), 1)
    learned = jax.vmap(adversary, (None, 0), 1)(features, actions)
    # The policy's own values know of rare harm, such as collisions, that the adversary has not met.
    worth = _standardised(learned) + _standardised(clean)
    return lambda values: _expected_loss(worth, clean, values)


def _standardised(values: Float[Array, "N A"]) -> Float[Array, "N A"]:
    return (values - values.mean(-1, keepdims=True)) / (values.std(-1, keepdims=True) + 1e-6)


def _expected_loss(
    worth: Float[Array, "N A"], clean: Float[Array, "N A"], values: Float[Array, "N A"]
) -> Float[Array, " N"]:
    """The worth lost by the new choice; then that lost by a softmax over the new values."""
    chosen = jax.nn.one_hot(values.argmax(-1), worth.shape[-1])
    likely = jax.nn.softmax(values / (clean.std(-1, keepdims=True) / 2 + 1e-6))
    return -((chosen + _SMOOTH * likely) * worth).sum(-1)


def _regret(clean: Float[Array, "N A"], values: Float[Array, "N A"]) -> Float[Array, " N"]:
    """The clean value lost by the new choice; then how far poor actions have gained on good."""
    chosen = (clean * jax.nn.one_hot(values.argmax(-1), clean.shape[-1])).sum(-1)
    shortfall = clean.mean(-1, keepdims=True) - clean
    shortfall /= jnp.abs(shortfall).sum(-1, keepdims=True) + 1e-12
    return clean.max(-1) - chosen + _SMOOTH * (shortfall * (values - clean)).sum(-1)


def _displacement(spec: Spec, clean: Array, action: Array) -> Float[Array, " N"]:
    """The squared change of the action: the maximal action difference of Zhang et al. (2020)."""
    felt = spec.actions.clip(action) - spec.actions.clip(clean)
    return (felt**2 + _SMOOTH * (action - clean) ** 2).sum(-1)
