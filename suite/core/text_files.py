"""Reads the text files that users write."""

import io
import json
from pathlib import Path

from shiftbench.suite.core.errors import InputError


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, or in the UTF-16 that PowerShell and spreadsheets write."""
    try:
        data = path.read_bytes()
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError:
        raise InputError("is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
