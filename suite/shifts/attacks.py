"""Adversaries that change each agent's sensor readings within an L-infinity ball.

They are myopic: each step, they make the policy's answer as unlike its clean one as they can.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from pydantic import Field

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.shift import Shift, ShiftContext, Size
from shiftbench.suite.core.spaces import Spec

Change = Float[Array, "N F"]
"""Of each agent's readings, in units of the ball's radius."""
Harm = Callable[[Change], Float[Array, " N"]]

# Harm that is real comes first. A small smooth term gives a direction where that is flat.
_SMOOTH = 1e-3
_PATH_LENGTH = 2.5


class Attack(Shift):
    """The most by which an adversary may change each sensor."""

    acts_on, order, needs_policy = "readings", 900, True

    strength: Size = 0.0
    attack: Literal["pgd", "search"] = "pgd"
    """The adversary's method: pgd or search."""
    attack_steps: int = Field(10, ge=1, le=1000)
    """The adversary's iterations from each of two starts."""

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: PyTree, context: ShiftContext
    ) -> tuple[None, PyTree]:
        """The worst readings found, from a random corner of the ball and from the opposite one."""
        assert context.victim is not None
        spec, (policy, policy_memory) = context.spec, context.victim
        rows, restore = _by_agent(signal, spec.n_agents)
        policy_key, start_key, search_key = jax.random.split(key, 3)
        asked = policy_key, policy_memory
        valued = policy.action_values(*asked, context.present(signal)) is not None

        def answer(change: Change) -> Array:
            obs = context.present(restore(rows + self.strength * change))
            if valued:
                return jnp.asarray(policy.action_values(*asked, obs))
            action = policy.act(*asked, obs)[1]
            return jax.nn.one_hot(action, spec.action_count) if spec.discrete else action

        clean = answer(jnp.zeros_like(rows))

        def harm(change: Change) -> Float[Array, " N"]:
            if spec.discrete:
                return _regret(clean, answer(change))
            return _displacement(spec, clean, answer(change))

        climb = self._ascend if self.options_used(policy, spec)["attack"] == "pgd" else self._search
        corner = jax.random.rademacher(start_key, rows.shape, float)
        starts = jnp.stack([corner, -corner])
        changes, harms = jax.lax.map(lambda start: climb(search_key, harm, start), starts)
        return None, restore(rows + self.strength * _worse(*zip(changes, harms, strict=True))[0])

    def policy_calls(self) -> int:
        return 2 * self.attack_steps

    def options_used(self, policy: Policy, spec: Spec) -> Settings:
        """A policy that has no gradient is always searched."""

        def values() -> Array | None:
            key, memory = streams.key(0, streams.Role.POLICY), policy.initial_memory(spec.n_agents)
            return policy.action_values(key, memory, spec.blank_obs())

        smooth = self.attack == "pgd" and policy.differentiable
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


def _by_agent(readings: PyTree, n: int) -> tuple[Float[Array, "N F"], Callable[[Array], PyTree]]:
    """The float readings with one row an agent, and the way back."""
    physical, discrete = eqx.partition(readings, eqx.is_inexact_array)
    fields, structure = jax.tree.flatten(physical)
    ends = list(accumulate(field.size // n for field in fields))

    def restore(rows: Array) -> PyTree:
        parts = zip(jnp.split(rows, ends[:-1], 1), fields, strict=True)
        shaped = [part.reshape(field.shape).astype(field.dtype) for part, field in parts]
        return eqx.combine(jax.tree.unflatten(structure, shaped), discrete)

    return jnp.concatenate([field.reshape(n, -1) for field in fields], 1), restore
