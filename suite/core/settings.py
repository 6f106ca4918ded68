"""Settings as plain JSON values: their digests, and how labels and tables show them."""

import hashlib
import json
from typing import Any, Literal, TypeAlias

Split: TypeAlias = Literal["test", "validation"]
Settings: TypeAlias = dict[str, Any]


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def as_text(value: Any) -> str:
    """An option's value as labels and tables show it."""
    if isinstance(value, list | tuple):
        is_range = [type(end) for end in value] == [float, float]
        return (".." if is_range else "+").join(map(as_text, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe(settings: Settings) -> str:
    return " ".join(f"{key}={as_text(brief(key, settings[key]))}" for key in sorted(settings))


def brief(key: str, value: Any) -> Any:
    """The value, or a digest in place of a list of spreads, which can have hundreds of numbers."""
    return (
        f"#{digest(value)[:6]}" if key.endswith("_spreads") and isinstance(value, list) else value
    )
