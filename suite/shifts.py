"""The shifts that a scenario can name on any task. `environment` applies them."""

from pydantic import Field

from shiftbench.suite.options import Options


class Shifts(Options):
    """Strengths. Each default leaves the task as it is."""

    obs_noise_var: float = Field(
        0.0, ge=0, description="Variance of Gaussian noise on every sensor, in physical units."
    )
