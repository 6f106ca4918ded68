"""What a task must provide.

Everything is pure and unbatched: one episode with N agents. The harness adds the batch axes.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.options import Options
from shiftbench.suite.core.spaces import Metrics, Obs, Spec

if TYPE_CHECKING:
    import gymnasium

State = TypeVar("State")


class Outcome(eqx.Module):
    """What a step gives. A time limit is not a termination: the harness keeps the clock."""

    reward: Float[Array, " N"]
    terminated: Bool[Array, ""]
    shaping: Float[Array, " N"] | None = None
    """An extra reward for learners, which fades out by half of the budget. Scores leave it out."""


class Scales(NamedTuple):
    """Factors on a simulator's dynamics."""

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

    @abstractmethod
    def blank_state(self) -> PyTree:
        """The shapes and types of a state. `Task` and `HostTask` both provide it."""

    @property
    def target_return(self) -> float | None:
        """The best known value of `ranked_by`. By default it is the best mean in each report."""
        return None

    @property
    def own_shifts(self) -> set[str]:
        """Which of the `*_scale` shifts, `leave_share` and `message_loss` the task supports."""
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

    def track(self, policy: Policy) -> Metrics:
        """Measures of the policy to add to each point of the learning curve."""
        return {}


class Task(BaseTask, Generic[State]):
    """A simulator written in JAX."""

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> State: ...

    @abstractmethod
    def step(self, key: PRNGKeyArray, state: State, action: Array) -> tuple[State, Outcome]: ...

    def blank_state(self) -> PyTree:
        return jax.eval_shape(self.reset, streams.key(0, streams.Role.TRAINING))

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
    """A Gymnasium environment, stepped from Python. Its state is its observation.

    With several agents, observations and actions have a row for each, and the reward is one
    number for each or one for all.
    """

    @abstractmethod
    def make(self) -> "gymnasium.Env":
        """A new environment that truncates its episodes at `spec.horizon`."""

    def restart(self, env: "gymnasium.Env", seed: int, scales: Scales | None) -> np.ndarray:
        """Resets `env`, and gives its first observation. `scales` comes only if it is supported."""
        return env.reset(seed=seed)[0]

    def rescale(self, env: "gymnasium.Env", scales: Scales) -> None:
        """Changes the dynamics in mid-episode, for a shift that begins late or that varies."""
        raise InputError("the task's dynamics cannot change in mid-episode: it has no `rescale`")

    def blank_state(self) -> jax.ShapeDtypeStruct:
        agents = (self.spec.n_agents,) if self.spec.n_agents > 1 else ()
        return jax.ShapeDtypeStruct((*agents, self.spec.own_width), jnp.float32)

    @property
    def envpool_id(self) -> str | None:
        """The EnvPool environment that stands in for `make` in training, if any."""
        return None
