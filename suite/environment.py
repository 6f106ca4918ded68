"""A task under shifts and a time limit: what training and deployment both step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite import disturbances as kinds
from shiftbench.suite.attacks import Attack, Victim
from shiftbench.suite.disturbances import Chain, Disturbance, bounded, stream
from shiftbench.suite.errors import InputError
from shiftbench.suite.interfaces import (
    BaseTask,
    Metrics,
    Obs,
    Outcome,
    Policy,
    ScalableTask,
    Scales,
    Spec,
    Task,
)
from shiftbench.suite.shifts import Shifts


class Signals(NamedTuple):
    """One value for each signal that shifts disturb."""

    readings: Any
    obs: Any
    action: Any
    reward: Any
    presence: Any


class Episode(eqx.Module):
    """An episode in progress, and what its agents see now."""

    state: Any
    obs: Obs
    time: Int[Array, ""]
    score: Float[Array, ""]
    """The undisturbed return so far, for each agent on average."""
    memories: Signals
    scales: Scales | None
    invalid: Bool[Array, ""]
    """Whether the policy has chosen an action outside the action space, which voids the score."""


class Environment(eqx.Module):
    """Only shifts in force are compiled. Strengths are arrays, so a sweep needs one program."""

    task: BaseTask = eqx.field(static=True)
    spec: Spec = eqx.field(static=True)
    horizon: int = eqx.field(static=True)
    chains: Signals
    attack: Attack | None
    scale_ranges: Float[Array, "2 S"] | None

    def __init__(self, task: BaseTask, shifts: Shifts, horizon: int) -> None:
        self.task, self.spec, self.horizon = task, shifted_spec(task, shifts), horizon
        self.chains = _chains(shifts, self.spec, horizon)
        self.attack = None
        if shifts.attack_eps:
            method = shifts.attack == "pgd", shifts.attack_steps
            self.attack = Attack(_traced(shifts.attack_eps), *method, self.spec)
        ranges = [getattr(shifts, f"{name}_scale") for name in Scales._fields]
        ends = [[each[end] for each in ranges] for end in (0, -1)]
        self.scale_ranges = _traced(ends) if set(ranges) != {(1,)} else None

    def draw_scales(self, uniform: Callable[[tuple[int]], Any]) -> Scales | None:
        """An episode's dynamics, from a source of numbers in [0, 1)."""
        if self.scale_ranges is None:
            return None
        low, high = self.scale_ranges
        return Scales(*(low + uniform((len(low),)) * (high - low)))

    def begin(self, key: PRNGKeyArray, state: Any, victim: Victim | None = None) -> Episode:
        """`victim` is the policy that an attack is aimed at."""
        n, time = self.spec.n_agents, jnp.zeros((), int)
        idle = bounded(self.spec, self.spec.actions.idle(n))
        first = Signals(self.task.sense(state), None, idle, None, jnp.ones(n, bool))
        memories = Signals(*(c.begin(key, x) for c, x in zip(self.chains, first, strict=True)))
        memories, obs = self._observe(key, memories, time, state, victim)
        scales = self.draw_scales(lambda shape: jax.random.uniform(stream(key, "scales"), shape))
        return Episode(state, obs, time, jnp.zeros(()), memories, scales, jnp.array(False))

    def step(
        self, key: PRNGKeyArray, episode: Episode, action: Array, victim: Victim | None = None
    ) -> tuple[Episode, Outcome]:
        task, state = self.task, episode.state
        assert isinstance(task, Task)
        task_key, shift_key = jax.random.split(key)
        episode, action = self.actuate(shift_key, episode, action)
        if self.chains.presence.links:
            state = task.retain(state, self._present(shift_key, episode.memories, episode.time))
        if isinstance(task, ScalableTask) and episode.scales is not None:
            state, outcome = task.scaled_step(task_key, state, action, episode.scales)
        else:
            state, outcome = task.step(task_key, state, action)
        return self.arrive(shift_key, episode, state, outcome, victim)

    def actuate(self, key: PRNGKeyArray, episode: Episode, action: Array) -> tuple[Episode, Array]:
        """The part of a step before the simulator: the action that is carried out."""
        wanted, action = self.spec.actions.idle(self.spec.n_agents).shape, jnp.asarray(action)
        if action.shape != wanted:
            raise InputError(f"the policy chose an action of shape {action.shape}, not {wanted}")
        invalid = episode.invalid | ~self.spec.actions.accepts(action)
        chosen = episode.memories.action, episode.time, bounded(self.spec, action)
        memory, action = self.chains.action(key, *chosen)
        memories = episode.memories._replace(action=memory)
        return replace(episode, memories=memories, invalid=invalid), bounded(self.spec, action)

    def arrive(
        self,
        key: PRNGKeyArray,
        episode: Episode,
        state: Any,
        outcome: Outcome,
        victim: Victim | None = None,
    ) -> tuple[Episode, Outcome]:
        """The part of a step after the simulator, whether that is compiled or on the host."""
        time = episode.time + 1
        score = episode.score + self.task.discount**episode.time * outcome.reward.mean()
        _, reward = self.chains.reward(key, episode.memories.reward, time, outcome.reward)
        memories, obs = self._observe(key, episode.memories, time, state, victim)
        moved = Episode(state, obs, time, score, memories, episode.scales, episode.invalid)
        return moved, replace(outcome, reward=reward)

    def out_of_time(self, episode: Episode) -> Bool[Array, "*batch"]:
        return episode.time >= self.horizon

    def track(self, policy: Policy) -> Metrics:
        """The task's measures of a policy, which gets any distractors that it expects."""
        extra = self.spec.own_width - self.task.spec.own_width
        return self.task.track(_Distracted(policy, kinds.Distractors(extra)) if extra else policy)

    def _present(self, key: PRNGKeyArray, memories: Signals, time: Array) -> Bool[Array, " N"]:
        everyone = jnp.ones(self.spec.n_agents, bool)
        return self.chains.presence(key, memories.presence, time, everyone)[1]

    def _observe(
        self, key: PRNGKeyArray, memories: Signals, time: Array, state: Any, victim: Victim | None
    ) -> tuple[Signals, Obs]:
        def present(readings: PyTree) -> Obs:
            obs = self.task.present(readings)
            if self.chains.presence.links:
                obs = obs.silenced(~self._present(key, memories, time - 1))
            return self.chains.obs(key, memories.obs, time, obs)[1]

        memory, readings = self.chains.readings(
            key, memories.readings, time, self.task.sense(state)
        )
        if self.attack and victim:
            readings = self.attack(stream(key, "attack"), readings, present, victim)
        return memories._replace(readings=memory), present(readings)


def shifted_spec(task: BaseTask, shifts: Shifts) -> Spec:
    """The spec that agents are given."""
    spec, extra = task.spec, range(1, shifts.distractors + 1)
    spec = replace(spec, lossy_broadcast=bool(shifts.message_loss or shifts.leave_share))
    if not extra:
        return spec
    return replace(
        spec,
        own_width=spec.own_width + len(extra),
        names=(*spec.coordinates, *(f"distractor {number}" for number in extra)),
        scripted=spec.scripted and _Undistracted(spec.scripted, spec.own_width),
    )


def _chains(shifts: Shifts, spec: Spec, horizon: int) -> Signals:
    # Always compiling the Gaussian noise lets the commonest sweep share the unshifted program.
    active = {*shifts.changes(), "obs_noise_var"}

    def chain(**links: Callable[[Array], Disturbance]) -> Chain:
        names = tuple(name for name in links if name in active)
        return Chain(names, tuple(links[name](_traced(getattr(shifts, name))) for name in names))

    return Signals(
        readings=chain(
            obs_delay=lambda _: kinds.Delay(shifts.obs_delay),
            obs_noise_var=kinds.GaussianNoise,
            obs_uniform_noise=kinds.UniformNoise,
            obs_correlated_var=lambda v: kinds.CorrelatedNoise(v, _traced(shifts.obs_correlation)),
            obs_bias=kinds.Bias,
            obs_dropout=kinds.Dropout,
        ),
        obs=chain(
            message_loss=kinds.MessageLoss,
            distractors=lambda _: kinds.Distractors(shifts.distractors),
        ),
        action=chain(
            action_delay=lambda _: kinds.Delay(shifts.action_delay),
            action_noise_var=kinds.GaussianNoise,
            action_replace=lambda chance: kinds.Replacement(chance, spec),
            random_share=lambda share: kinds.RandomAgents(share, spec),
            fail_share=lambda share: kinds.Failures(share, spec, horizon),
        ),
        reward=chain(reward_noise_var=kinds.GaussianNoise),
        presence=chain(leave_share=lambda share: kinds.Departures(share, horizon)),
    )


def _traced(value: Any) -> Array:
    return jnp.asarray(value, jnp.float32)


@dataclass(frozen=True)
class _Undistracted:
    controller: Callable[[Obs], Array]
    width: int

    def __call__(self, obs: Obs) -> Array:
        return self.controller(replace(obs, own=obs.own[:, : self.width]))


class _Distracted(Policy):
    policy: Policy
    distractors: kinds.Distractors

    def initial_memory(self, n_agents: int) -> PyTree:
        return self.policy.initial_memory(n_agents)

    def act(self, key: PRNGKeyArray, memory: PyTree, obs: Obs) -> tuple[PyTree, Array]:
        _, obs = self.distractors(stream(key, "distractors"), None, jnp.zeros((), int), obs)
        return self.policy.act(key, memory, obs)


def where(condition: Bool[Array, "*batch"], chosen: PyTree, other: PyTree) -> PyTree:
    """`jnp.where` over pytrees whose leading axes are those of `condition`."""

    def select(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(select, chosen, other)
