"""Imports the optional libraries."""

import io
import sys
from importlib import import_module
from typing import Any
from unittest.mock import patch

from shiftbench.suite.core.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    """Whatever it prints as it loads stays out of the results on stdout.

    JaxMARL's import sets both streams back to `sys.__stdout__` and `sys.__stderr__`, then prints.
    """
    sink = io.StringIO()
    try:
        with patch.multiple(sys, stdout=sink, __stdout__=sink, stderr=sys.stderr):
            return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f"this needs the extra `{extra}`: pip install {package}") from None
