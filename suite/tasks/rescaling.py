"""Changes the dynamics of Gymnasium's simulators, by factors on their own values."""

from collections.abc import Callable
from typing import Any

import gymnasium

from shiftbench.suite.interfaces import Scales


def scalable(env: gymnasium.Env) -> set[str]:
    """The fields of Scales that this simulator has."""
    return _engine(env)[0]


def reset_scaled(env: gymnasium.Env, seed: int, scales: Scales) -> Any:
    """Resets as `seed` says, with the dynamics of `scales`, and gives the first observation."""
    return _engine(env)[1](env, seed, scales)


def _engine(env: gymnasium.Env) -> tuple[set[str], Any]:
    families = {kind.__name__ for kind in type(env.unwrapped).__mro__}
    return next((found for name, found in _ENGINES.items() if name in families), (set(), None))


def _nominal(simulator: Any, read: Callable[[], Any]) -> Any:
    """The values as the simulator was made, since a reset does not restore them."""
    if "_nominal_dynamics" not in vars(simulator):
        simulator._nominal_dynamics = read()
    return simulator._nominal_dynamics


def _mujoco(env: gymnasium.Env, seed: int, scales: Scales) -> Any:
    import mujoco

    simulator: Any = env.unwrapped
    model = simulator.model
    scaled = [
        (model.body_mass, scales.mass),
        (model.body_inertia, scales.mass),
        (model.dof_armature, scales.mass),
        (model.opt.gravity, scales.gravity),
        (model.geom_friction[:, 0], scales.friction),
        (model.pair_friction[:, :2], scales.friction),
        (model.dof_damping, scales.damping),
        (model.actuator_gear, scales.motor),
    ]
    nominal = _nominal(simulator, lambda: [values.copy() for values, _ in scaled])
    for (values, factor), original in zip(scaled, nominal, strict=True):
        values[:] = original * factor
    mujoco.mj_setConst(model, simulator.data)
    return env.reset(seed=seed)[0]


def _box2d(env: gymnasium.Env, seed: int, scales: Scales) -> Any:
    """A reset builds the bodies anew and takes one step, which is left as it is."""
    simulator: Any = env.unwrapped
    gravity = simulator.world.gravity = _nominal(simulator, lambda: tuple(simulator.world.gravity))
    first, _ = env.reset(seed=seed)
    simulator.world.gravity = tuple(scales.gravity * part for part in gravity)
    for body in simulator.world.bodies:
        for fixture in body.fixtures:
            fixture.density *= scales.mass
            # A contact's friction is the geometric mean of its two fixtures'.
            fixture.friction *= scales.friction
        body.ResetMassData()
    for contact in simulator.world.contacts:
        contact.ResetFriction()
    return first


def _pendulum(env: gymnasium.Env, seed: int, scales: Scales) -> Any:
    simulator: Any = env.unwrapped
    mass, gravity, length = _nominal(simulator, lambda: (simulator.m, simulator.g, simulator.l))
    simulator.m, simulator.g = mass * scales.mass, gravity * scales.gravity
    simulator.l = length * scales.length
    return env.reset(seed=seed)[0]


_ENGINES: dict[str, tuple[set[str], Callable[..., Any]]] = {
    "MujocoEnv": ({"mass", "gravity", "friction", "damping", "motor"}, _mujoco),
    "BipedalWalker": ({"mass", "gravity", "friction"}, _box2d),
    "LunarLander": ({"mass", "gravity", "friction"}, _box2d),
    "PendulumEnv": ({"mass", "gravity", "length"}, _pendulum),
}
