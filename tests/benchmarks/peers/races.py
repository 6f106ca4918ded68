"""Who races whom, on which clock, and the ratio that shiftbench aims for."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .finish import PENDULUM, SPREAD, TARGET, WALKER

Clock = Literal["running", "warm", "cold", "compiling"]


class Entrant(NamedTuple):
    function: str
    """As module:name. It takes a seed and then `args`, and is imported only where it runs."""
    args: tuple
    seeds: int


@dataclass(frozen=True)
class Race:
    work: str
    ours: Entrant
    peer: str
    theirs: Entrant | float
    """A number is a stated baseline, in seconds."""
    clock: Clock
    target: float | None


def stepping(n_agents, envs, target, clock="running"):
    ours, theirs = (Entrant(f"stepping:{who}", (n_agents, envs), 3) for who in ("ours", "jaxmarl"))
    return Race(f"Coverage, {envs} x N = {n_agents}", ours, "JaxMARL", theirs, clock, target)


def _explaining(d, centres, target):
    ours = Entrant("explaining:ours", (d, centres), 3)
    theirs = ours._replace(function="explaining:kernel_explainer")
    return Race(f"KME Shapley values, d = {d}", ours, "shap", theirs, "running", target)


def _learner(module, goal, name, *more):
    return Entrant(f"{module}:learn", (goal, name, *more), 5 if goal == PENDULUM else 3)


def _against_sb3(goal, ours, theirs, target, *settings):
    work = ", ".join([f"`{ours}` on {goal.task}", *settings])
    peer = f"SB3's {theirs.upper()}", _learner("with_sb3", goal, theirs)
    return Race(work, _learner("ours", goal, ours, *settings), *peer, "warm", target)


def _against_tuned_sb3(goal, ours):
    peer = "SB3's PPO, borrowed settings", _learner("with_sb3", goal, "ppo", True)
    return Race(f"`{ours}` on {goal.task}", _learner("ours", goal, ours), *peer, "warm", None)


def _against_rejax(name, clock):
    ours, theirs = (
        _learner("ours", PENDULUM, name, "sprint"),
        _learner("with_rejax", PENDULUM, name),
    )
    return Race(f"`{name}` on pendulum, sprint", ours, "rejax", theirs, clock, 2)


RACES = {
    "stepping": [
        stepping(4, 128, 5),
        stepping(16, 128, 5),
        stepping(64, 32, 10),
        stepping(256, 8, 25),
        stepping(256, 8, 10, "compiling"),
    ],
    "shapley": [_explaining(24, 1024, 100), _explaining(105, 4096, 30)],
    # Neither our prototype nor JaxMARL's QMIX is on PyPI, so they are not run here.
    "skarl": [
        Race("`skarl` on target", _learner("ours", TARGET, "skarl"), "prototype", 18, "running", 3)
    ],
    "qmix": [Race("`qmix` on spread", _learner("ours", SPREAD, "qmix"), "JaxMARL", 68, "cold", 2)],
    "pendulum": [
        *(_against_sb3(PENDULUM, "rsa2c-kme", peer, 10) for peer in ("sac", "ppo")),
        *(_against_sb3(PENDULUM, name, name, 5) for name in ("sac", "ppo")),
        *(_against_tuned_sb3(PENDULUM, name) for name in ("rsa2c-kme", "ppo")),
        *(_against_rejax(name, clock) for name in ("sac", "ppo") for clock in ("running", "warm")),
    ],
    "walker": [
        *(_against_sb3(WALKER, "ppo", "ppo", 3, *more) for more in ((), ("envpool",))),
        _against_tuned_sb3(WALKER, "ppo"),
    ],
}
