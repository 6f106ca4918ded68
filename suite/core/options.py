"""The base of everything a scenario can configure: frozen, hashable and strictly validated."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from shiftbench.suite.core.errors import InputError, unknown

Item = TypeVar("Item")
Share = Annotated[float, Field(ge=0, le=1)]
OneOrMore = Annotated[
    tuple[Item, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, tuple) else (value,)),
]


class Options(BaseModel):
    """Fields are options, and the docstring under a field is its documentation."""

    model_config = ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        # TOML has no null, so `false` turns off an option that is off by default.
        optional = {key for key, field in cls.model_fields.items() if field.default is None}
        return {
            key: None if value is False and key in optional else _plain(value)
            for key, value in values.items()
        }

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validates `values`; the first fault becomes an InputError that names its key."""
        if cls.model_config["extra"] == "forbid":
            require_known(values, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as faults:
            fault = faults.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if not fault["loc"]:
            raise InputError(reason)
        key = str(fault["loc"][0])
        if fault["type"] == "missing":
            raise InputError(f"{key!r} is missing")
        if fault["type"] == "literal_error" and isinstance(fault["input"], str):
            raise unknown(key, fault["input"], get_args(cls.model_fields[key].annotation))
        if isinstance(fault["input"], tuple) and fault["type"].endswith(("_type", "literal_error")):
            reason += f" (to try several values, write sweep.{key})"
        raise InputError(f"{key} = {values.get(key)!r}: {reason.replace('tuple', 'list')}")

    def dump(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """The options as JSON values, which `parse` reads back."""
        return self.model_dump(mode="json", exclude_defaults=exclude_defaults)


def require_known(keys: Iterable[str], valid: Iterable[str]) -> None:
    """Refuses the first of `keys` that is not among `valid`."""
    allowed = set(valid)
    for key in keys:
        if key not in allowed:
            raise unknown("key", key, allowed)


def _plain(value: Any) -> Any:
    """Lets `2e6` stand for a whole number, and makes lists hashable."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value
