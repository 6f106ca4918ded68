"""The shifts that a scenario can name, and the tasks that each is for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainSerializer, model_validator

from shiftbench.suite.options import OneOrMore, Options, Share

if TYPE_CHECKING:
    from shiftbench.suite.interfaces import BaseTask


def _as_range(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) > 2 or ends[0] > ends[-1]:
        raise ValueError("must be one factor, or a range [low, high]; to try several, sweep it")
    return ends[:1] if ends[0] == ends[-1] else ends


_RANGE = AfterValidator(_as_range), PlainSerializer(lambda ends: ends if ends[1:] else ends[0])
Factor = Annotated[OneOrMore[Annotated[float, Field(ge=0, le=100)]], *_RANGE]
PositiveFactor = Annotated[OneOrMore[Annotated[float, Field(gt=0, le=100)]], *_RANGE]
Size = Annotated[float, Field(ge=0, le=1e12)]
Count = Annotated[int, Field(ge=0, le=1000)]

TRAINING_ONLY = {
    "distractors": "it changes the width of the observation",
    "reward_noise_var": "a deployed policy sees no rewards",
}
"""What `[deploy]` cannot change, and why."""

MODIFIERS = {
    "obs_correlation": "obs_correlated_var",
    "attack": "attack_eps",
    "attack_steps": "attack_eps",
}
"""Settings that say how another shift acts."""


def _shift(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Shifts(Options):
    """Strengths. Each default leaves the task as it is."""

    obs_noise_var: Size = _shift(0.0, "Variance of Gaussian noise on every sensor.")
    obs_uniform_noise: Size = _shift(0.0, "Half-width of uniform noise on every sensor.")
    obs_correlated_var: Size = _shift(0.0, "Variance of sensor noise that drifts over time.")
    obs_correlation: Share = _shift(0.9, "That noise's correlation from one step to the next.")
    obs_bias: float = _shift(0.0, "A constant added to every sensor.", ge=-1e12, le=1e12)
    obs_dropout: Share = _shift(0.0, "The chance that a sensor reads 0 for a whole episode.")
    obs_delay: Count = _shift(0, "Steps by which observations arrive late.")
    distractors: Count = _shift(0, "Coordinates of pure noise appended to the observation.")

    action_noise_var: Size = _shift(0.0, "Variance of Gaussian noise on continuous actions.")
    action_replace: Share = _shift(0.0, "The chance that a random action replaces the chosen one.")
    action_delay: Count = _shift(0, "Steps by which actions take effect late.")
    reward_noise_var: Size = _shift(0.0, "Variance of Gaussian noise on rewards in training.")

    mass_scale: PositiveFactor = _shift(1.0, "A factor on masses, or a range to draw it from.")
    gravity_scale: Factor = _shift(1.0, "Likewise on gravity.")
    friction_scale: Factor = _shift(1.0, "Likewise on sliding friction.")
    damping_scale: Factor = _shift(1.0, "Likewise on damping.")
    length_scale: PositiveFactor = _shift(1.0, "Likewise on the length of a pole.")
    motor_scale: Factor = _shift(1.0, "Likewise on the force that an action exerts.")

    attack_eps: Size = _shift(0.0, "The most by which an adversary may change each sensor.")
    attack: Literal["pgd", "search"] = _shift("pgd", "The adversary's method: pgd or search.")
    attack_steps: int = _shift(10, "Its iterations from each of two starts.", ge=1, le=1000)

    fail_share: Share = _shift(0.0, "The share of a swarm that stops acting in mid-episode.")
    leave_share: Share = _shift(0.0, "The share of a swarm that vanishes in mid-episode.")
    random_share: Share = _shift(0.0, "The share of a swarm that acts at random throughout.")
    message_loss: Share = _shift(0.0, "The chance that a neighbour goes unheard at a step.")

    @model_validator(mode="before")
    @classmethod
    def _without_idle_modifiers(cls, values: Any) -> Any:
        """At strength 0, every form of a shift is the same condition: none."""
        if not isinstance(values, Mapping):
            return values
        idle = {key for key, strength in MODIFIERS.items() if values.get(strength) == 0}
        return {key: value for key, value in values.items() if key not in idle}

    @model_validator(mode="after")
    def _modifiers_have_a_strength(self) -> Self:
        for key, strength in MODIFIERS.items():
            if key in self.model_fields_set and not getattr(self, strength):
                raise ValueError(f"{key} does nothing without {strength}")
        return self

    def changes(self) -> dict[str, Any]:
        """The shifts that are in force, as JSON values. Records hold these alone."""
        return {key: value for key, value in self.dump().items() if value != UNSHIFTED[key]}


UNSHIFTED = {key: field.default for key, field in Shifts.model_fields.items()}


_REAL_VALUED = (
    "obs_noise_var obs_uniform_noise obs_correlated_var obs_bias obs_dropout attack_eps".split()
)  # noqa: SIM905


def _is_untested(task: "BaseTask") -> bool:
    """Our own tests cover the built-in compiled tasks, which are slow to try out."""
    return hasattr(task, "make") or not type(task).__module__.startswith("shiftbench.")


def refusal(shift: str, task: "BaseTask") -> str | None:
    """Why the shift does not apply to the task, or None if it does."""
    from shiftbench.suite.inert_shifts import factor_acts, has_real_readings
    from shiftbench.suite.interfaces import Task

    spec = task.spec
    if shift == "action_noise_var" and spec.discrete:
        return "its actions are discrete; use action_replace"
    if shift in ("fail_share", "random_share") and spec.n_agents == 1 and not spec.neighbours:
        return "it has a single agent"
    if shift in _REAL_VALUED and _is_untested(task) and not has_real_readings(task):
        return "none of its readings is a real number"
    if shift in task.own_shifts:
        if shift == "leave_share" and getattr(type(task), "retain", Task.retain) is Task.retain:
            return "it does not define `retain`"
        if shift.endswith("_scale") and _is_untested(task):
            acts = factor_acts(task, shift.removesuffix("_scale"))
            return None if acts else "it changes nothing that the simulator does"
        return None
    if shift.endswith("_scale"):
        others = sorted(name for name in task.own_shifts if name.endswith("_scale"))
        return f"its simulator offers {', '.join(others) or 'no change of dynamics'}"
    if shift == "leave_share":
        return "its agents cannot be removed"
    if shift == "message_loss":
        return "its agents hear no neighbours"
    return None
