"""Trains an adversary against a frozen policy, by Q-learning.

The adversary cannot choose an action, only readings. So the backup takes its minimum over actions
that the attack has reached at the next step, and Q(s, a) = r + gamma min Q(s', reached).
"""

from collections.abc import Callable
from functools import partial
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.episodes import EpisodeBatch, Transition
from shiftbench.suite.engine.scoring import EPISODES_AT_ONCE, FIRST_EPISODE, batch_size
from shiftbench.suite.engine.snapshots import Checkpointer, Snapshot
from shiftbench.suite.shifts.adversary import Adversary, encoded
from shiftbench.suite.shifts.selection import Shifts

ROUNDS = 16
"""Each collects an equal part of the budget under the adversary so far, and then learns."""
UNTRIED_ROUNDS = 10
"""After each later round the adversary is tried out, and the most harmful one is kept. Whether it
finds a trap that the policy cannot leave varies from round to round."""
STEPS_AN_UPDATE = 6
ATTACK_STEPS = {"pgd": 2, "search": 3}
"""The attack's iterations while the adversary learns, where they cost most of the time."""

_BATCH, _GAMMA, _TAU, _EXPLORATION, _LEARNING_RATE = 128, 0.985, 0.02, 0.35, 6e-3
# Rewards are counted in their mean size, clipped, and scaled to keep values near 1.
_MOST_REWARD, _REWARD_SCALE = 10, 0.1
_LEAST_UNUSUAL, _MOST_UNUSUAL = 0.1, 4


class Experience(NamedTuple):
    """Steps of single agents."""

    features: Float[Array, "S F"]
    action: Float[Array, "S A"]
    reward: Float[Array, " S"]
    terminated: Bool[Array, " S"]
    next_features: Float[Array, "S F"]
    next_actions: Float[Array, "S K A"]


class _Learning(NamedTuple):
    """The arrays of the adversary's network, of its target network and of Adam."""

    online: Any
    target: Any
    optimiser: Any


class _Tried(NamedTuple):
    weights: Any
    rewards: Any
    """The sum of the policy's rewards in the trial episodes."""


def learn_adversary(
    compiler: Compiler,
    policy: Policy,
    task: BaseTask,
    shifts: Shifts,
    seed: int,
    checkpoints: Checkpointer | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Adversary:
    """The adversary for the attack among `shifts`, after the attack's `attack_budget` of steps."""
    spec, options = shifts.change_spec(task.spec), shifts.attack_options()
    steps = min(options["attack_steps"], ATTACK_STEPS[str(shifts.attack_used(policy, spec))])
    shifts, size = shifts.with_attack(attack_steps=steps), options["attack_budget"] // ROUNDS
    key = streams.key(seed, streams.Role.ADVERSARY)
    adversary = Adversary(key, spec)
    weights, structure = eqx.partition(adversary.network, eqx.is_array)
    learning = _Learning(weights, weights, optax.scale_by_adam().init(weights))
    env = Environment(task, shifts, spec.test_horizon, adversary)
    replay, best, first = _blank_replay(env, size * ROUNDS), _Tried(weights, np.float32("inf")), 0
    if checkpoints and (saved := checkpoints.load((learning, replay, best))):
        (learning, replay, best), first = saved.carry, int(saved.curves[0][0]["steps"]) // size
        replay = jax.tree.map(np.array, replay)

    def having(weights: Any, exploration: float | None) -> Adversary:
        """The adversary with these weights. The first round, which is random, sets its units."""
        seen, parts = (
            replay.features[:size],
            attrgetter("network", "centre", "spread", "exploration"),
        )
        chance = None if exploration is None else jnp.float32(exploration)
        values = eqx.combine(weights, structure), seen.mean(0), seen.std(0) + 1e-3, chance
        return eqx.tree_at(parts, adversary, values)

    def play(exploration: float, first_episode: int) -> Experience:
        attacked = eqx.tree_at(attrgetter("adversary"), env, having(learning.online, exploration))
        numbers = first_episode + np.arange(episodes_at_once(task, size), dtype=np.int32)
        playing = EpisodeBatch(compiler, policy, attacked, seed, numbers, len(numbers))
        steps = playing.record(_experience)
        return jax.tree.map(lambda each: np.nan_to_num(each.reshape(-1, *each.shape[2:])), steps)

    for number in range(first, ROUNDS):
        with compiler.running():
            exploring = partial(play, _EXPLORATION if number else 1.0)
            fresh = _collect(exploring, seed, number, size)
            for stored, new in zip(replay, fresh, strict=True):
                stored[number * size : (number + 1) * size] = new
            unit = np.float32(np.abs(replay.reward[:size]).mean() + 1e-6)
            learn = compiler.bind(_learn, (having(weights, None), size // STEPS_AN_UPDATE))
            learning = learn(learning, key, np.int32(number), unit, replay)
            if number >= UNTRIED_ROUNDS:
                tried = _Tried(learning.online, play(0.0, FIRST_EPISODE["trial"]).reward.sum())
                best = min(tried, best, key=attrgetter("rewards"))
        if checkpoints:
            taken = [[{"steps": np.array((number + 1) * size)}]]
            checkpoints.offer(Snapshot((learning, replay, best), taken, (0.0, 0.0)))
        on_progress((number + 1) / ROUNDS)
    return having(best.weights, None)


def episodes_at_once(task: BaseTask, size: int) -> int:
    """The whole episodes that give about `size` steps of single agents."""
    return min(ceil(size / (task.spec.test_horizon * task.spec.n_agents)), batch_size(task))


def _blank_replay(env: Environment, length: int) -> Experience:
    reach = env.attack_memory(env.blank_step()[0])
    (count, _, actions), (_, features) = reach.actions.shape, reach.features.shape
    shapes = (features,), (actions,), (), (), (features,), (count, actions)
    return Experience._make(np.zeros((length, *shape), np.float32) for shape in shapes)


def _collect(play: Callable[[int], Experience], seed: int, number: int, size: int) -> Experience:
    """A round's `size` steps, drawn from as many batches of whole episodes as it takes."""
    parts = list[Experience]()
    while sum(len(part.reward) for part in parts) < size:
        earlier = (number * size + len(parts)) * EPISODES_AT_ONCE
        parts.append(play(FIRST_EPISODE["adversary"] + earlier))
    whole = jax.tree.map(lambda *fields: np.concatenate(fields), *parts)
    drawn = np.random.default_rng([seed, number]).choice(len(whole.reward), size, replace=False)
    return Experience(*(field[drawn] for field in whole))


def _experience(env: Environment, step: Transition) -> Experience:
    before, after = env.attack_memory(step.before), env.attack_memory(step.after)
    spec = env.spec
    ended = jnp.full(spec.n_agents, step.outcome.terminated)
    action, reached = encoded(spec, step.action), after.actions.swapaxes(0, 1)
    return Experience(before.features, action, step.outcome.reward, ended, after.features, reached)


def _learn(
    fixed: tuple[Adversary, int],
    learning: _Learning,
    key: PRNGKeyArray,
    number: Int[Array, ""],
    reward_unit: Float[Array, ""],
    replay: Experience,
) -> _Learning:
    """The updates of one round, on all the steps so far."""
    adversary, updates = fixed
    filled = (number + 1) * (len(replay.reward) // ROUNDS)
    schedule = optax.linear_schedule(_LEARNING_RATE, _LEARNING_RATE / 10, ROUNDS)

    def critic(weights: Any) -> Adversary:
        return eqx.tree_at(lambda a: a.network, adversary, eqx.combine(weights, adversary.network))

    def targets(weights: Any, batch: Experience) -> Array:
        reached = jax.vmap(critic(weights), (None, 1))
        future = reached(batch.next_features, batch.next_actions).min(0)
        reward = (batch.reward / reward_unit).clip(-_MOST_REWARD, _MOST_REWARD)
        return _REWARD_SCALE * reward + _GAMMA * (1 - batch.terminated) * future

    def loss(weights: Any, batch: Experience, target: Array) -> Array:
        return optax.huber_loss(critic(weights)(batch.features, batch.action), target).mean()

    def update(learning: _Learning, drawn: Int[Array, " B"]) -> tuple[_Learning, None]:
        batch = Experience(*(field[drawn] for field in replay))
        gradient = jax.grad(loss)(learning.online, batch, targets(learning.target, batch))
        direction, state = optax.scale_by_adam().update(gradient, learning.optimiser)
        online = optax.apply_updates(
            learning.online, optax.tree.scale(-schedule(number), direction)
        )
        return _Learning(
            online, optax.incremental_update(online, learning.target, _TAU), state
        ), None

    # A good policy spends most steps in a few states, so unusual ones are drawn more often.
    unusual = (adversary.standardised(replay.features) ** 2).mean(-1).clip(0, _MOST_UNUSUAL)
    chances = (unusual + _LEAST_UNUSUAL) * (jnp.arange(len(unusual)) < filled)
    key = jax.random.fold_in(key, number)
    draws = jax.random.choice(key, len(chances), (updates, _BATCH), p=chances)
    return jax.lax.scan(update, learning, draws)[0]
