"""Parses a scenario's kernel names: a family, then optionally a colon and its parameter."""

import math
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator

from shiftbench.agents.rkhs.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial, Sigmoid
from shiftbench.suite.core.errors import unknown

_FAMILIES: dict[str, tuple[Callable[..., Kernel], type | None]] = {
    "gaussian": (Gaussian, float),
    "laplacian": (Laplacian, float),
    "linear": (Linear, None),
    "polynomial": (Polynomial, int),
    "sigmoid": (Sigmoid, float),
}


def named_kernel(name: str) -> Kernel:
    """Returns the kernel that a name such as "gaussian:0.5" stands for."""
    family, _, text = (part.strip() for part in name.partition(":"))
    if family not in _FAMILIES:
        raise unknown("kernel", family, _FAMILIES)
    make, kind = _FAMILIES[family]
    if not text:
        return make()
    if kind is None:
        raise ValueError(f"the {family} kernel has no parameter")
    try:
        parameter = kind(text)
    except ValueError:
        parameter = math.nan
    if not 0 < parameter < math.inf:
        wanted = "whole number" if kind is int else "number"
        raise ValueError(f"the parameter in {name!r} must be a positive {wanted}")
    return make(parameter)


def _checked(name: str) -> str:
    named_kernel(name.lower())
    return name.lower()


KernelName = Annotated[str, AfterValidator(_checked)]
