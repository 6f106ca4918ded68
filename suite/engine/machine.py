"""Names the device and the software that a result came from."""

import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jax

from shiftbench.suite.store.records import Machine


@cache
def this_machine() -> Machine:
    device = jax.devices()[0]
    kind = _processor() if device.platform == "cpu" else device.device_kind
    versions = {name: version(name) for name in ("shiftbench", "jax", "jaxlib")}
    return Machine(
        device=f"{device.platform} ({kind})",
        versions={**versions, "python": platform.python_version()},
    )


def _processor() -> str:
    """With its family and model, since virtual machines give many chips one name."""
    if platform.system() != "Linux":
        return platform.processor() or platform.machine()
    fields = dict(re.findall(r"(?m)^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text()))
    numbers = [fields[key] for key in ("cpu family", "model", "CPU part") if key in fields]
    return f"{fields.get('model name', platform.machine())} {'/'.join(numbers)}".strip()
