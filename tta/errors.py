"""Errors that a user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable
from numbers import Integral

from pydantic import ValidationError


class InputError(ValueError):
    """A wrong value or file. The message names it and the remedy."""


def require_known(kind: str, name: object, valid: Iterable[str]) -> None:
    """Raise unless `name` is one of `valid`, listing those and suggesting the nearest."""
    names = list(valid)
    if name in names:
        return
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names) or 'none'}.")


def require_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise InputError(f"The seed is {seed!r}. Give a whole number, 0 or above.")
    return int(seed)


def explain(error: ValidationError, kind: str) -> InputError:
    """The first of pydantic's complaints, in one line."""
    first = error.errors()[0]
    remedy = first["msg"].replace("Input should", "It should")
    return InputError(f"The {kind} {first['loc'][0]} is {first['input']!r}. {remedy}.")
