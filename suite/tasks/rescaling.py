"""Changes the dynamics of Gymnasium's simulators, by factors on their own values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium

from shiftbench.suite.core.task import NOMINAL, Scales


class _Engine(NamedTuple):
    factors: set[str]
    rescale: Callable[[Any, Scales], None]
    rebuilds: bool = False
    """Whether a reset builds the bodies anew and takes one step, which is left unshifted."""


def scalable(env: gymnasium.Env) -> set[str]:
    """The fields of Scales that this simulator has."""
    return _engine(env).factors


def rescale(env: gymnasium.Env, scales: Scales) -> None:
    """Gives the simulator the dynamics of `scales`, and leaves its state as it is."""
    _engine(env).rescale(env.unwrapped, scales)


def reset_scaled(env: gymnasium.Env, seed: int, scales: Scales) -> Any:
    """Resets as `seed` says, with the dynamics of `scales`, and gives the first observation."""
    rebuilds = _engine(env).rebuilds
    rescale(env, NOMINAL if rebuilds else scales)
    first, _ = env.reset(seed=seed)
    if rebuilds:
        rescale(env, scales)
    return first


def _engine(env: gymnasium.Env) -> _Engine:
    families = {kind.__name__ for kind in type(env.unwrapped).__mro__}
    fixed = _Engine(set(), lambda simulator, scales: None)
    return next((found for name, found in _ENGINES.items() if name in families), fixed)


def _nominal(simulator: Any, read: Callable[[], Any]) -> Any:
    """The values as the simulator was made, so that factors never compound."""
    if "_nominal_dynamics" not in vars(simulator):
        simulator._nominal_dynamics = read()
    return simulator._nominal_dynamics


def _mujoco(simulator: Any, scales: Scales) -> None:
    import mujoco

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
    # mj_setConst overwrites the state that it is given, so it gets a spare one.
    nominal, spare = _nominal(
        simulator, lambda: ([values.copy() for values, _ in scaled], mujoco.MjData(model))
    )
    for (values, factor), original in zip(scaled, nominal, strict=True):
        values[:] = original * factor
    mujoco.mj_setConst(model, spare)


def _box2d(simulator: Any, scales: Scales) -> None:
    world = simulator.world
    gravity = _nominal(simulator, lambda: tuple(world.gravity))
    world.gravity = tuple(scales.gravity * part for part in gravity)
    for body in world.bodies:
        for fixture in body.fixtures:
            # Each fixture keeps its own nominal values, since a reset destroys it.
            fixture.userData = fixture.userData or (fixture.density, fixture.friction)
            fixture.density = fixture.userData[0] * scales.mass
            # A contact's friction is the geometric mean of its two fixtures'.
            fixture.friction = fixture.userData[1] * scales.friction
        body.ResetMassData()
    for contact in world.contacts:
        contact.ResetFriction()


def _pendulum(simulator: Any, scales: Scales) -> None:
    mass, gravity, length = _nominal(simulator, lambda: (simulator.m, simulator.g, simulator.l))
    simulator.m, simulator.g = mass * scales.mass, gravity * scales.gravity
    simulator.l = length * scales.length


_ENGINES = {
    "MujocoEnv": _Engine({"mass", "gravity", "friction", "damping", "motor"}, _mujoco),
    "BipedalWalker": _Engine({"mass", "gravity", "friction"}, _box2d, rebuilds=True),
    "LunarLander": _Engine({"mass", "gravity", "friction"}, _box2d, rebuilds=True),
    "PendulumEnv": _Engine({"mass", "gravity", "length"}, _pendulum),
}
