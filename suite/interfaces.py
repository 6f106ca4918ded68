"""What a task and an agent must provide. Both sides, and the harness, depend on this alone.

Everything is pure and unbatched: one episode with N agents. The harness adds the batch axes.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import isfunction
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree, Shaped

from shiftbench.suite import streams
from shiftbench.suite.jax_settings import full_precision
from shiftbench.suite.options import Options

if TYPE_CHECKING:
    import gymnasium

State = TypeVar("State")
Metrics: TypeAlias = dict[str, Array]


class Obs(eqx.Module):
    """What N agents observe. No width depends on N."""

    own: Float[Array, "*batch N D"]
    neighbours: Float[Array, "*batch N K E"]
    """Nearest first; zero where `mask` is false."""
    mask: Bool[Array, "*batch N K"]
    broadcast: Float[Array, "*batch N P"]
    """What each agent announces to the whole swarm; zero where the announcement was not heard."""
    sent: Float[Array, "*batch N P"] | None = None
    """Every announcement, heard or not. It is None unless a shift can silence some."""

    @staticmethod
    def alone(vector: Float[Array, " D"]) -> "Obs":
        """The observation of a single agent: N = 1, K = 0."""
        return Obs(vector[None], jnp.zeros((1, 0, 0)), jnp.zeros((1, 0), bool), jnp.zeros((1, 0)))

    @property
    def own_broadcast(self) -> Float[Array, "*batch N P"]:
        """Each agent's own announcement, which it knows even if nobody heard it."""
        return self.broadcast if self.sent is None else self.sent

    @property
    def heard(self) -> Bool[Array, "*batch N"] | None:
        """Whose announcements arrived, or None if all always do."""
        return None if self.sent is None else self.broadcast.any(-1)

    def silenced(self, lost: Bool[Array, " N"]) -> "Obs":
        """The observation without the announcements of the `lost` agents."""
        broadcast = jnp.where(lost[:, None], 0, self.broadcast)
        return replace(self, broadcast=broadcast, sent=self.own_broadcast)

    @property
    def flat(self) -> Float[Array, "*batch N F"]:
        """Each agent's own features, then its neighbours' side by side."""
        *lead, count, width = self.neighbours.shape
        return jnp.concatenate([self.own, self.neighbours.reshape(*lead, count * width)], -1)

    @property
    def shares(self) -> Float[Array, "*batch N K"]:
        """Weights of a mean over neighbours. With none, it is a mean over the empty slots."""
        present = self.mask | ~self.mask.any(-1, keepdims=True)
        return present / present.sum(-1, keepdims=True)

    def pool(self, values: Shaped[Array, "*batch N K F"]) -> Float[Array, "*batch N F"]:
        """The mean over neighbours, term by term; a CPU is slow to reduce so short an axis."""
        first, *rest = jnp.unstack(values * self.shares[..., None], axis=-2)
        return sum(rest, first)

    @property
    def global_state(self) -> Float[Array, "*batch S"]:
        """What mixers and central critics see in training. Its width grows with N."""
        return jax.lax.collapse(jnp.concatenate([self.own, self.own_broadcast], -1), -2)


@dataclass(frozen=True)
class Discrete:
    """Actions 0 to `count` - 1, as integers of shape [N]. Action 0 does nothing."""

    count: int

    def idle(self, n_agents: int) -> Int[Array, " N"]:
        return jnp.zeros(n_agents, int)

    def sample(self, key: PRNGKeyArray, n_agents: int) -> Int[Array, " N"]:
        return jax.random.randint(key, (n_agents,), 0, self.count)

    @property
    def rule(self) -> str:
        """What `accepts` asks of an action, in words."""
        return f"a whole number from 0 to {self.count - 1}"

    def accepts(self, action: Any) -> Bool[Array, ""]:
        return ((action >= 0) & (action < self.count) & (action // 1 == action)).all()


@dataclass(frozen=True)
class Box:
    """Real actions of shape [N, A]. The task clips them to these bounds."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def scale(self, unit: Float[Array, "*batch A"]) -> Float[Array, "*batch A"]:
        """Maps [-1, 1] onto the bounds."""
        low, high = jnp.array(self.low), jnp.array(self.high)
        return (high + low) / 2 + unit * (high - low) / 2

    def idle(self, n_agents: int) -> Float[Array, "N A"]:
        return jnp.zeros((n_agents, len(self.low)))

    def sample(self, key: PRNGKeyArray, n_agents: int) -> Float[Array, "N A"]:
        low, high = jnp.array(self.low), jnp.array(self.high)
        return jax.random.uniform(key, (n_agents, len(low)), minval=low, maxval=high)

    @property
    def rule(self) -> str:
        """What `accepts` asks of an action, in words."""
        return "finite"

    def accepts(self, action: Any) -> Bool[Array, ""]:
        return (abs(action) < np.inf).all()


@dataclass(frozen=True)
class Spec:
    """All that an agent may know about its task."""

    n_agents: int
    actions: Discrete | Box
    own_width: int
    horizon: int
    """Steps in a training episode."""
    test_horizon: int
    neighbours: int = 0
    neighbour_width: int = 0
    """Where there are neighbours, the last columns are positive at each one's previous action."""
    broadcast_width: int = 0
    scripted: Callable[[Obs], Array] | None = None
    """The task's hand-written controller, for the `scripted` reference."""
    names: tuple[str, ...] = ()
    """What the coordinates of `own` are called, where they have names."""
    lossy_broadcast: bool = False
    """Whether a shift can silence announcements, so that observations have `sent`."""

    def blank_obs(self) -> Obs:
        n, k = self.n_agents, self.neighbours
        own, neighbours = jnp.zeros((n, self.own_width)), jnp.zeros((n, k, self.neighbour_width))
        broadcast = jnp.zeros((n, self.broadcast_width))
        sent = broadcast if self.lossy_broadcast else None
        return Obs(own, neighbours, jnp.zeros((n, k), bool), broadcast, sent)

    @property
    def discrete(self) -> bool:
        return isinstance(self.actions, Discrete)

    @property
    def coordinates(self) -> tuple[str, ...]:
        """`names`, or numbers in their place."""
        return self.names or tuple(f"obs[{index}]" for index in range(self.own_width))

    @property
    def action_count(self) -> int:
        """The number of discrete actions, or the length of a real one."""
        return self.actions.count if isinstance(self.actions, Discrete) else len(self.actions.low)

    @property
    def flat_width(self) -> int:
        return self.own_width + self.neighbours * self.neighbour_width

    @property
    def state_width(self) -> int:
        return self.n_agents * (self.own_width + self.broadcast_width)


class Outcome(eqx.Module):
    """What a step gives. A time limit is not a termination: the harness keeps the clock."""

    reward: Float[Array, " N"]
    terminated: Bool[Array, ""]
    shaping: Float[Array, " N"] | None = None
    """An extra reward for learners, which fades out by half of the budget. Scores leave it out."""


class Scales(NamedTuple):
    """Factors on a simulator's dynamics, fixed through an episode."""

    mass: Any = 1.0
    gravity: Any = 1.0
    friction: Any = 1.0
    damping: Any = 1.0
    length: Any = 1.0
    motor: Any = 1.0


NOMINAL = Scales()


class Sketch(eqx.Module):
    """A state as discs in the plane, drawn in order."""

    centres: Float[Array, "S 2"]
    radii: Float[Array, " S"]
    tones: Int[Array, " S"]
    """0 for scenery, 1 for an agent, 2 for one that is doing well and 3 for one in trouble."""
    joined: bool = eqx.field(static=True, default=False)
    """Whether a rod joins each disc to the next."""


class BaseTask(Options):
    """What compiled and host-stepped tasks share. Fields are options for scenarios to set."""

    version: ClassVar[int] = 1
    """Raised whenever scores stop being comparable with earlier ones."""
    default_steps: ClassVar[int] = 100_000
    default_episodes: ClassVar[int] = 32
    discount: ClassVar[float] = 1.0
    """The discount in the reported return."""
    normalised_by_ratio: ClassVar[bool] = False
    """Whether the normalised score is the best cost over the agent's."""
    ranked_by: ClassVar[str] = "return"
    """The metric that ranks and normalised scores go by, where higher is better.

    Name one of `metrics` if the return is not comparable between swarm sizes.
    """

    @property
    @abstractmethod
    def spec(self) -> Spec: ...

    @property
    def target_return(self) -> float | None:
        """The best known value of `ranked_by`. By default it is the best mean in each report."""
        return None

    @property
    def own_shifts(self) -> set[str]:
        """Those that it supports of the `*_scale` shifts, `leave_share` and `message_loss`."""
        return {"message_loss"} if self.spec.neighbours or self.spec.broadcast_width else set()

    def sense(self, state: Any) -> PyTree:
        """Sensor readings. Shifts disturb the float arrays, which must be in physical units.

        Where there are several agents, each array has one row for each.
        """
        return state

    def present(self, readings: PyTree) -> Obs:
        """Scales and arranges readings for the agent."""
        return Obs.alone(readings)

    def observe(self, state: Any) -> Obs:
        """The undisturbed observation."""
        return self.present(self.sense(state))

    def metrics(self, state: Any) -> Metrics:
        """Scalars for the episode that ended in `state`, beyond its return."""
        return {}

    def track(self, policy: "Policy") -> Metrics:
        """Measures of the policy to add to each point of the learning curve."""
        return {}


class Task(BaseTask, Generic[State]):
    """A simulator written in JAX."""

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> State: ...

    @abstractmethod
    def step(self, key: PRNGKeyArray, state: State, action: Array) -> tuple[State, Outcome]: ...

    def draw_starts(self, episodes: np.ndarray) -> PyTree:
        """For each numbered evaluation episode, the argument of `start`. Runs outside `jit`."""
        return episodes

    def start(self, drawn: PyTree) -> State:
        """The first state of an evaluation episode: the same for every agent and seed."""
        return self.reset(streams.key(drawn, streams.Role.EPISODE_START))

    def retain(self, state: State, present: Bool[Array, " N"]) -> State:
        """The state without the agents that have left, for `leave_share`."""
        raise NotImplementedError

    def sketch(self, state: State) -> Sketch:
        """What `render` draws."""
        raise NotImplementedError


class ScalableTask(Task[State]):
    """A simulator whose dynamics can be shifted. `own_shifts` names the factors that it uses."""

    @abstractmethod
    def scaled_step(
        self, key: PRNGKeyArray, state: State, action: Array, scales: Scales
    ) -> tuple[State, Outcome]: ...

    def step(self, key: PRNGKeyArray, state: State, action: Array) -> tuple[State, Outcome]:
        return self.scaled_step(key, state, action, NOMINAL)


class HostTask(BaseTask):
    """A Gymnasium environment, stepped from Python. Its state is its observation vector."""

    @abstractmethod
    def make(self) -> "gymnasium.Env":
        """A new environment that truncates its episodes at `spec.horizon`."""

    def restart(self, env: "gymnasium.Env", seed: int, scales: Scales | None) -> np.ndarray:
        """Resets `env`, and gives its first observation. `scales` comes only if it is supported."""
        return env.reset(seed=seed)[0]

    @property
    def envpool_id(self) -> str | None:
        """The EnvPool environment that stands in for `make` in training, if any."""
        return None


class Rollout(eqx.Module):
    """T consecutive steps of B environments. An episode may end anywhere in it."""

    obs: Obs
    action: Array
    reward: Float[Array, "T B N"]
    next_obs: Obs
    """What followed the action, before any reset."""
    terminated: Bool[Array, "T B"]
    truncated: Bool[Array, "T B"]
    extras: PyTree
    """Whatever `explore` returned."""

    @property
    def done(self) -> Bool[Array, "T B"]:
        return self.terminated | self.truncated


class Policy(eqx.Module):
    """What is saved and deployed. No parameter may depend on N."""

    differentiable: ClassVar[bool] = True
    """Whether an attack may take gradients of its continuous actions or its action values."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Makes a policy multiply in full float32 wherever it is called, as when it was scored."""
        super().__init_subclass__(**keywords)
        for name in {"act", "action_values", "__call__"} & vars(cls).keys():
            if isfunction(method := vars(cls)[name]):
                setattr(cls, name, full_precision()(method))

    def initial_memory(self, n_agents: int) -> PyTree:
        """The memory at the start of each episode; None unless the policy is recurrent."""
        return None

    @abstractmethod
    def act(self, key: PRNGKeyArray, memory: PyTree, obs: Obs) -> tuple[PyTree, Array]: ...

    def action_values(self, key: PRNGKeyArray, memory: PyTree, obs: Obs) -> Array | None:
        """For discrete actions, the Q-values or logits [N, A] that `act` chooses by, if any."""
        return None


class Agent(Options, Generic[State]):
    """Frozen hyperparameters and pure functions of a state. Never holds an environment."""

    @classmethod
    def tuned(cls, task: str) -> dict[str, Any]:
        """Options whose tuned default on `task` is not the field's."""
        return {}

    @classmethod
    def presets(cls, task: str) -> dict[str, dict[str, Any]]:
        """Named sets of options, chosen with `preset`."""
        return {}

    def misfit(self, spec: Spec) -> str | None:
        """Why the agent cannot run on such a task, or None if it can."""
        return None

    @abstractmethod
    def init(self, key: PRNGKeyArray, spec: Spec) -> State: ...

    @abstractmethod
    def policy(self, state: State) -> Policy: ...


class Learner(Agent[State]):
    """An agent that trains. Each iteration collects one rollout and calls `update` once."""

    @abstractmethod
    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        """(T, B): the steps in a rollout, and the environments that run side by side."""

    def gives_up(self, time: Int[Array, ""], reward: Float[Array, " N"]) -> Bool[Array, ""]:
        """Whether to cut a training episode short after this step, as a time limit would."""
        return jnp.array(False)

    @abstractmethod
    def explore(
        self, key: PRNGKeyArray, state: State, memory: PyTree, obs: Obs
    ) -> tuple[PyTree, Array, PyTree]:
        """The next memory, the action, and extras to keep in the rollout."""

    @abstractmethod
    def update(
        self, key: PRNGKeyArray, state: State, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[State, Metrics]:
        """Learns from a rollout. `progress` is the share of the budget spent before it."""
