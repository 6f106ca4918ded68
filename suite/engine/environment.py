"""A task under shifts and a time limit: what training and deployment both step."""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.shift import ShiftContext, Signal, Victim
from shiftbench.suite.core.spaces import Metrics, Obs, Spec
from shiftbench.suite.core.task import BaseTask, Outcome, Scales
from shiftbench.suite.shifts.adversary import Adversary, Reach
from shiftbench.suite.shifts.chain import Chain, TracedShift
from shiftbench.suite.shifts.selection import ATTACK, Shifts


class Signals(NamedTuple):
    """One value for each signal that shifts act on. Sensors are part of the readings."""

    readings: Any
    observation: Any
    action: Any
    reward: Any
    presence: Any
    dynamics: Any


class Control(NamedTuple):
    """What a simulator is given for one step. A part that no shift acts on is None."""

    action: Array
    scales: Scales | None
    present: Bool[Array, " N"] | None


class Episode(eqx.Module):
    """An episode in progress, and what its agents see now."""

    state: Any
    obs: Obs
    time: Int[Array, ""]
    score: Float[Array, ""]
    """The undisturbed return so far, for each agent on average."""
    memories: Signals
    present: Bool[Array, " N"] | None
    """The agents that took part in the last step, or None if all always do."""
    invalid: Bool[Array, ""]
    """Whether the policy or a shift has given an invalid action, which voids the score."""


class Environment(eqx.Module):
    """Applies shifts around a simulator's step, which a back end carries out.

    Only shifts in force are compiled. Their strengths are arrays, so a sweep needs one program.
    """

    task: BaseTask = eqx.field(static=True)
    spec: Spec = eqx.field(static=True)
    horizon: int = eqx.field(static=True)
    chains: Signals
    adversary: Adversary | None

    def __init__(
        self, task: BaseTask, shifts: Shifts, horizon: int, adversary: Adversary | None = None
    ) -> None:
        self.adversary = adversary
        self.task, self.spec, self.horizon = task, shifts.change_spec(task.spec), horizon
        compiled = shifts.as_compiled()

        def chain(*signals: Signal) -> Chain:
            return Chain(tuple(map(TracedShift, compiled.of(*signals))))

        self.chains = Signals(
            readings=chain("readings", "sensors"),
            observation=chain("observation"),
            action=chain("action"),
            reward=chain("reward"),
            presence=chain("presence"),
            dynamics=chain("dynamics"),
        )

    @property
    def needs_policy(self) -> bool:
        """Whether an attack is in force, so that `begin` and `after_step` need a victim."""
        return any(each.template.needs_policy for each in self.chains.readings.shifts)

    def attack_memory(self, episode: Episode) -> Reach:
        """What the attack noted at the episode's last step, while its adversary learns."""
        names = [each.name for each in self.chains.readings.shifts]
        return episode.memories.readings[names.index(ATTACK)].own

    def first_scales(self, key: PRNGKeyArray) -> Scales:
        """The dynamics of the episode that `begin` would start with this key."""
        chain, context = self.chains.dynamics, self._context(jnp.zeros((), int))
        return chain(key, chain.begin(key, _nominal(), context), _nominal(), context)[1]

    def begin(self, key: PRNGKeyArray, state: Any, victim: Victim | None = None) -> Episode:
        """An episode that starts in `state`. `victim` is the policy that an attack is aimed at."""
        n, time = self.spec.n_agents, jnp.zeros((), int)
        everyone, readings = jnp.ones(n, bool), self.task.sense(state)
        present = everyone if self.chains.presence else None
        first = Signals(
            readings=readings,
            observation=self._arrange(readings, present) if self.chains.observation else None,
            action=self.spec.actions.idle(n),
            reward=jnp.zeros(n),
            presence=everyone,
            dynamics=_nominal(),
        )
        pairs = zip(self.chains, first, strict=True)
        memories = Signals(*(chain.begin(key, each, self._context(time)) for chain, each in pairs))
        memories, obs = self._observe(key, memories, time, state, present, victim)
        return Episode(state, obs, time, jnp.zeros(()), memories, present, jnp.array(False))

    def before_step(
        self, key: PRNGKeyArray, episode: Episode, action: Array
    ) -> tuple[Episode, Control]:
        """Shifts the chosen action, the dynamics and who is present."""
        space, n, action = self.spec.actions, self.spec.n_agents, jnp.asarray(action)
        if action.shape != (wanted := space.idle(n).shape):
            raise InputError(f"the policy chose an action of shape {action.shape}, not {wanted}")
        invalid = episode.invalid | ~space.accepts(action)
        chains, before, context = self.chains, episode.memories, self._context(episode.time)
        # Clipping first keeps an action beyond a bound from absorbing the noise.
        of_action, action = chains.action(key, before.action, space.clip(action), context)
        invalid |= ~space.accepts(action) if chains.action else False
        of_dynamics, scales = chains.dynamics(key, before.dynamics, _nominal(), context)
        of_presence, present = chains.presence(key, before.presence, jnp.ones(n, bool), context)
        memories = before._replace(action=of_action, dynamics=of_dynamics, presence=of_presence)
        control = Control(
            space.clip(action),
            scales if chains.dynamics else None,
            present if chains.presence else None,
        )
        moved = replace(episode, memories=memories, present=control.present, invalid=invalid)
        return moved, control

    def after_step(
        self,
        key: PRNGKeyArray,
        episode: Episode,
        state: Any,
        outcome: Outcome,
        victim: Victim | None = None,
    ) -> tuple[Episode, Outcome]:
        """Keeps the score, and shifts the reward and the observation of the new state."""
        time, context = episode.time + 1, self._context(episode.time)
        score = episode.score + self.task.discount**episode.time * outcome.reward.mean()
        memory, reward = self.chains.reward(key, episode.memories.reward, outcome.reward, context)
        memories = episode.memories._replace(reward=memory)
        memories, obs = self._observe(key, memories, time, state, episode.present, victim)
        moved = Episode(state, obs, time, score, memories, episode.present, episode.invalid)
        return moved, replace(outcome, reward=reward)

    def blank_step(self) -> tuple[Episode, Control, Episode, Outcome]:
        """The shapes of an episode's start and of a step, without the simulator. Nothing runs."""
        key, n = streams.key(0, streams.Role.EPISODE_STEPS), self.spec.n_agents
        victim = Victim(RandomPolicy(self.spec), None)

        def step(state: Any) -> tuple[Episode, Control, Episode, Outcome]:
            first = self.begin(key, state, victim)
            episode, control = self.before_step(key, first, self.spec.actions.idle(n))
            outcome = Outcome(jnp.zeros(n), jnp.array(False))
            return first, control, *self.after_step(key, episode, state, outcome, victim)

        return jax.eval_shape(step, self.task.blank_state())

    def out_of_time(self, episode: Episode) -> Bool[Array, "*batch"]:
        return episode.time >= self.horizon

    def track(self, policy: Policy) -> Metrics:
        """The task's measures of a policy, whose observations get the width that it expects."""
        if self.spec.own_width == self.task.spec.own_width:
            return self.task.track(policy)
        return self.task.track(_ShiftedInput(policy, self))

    def shift_observation(self, key: PRNGKeyArray, obs: Obs) -> Obs:
        """A clean observation, as the shifts of observations leave an episode's first one."""
        chain, context = self.chains.observation, self._context(jnp.zeros((), int))
        return chain(key, chain.begin(key, obs, context), obs, context)[1]

    def _context(self, time: Array) -> ShiftContext:
        return ShiftContext(self.spec, time, self.horizon, adversary=self.adversary)

    def _arrange(self, readings: PyTree, present: Array | None) -> Obs:
        obs = self.task.present(readings)
        return obs if present is None else obs.silenced(~present)

    def _observe(
        self,
        key: PRNGKeyArray,
        memories: Signals,
        time: Array,
        state: Any,
        present: Array | None,
        victim: Victim | None,
    ) -> tuple[Signals, Obs]:
        context = self._context(time)

        def observed(readings: PyTree) -> tuple[Any, Obs]:
            obs = self._arrange(readings, present)
            return self.chains.observation(key, memories.observation, obs, context)

        aimed = replace(context, victim=victim, present=lambda readings: observed(readings)[1])
        clean = self.task.sense(state)
        of_readings, readings = self.chains.readings(key, memories.readings, clean, aimed)
        of_observation, obs = observed(readings)
        return memories._replace(readings=of_readings, observation=of_observation), obs


def _nominal() -> Scales:
    return Scales(*(jnp.ones(()) for _ in Scales._fields))


class RandomPolicy(Policy):
    """Acts uniformly at random, to try a task or a shift out."""

    spec: Spec = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.spec.actions.sample(key, len(obs.own))


class _ShiftedInput(Policy):
    policy: Policy
    env: Environment

    def initial_memory(self, n_agents: int) -> PyTree:
        return self.policy.initial_memory(n_agents)

    def act(self, key: PRNGKeyArray, memory: PyTree, obs: Obs) -> tuple[PyTree, Array]:
        return self.policy.act(key, memory, self.env.shift_observation(key, obs))
