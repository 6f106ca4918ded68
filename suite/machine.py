"""Names the device and the software that a result came from."""

import platform
from functools import cache
from importlib.metadata import version

import jax

from shiftbench.suite.records import Machine


@cache
def this_machine() -> Machine:
    device = jax.devices()[0]
    kind = platform.machine() if device.platform == "cpu" else device.device_kind
    versions = {name: version(name) for name in ("shiftbench", "jax", "jaxlib")}
    return Machine(
        device=f"{device.platform} ({kind})",
        versions={**versions, "python": platform.python_version()},
    )
