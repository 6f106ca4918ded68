"""Imports the optional libraries."""

import io
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from shiftbench.suite.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    """Whatever it prints as it loads stays out of the results on stdout."""
    try:
        with redirect_stdout(io.StringIO()):
            return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f"this needs the extra `{extra}`: pip install {package}") from None
