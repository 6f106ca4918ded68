"""A discounted linear-quadratic regulator, whose optimum is known."""

from functools import cache
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.linalg import solve_discrete_are

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.spaces import Box, Metrics, Obs, Spec
from shiftbench.suite.core.task import NOMINAL, Outcome, ScalableTask, Scales, Sketch

CART_MASS, POLE_MASS, HALF_LENGTH, GRAVITY = 1.0, 0.1, 0.5, 9.8
DT = 0.02
STATE_COST = np.array([1, 0.1, 10, 0.1])
ACTION_COST = 0.01
DISCOUNT = 0.99
MAX_FORCE = 10.0
START_BOUND = np.array([0.5, 0.5, 0.1, 0.5])
HORIZON = 200
TRACKED_STARTS = 64


def dynamics(scales: Scales = NOMINAL) -> tuple[np.ndarray, np.ndarray]:
    """A and B in s' = A s + B u: Euler steps of the cart-pole, linearised at the upright."""
    pole_share = POLE_MASS / (CART_MASS + POLE_MASS)
    half_length = HALF_LENGTH * scales.length
    # Each row is a rate's dependence on (x, x speed, angle, angular speed, force).
    _, speed, angle, angular_speed, force = np.eye(5)
    push = scales.motor / (scales.mass * (CART_MASS + POLE_MASS)) * force
    angular = (GRAVITY * scales.gravity * angle - push) / (half_length * (4 / 3 - pole_share))
    linear = push - pole_share * half_length * angular
    rows = speed, linear, angular_speed, angular
    rates: Any = sum(row * place[:, None] for row, place in zip(rows, np.eye(4), strict=True))
    return np.eye(4) + DT * rates[:, :4], DT * rates[:, 4:]


@cache
def riccati() -> tuple[np.ndarray, np.ndarray]:
    """P and K: with no bound on the force, the least cost is s' P s, reached by u = -K s."""
    a, b = (np.sqrt(DISCOUNT) * matrix for matrix in dynamics())
    cost = solve_discrete_are(a, b, np.diag(STATE_COST), ACTION_COST)
    return cost, np.linalg.solve(ACTION_COST + b.T @ cost @ b, b.T @ cost @ a)


def optimal_force(obs: Obs) -> Float[Array, "1 1"]:
    return -obs.own @ riccati()[1].T


class Lqr(ScalableTask[Array]):
    """Balance a linearised cart-pole at the least discounted quadratic cost."""

    version: ClassVar[int] = 1
    default_steps: ClassVar[int] = 400_000
    default_episodes: ClassVar[int] = 100
    discount: ClassVar[float] = DISCOUNT
    normalised_by_ratio: ClassVar[bool] = True

    @property
    def spec(self) -> Spec:
        return Spec(
            n_agents=1,
            actions=Box((-MAX_FORCE,), (MAX_FORCE,)),
            own_width=4,
            horizon=HORIZON,
            test_horizon=HORIZON,
            scripted=optimal_force,
            names=("position", "speed", "angle", "angular speed"),
        )

    @property
    def own_shifts(self) -> set[str]:
        return {"mass_scale", "gravity_scale", "length_scale", "motor_scale"}

    def reset(self, key: PRNGKeyArray) -> Array:
        return START_BOUND * jax.random.uniform(key, (4,), minval=-1)

    def scaled_step(
        self, key: PRNGKeyArray, state: Array, action: Array, scales: Scales
    ) -> tuple[Array, Outcome]:
        """There is no early end: it would reward falling over."""
        force = jnp.clip(action[0], -MAX_FORCE, MAX_FORCE)
        cost = state**2 @ STATE_COST + ACTION_COST * force**2
        a, b = dynamics(scales)
        return a @ state + b @ force, Outcome(-cost, jnp.array(False))

    def sketch(self, state: Array) -> Sketch:
        cart = jnp.stack([state[0], 0])
        tip = cart + 2 * HALF_LENGTH * jnp.stack([jnp.sin(state[2]), jnp.cos(state[2])])
        return Sketch(jnp.stack([cart, tip]), jnp.array([0.15, 0.06]), jnp.ones(2, int), True)

    def track(self, policy: Policy) -> Metrics:
        """J(policy) - J(Riccati), undisturbed, on fixed starts that no score uses."""
        keys = jax.random.split(streams.key(0, streams.Role.TRACKING), TRACKED_STARTS)

        def cost(act: Any, key: PRNGKeyArray) -> Array:
            def advance(carry: Any, key: PRNGKeyArray) -> Any:
                memory, action = act(key, carry[0], self.observe(carry[1]))
                state, outcome = self.step(key, carry[1], action)
                return (memory, state), -outcome.reward[0]

            first = policy.initial_memory(1), self.reset(key)
            costs = jax.lax.scan(advance, first, jax.random.split(key, HORIZON))[1]
            return costs @ DISCOUNT ** jnp.arange(HORIZON)

        def gap(key: PRNGKeyArray) -> Array:
            best = cost(lambda key, memory, obs: (memory, optimal_force(obs)), key)
            return cost(policy.act, key) - best

        return {"optimality_gap": jax.vmap(gap)(keys).mean()}
