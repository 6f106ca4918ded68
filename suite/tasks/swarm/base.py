"""What the swarm tasks share: options, the step, the reward and the metrics."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import Field

from shiftbench.suite.core.spaces import Discrete, Metrics, Obs, Spec
from shiftbench.suite.core.task import Outcome, ScalableTask, Scales, Sketch
from shiftbench.suite.tasks.swarm import sensors
from shiftbench.suite.tasks.swarm.arena import Arena, Points
from shiftbench.suite.tasks.swarm.physics import MOVES, NEIGHBOURS, RADIUS, Bodies, length
from shiftbench.suite.tasks.swarm.scripted import go_to_goal
from shiftbench.suite.tasks.swarm.sensors import Readings, Sighted

LANDMARK_RADIUS = 0.225
MOST_AGENTS = 100_000
PROGRESS_REWARD = 2.0
HOLDING_REWARD = 0.1
CONTACT_PENALTY = 0.25


class Aims(eqx.Module):
    """Where each agent is headed, and whether it is there."""

    goal: Points
    arrived: Bool[Array, " N"]
    sighted: Sighted | None = None


class Tally(eqx.Module):
    """Sums over the episode so far."""

    steps: Float[Array, ""]
    contacts: Float[Array, " N"]
    speed: Float[Array, " N"]
    first_arrival: Float[Array, " N"]
    """The step of each agent's first arrival; infinite until then."""


class Swarm(eqx.Module):
    bodies: Bodies
    landmarks: Points
    aims: Aims
    tally: Tally


class SwarmTask(ScalableTask[Swarm]):
    """N agents and N landmarks. A task says where they lie and which is whose goal."""

    default_steps: ClassVar[int] = 160_000
    default_episodes: ClassVar[int] = 32
    acceleration: ClassVar[float] = 2.0
    max_speed: ClassVar[float | None] = None
    landmarks_in_sight: ClassVar[int] = 0
    controller: ClassVar[Callable[[Obs], Array]] = go_to_goal

    n_agents: int = Field(16, ge=1, le=MOST_AGENTS)
    """The size of the swarm."""
    arena: Arena = "constant-density"
    """How starts and landmarks are placed."""
    density: float = Field(1.0, ge=0.01, le=4)
    """Agents to a unit of area, as a multiple of the arena's own. The whole layout is scaled."""

    @abstractmethod
    def place(self, key: PRNGKeyArray) -> tuple[Points, Points]:
        """The starts and the landmarks."""

    def aim(self, position: Points, landmarks: Points, present: Any = True) -> Aims:
        """Agent i is headed for landmark i."""
        return Aims(landmarks, present & (length(landmarks - position) < LANDMARK_RADIUS))

    def gain(self, before: Swarm, bodies: Bodies, aims: Aims) -> Float[Array, " N"]:
        """The reward before contacts. Progress is towards the goal that the agent was shown."""
        goal = before.aims.goal
        progress = length(goal - before.bodies.position) - length(goal - bodies.position)
        return PROGRESS_REWARD * progress + HOLDING_REWARD * aims.arrived

    @property
    def spec(self) -> Spec:
        return Spec(
            n_agents=self.n_agents,
            actions=Discrete(len(MOVES)),
            own_width=sensors.OWN_WIDTH + sensors.LANDMARK_WIDTH * self.landmarks_in_sight,
            horizon=50,
            test_horizon=100,
            neighbours=NEIGHBOURS,
            neighbour_width=sensors.NEIGHBOUR_WIDTH,
            broadcast_width=sensors.BROADCAST_WIDTH,
            scripted=type(self).controller,
        )

    @property
    def own_shifts(self) -> set[str]:
        return {"mass_scale", "damping_scale", "motor_scale", "leave_share", "message_loss"}

    def reset(self, key: PRNGKeyArray) -> Swarm:
        return self.arrange(*(points * self.density**-0.5 for points in self.place(key)))

    def retain(self, state: Swarm, present: Bool[Array, " N"]) -> Swarm:
        return replace(state, bodies=replace(state.bodies, present=present))

    def arrange(self, starts: Points, landmarks: Points) -> Swarm:
        """The first state of an episode with this layout."""
        zeros = jnp.zeros(self.n_agents)
        tally = Tally(jnp.zeros(()), zeros, zeros, zeros + jnp.inf)
        return Swarm(Bodies.at_rest(starts), landmarks, self.aim(starts, landmarks), tally)

    def scaled_step(
        self, key: PRNGKeyArray, state: Swarm, action: Array, scales: Scales
    ) -> tuple[Swarm, Outcome]:
        bodies = state.bodies.step(action, self.acceleration, self.max_speed, scales)
        aims = self.aim(bodies.position, state.landmarks, bodies.present)
        contacts = bodies.surroundings.contacts
        reward = bodies.present * self.gain(state, bodies, aims) - CONTACT_PENALTY * contacts
        steps = state.tally.steps + 1
        tally = Tally(
            steps,
            state.tally.contacts + contacts,
            state.tally.speed + length(bodies.velocity),
            jnp.minimum(state.tally.first_arrival, jnp.where(aims.arrived, steps, jnp.inf)),
        )
        return Swarm(bodies, state.landmarks, aims, tally), Outcome(reward, jnp.array(False))

    def sense(self, state: Swarm) -> Readings:
        return sensors.read(state.bodies, state.aims.goal, state.aims.sighted)

    def present(self, readings: Readings) -> Obs:
        return sensors.features(readings)

    def sketch(self, state: Swarm) -> Sketch:
        bodies, ones = state.bodies, jnp.ones(self.n_agents, int)
        tones = jnp.where(bodies.surroundings.contacts > 0, 3, 1 + state.aims.arrived)
        return Sketch(
            centres=jnp.concatenate([state.landmarks, bodies.position]),
            radii=jnp.concatenate([LANDMARK_RADIUS * ones, RADIUS * bodies.present]),
            tones=jnp.concatenate([0 * ones, tones]),
        )

    def metrics(self, state: Swarm) -> Metrics:
        tally = state.tally
        return {
            "success": state.aims.arrived.mean(),
            "collisions": tally.contacts.mean(),
            "speed": tally.speed.mean() / tally.steps,
            "arrival_time": jnp.minimum(tally.first_arrival / tally.steps, 1).mean(),
            "all_arrived": jnp.isfinite(tally.first_arrival).all(),
        }
