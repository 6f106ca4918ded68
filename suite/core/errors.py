"""The error that bad input raises, and its wording."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave is wrong. The command line prints it on one line and exits with 2."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """An error that names `name`, the nearest valid name and all the others."""
    names = sorted(set(valid))
    if not names:
        return InputError(f"unknown {kind} {name!r}; none is allowed here")
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0)[0]
    return InputError(
        f"unknown {kind} {name!r}; did you mean {nearest!r}? (allowed: {', '.join(names)})"
    )


@contextmanager
def within(place: str) -> Iterator[None]:
    """Puts `place`, unless it is empty, in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else error) from None
