"""Notes to the user, and errors that they can mend, which print without a traceback."""

import difflib
import sys
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """A wrong value or file. The message names it and the remedy."""


class AdaptationWarning(UserWarning):
    """An adapter has seen a sign that it makes its model worse. It warns once, and goes on."""


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    print(text, file=sys.stderr)


def some_of(items: Iterable[object], most: int = 5) -> str:
    """The first few, quoted, and how many more there are."""
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    quoted = (text if len(text) <= 200 else f"{text[:200]}…" for text in map(repr, listed[:most]))
    return ", ".join(quoted) + more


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


def explain(error: "ValidationError", kind: str) -> InputError:
    """The first of pydantic's complaints, in one line."""
    first = error.errors()[0]
    if first["type"] == "missing":
        return InputError(f"The {kind} {first['loc'][0]} has no default. Give it a value.")
    if not first["loc"]:  # a check of several fields at once
        return InputError(f"The {kind}s do not fit together: {first['msg']}.")
    remedy = first["msg"].replace("Input should", "It should")
    return InputError(f"The {kind} {first['loc'][0]} is {first['input']!r}. {remedy}.")
