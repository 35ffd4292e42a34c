"""The file of `--among`: the classes to choose among, each one or more of the model's outputs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tta.errors import InputError, some_of
from tta.inputs.class_names import MOST_MEGABYTES, class_names, look_up
from tta.inputs.text_files import read_text, require_short

Among = str | Path | Mapping[str, Sequence[int | str]] | None

_RANGE = re.compile(r"([0-9]{1,9})(?:\s*[-–]\s*([0-9]{1,9}))?")


def read_among(among: Among, count: int, names: list[str] | None) -> dict[str, list[int]] | None:
    """For each class, by its name, its indices among the model's `count` outputs."""
    if among is None:
        return None
    entries = among if isinstance(among, Mapping) else _read(Path(among).expanduser())
    names = names or (class_names("imagenet", count) if count == 1000 else None)
    parts = {
        str(name): [members] if isinstance(members, str | int) else members
        for name, members in entries.items()
    }
    texts = {x for members in parts.values() for x in members if isinstance(x, str)}
    # Where the classes' own names look like indices, as grades and ages do, every text is a name.
    misleading = any(
        _RANGE.fullmatch(name) and name != str(k) for k, name in enumerate(names or ())
    )
    words = {text for text in texts if misleading or not _RANGE.fullmatch(text)}
    if words and not names:
        raise InputError(
            f"--among names {some_of(sorted(words))}, and the model's classes have no names. Give "
            "them as --classes (in Python, classes=), or write the outputs' indices."
        )
    known = look_up(sorted(words), names or [], "entries of --among")
    groups: dict[str, list[int]] = {}
    owner: dict[int, str] = {}
    for name, members in parts.items():
        indices = (k for x in members for k in _indices(x, known, count))
        groups[name] = list(dict.fromkeys(indices))
        if twice := [k for k in groups[name] if owner.setdefault(k, name) != name]:
            raise InputError(
                f"--among has the output {twice[0]} in {owner[twice[0]]!r} and in {name!r}. "
                "Keep it in one."
            )
    if len(groups) < 2 or not all(groups.values()):
        raise InputError(
            f"--among has the classes {some_of(groups) or 'none'}. List two or more, one to a "
            "line, as in `tabby` or `dog: 151-268`."
        )
    return groups


def _indices(member: int | str, known: dict[str, int], count: int) -> range:
    if isinstance(member, str) and member in known:
        return range(known[member], known[member] + 1)
    if not (numbers := _RANGE.fullmatch(str(member))):
        raise InputError(
            f"--among has {member!r}. Give a name, or an output from 0 to {count - 1}."
        )
    first, last = int(numbers[1]), int(numbers[2] or numbers[1])
    if not first <= last < count:
        raise InputError(
            f"--among has {member!r}. Give outputs from 0 to {count - 1}, lowest first."
        )
    return range(first, last + 1)


def _read(path: Path) -> dict[str, list[str]]:
    """A line is `name`, or `name: member, member, …`."""
    entries: dict[str, list[str]] = {}
    for line in filter(str.strip, read_text(path, "list of classes", MOST_MEGABYTES).splitlines()):
        name, colon, rest = (part.strip() for part in line.partition(":"))
        members = [*filter(None, map(str.strip, rest.split(",")))] if colon else [name]
        require_short(max([name, *members], key=len), repr(str(path)))
        entries.setdefault(name, []).extend(members)
    return entries
