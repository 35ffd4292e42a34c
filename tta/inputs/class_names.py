"""Which of a model's outputs a folder's name stands for. Where that is unclear, it is an error."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from tta.errors import InputError, note, some_of
from tta.inputs.text_files import read_text, require_short

Classes = str | Path | Sequence[str] | None

MOST_MEGABYTES = 10

_WNID = re.compile(r"n\d{8}")
_NUMBERED = re.compile(r"^\d+\s*[,;\t]|[,;\t]\s*\d+$")
_JSON = re.compile(r"""^[ \t]*(\{|\[\s*["'[{])""", re.MULTILINE)  # text may come before
_REMEDY = "Give --classes (in Python, classes=) all of its classes in order, one to a line."


def class_names(classes: Classes, count: int) -> list[str] | None:
    """The `count` names in a list, in a text file, or of "imagenet"."""
    if classes is None:
        return None
    if str(classes) == "imagenet" and not Path("imagenet").is_file():
        names = _short_names(_imagenet())
    else:
        names = _read(Path(classes)) if isinstance(classes, str | Path) else _in_order(classes)
    if len(names) != count:
        raise InputError(
            f"The class list has {len(names)} names ({some_of(names) or 'none'}), and the model "
            f"has {count} outputs. List every class in its order, one to a line, with no header."
        )
    return names


def _in_order(classes: Any) -> list[str]:
    if isinstance(classes, Set | Mapping):
        raise InputError(
            f"classes is a {type(classes).__name__}. Give a list in the model's order, such as "
            "`sorted(class_to_idx, key=class_to_idx.get)`."
        )
    return [*map(str, classes)]


def _read(path: Path) -> list[str]:
    text = read_text(path, "class list", MOST_MEGABYTES)
    lines = (line.strip().strip(",;").strip() for line in text.splitlines())  # empty cells
    is_json = bool(_JSON.search(text))
    names = _from_json(text, path) if is_json else [*filter(None, map(_unquoted, lines))]
    require_short(max(names, key=len, default=""), repr(str(path)))
    if is_json:
        return names
    if names and (all(_NUMBERED.search(name) for name in names) or _beside_indices(names)):
        raise InputError(
            f"{str(path)!r} has a column of numbers, as in {names[0]!r}. Keep only the names, in "
            "the model's order."
        )
    return names


def _beside_indices(names: list[str]) -> bool:
    """Whether each name has its index before or after it. "Grade 1" and "Grade 2" are names."""
    for pattern in (
        r"(?P<index>\d+)[\s.:=)|-]+(?P<name>.+)",
        r"(?P<name>.+?)[\s:=|]+(?P<index>\d+)",
    ):
        parts = [match for name in names if (match := re.fullmatch(pattern, name))]
        indices = sorted(int(part["index"]) for part in parts)
        counted = indices in (list(range(len(names))), list(range(1, len(names) + 1)))
        if counted and len({part["name"] for part in parts}) > 1:
            return True
    return False


def _from_json(text: str, path: Path) -> list[str]:
    """A list, a `class_to_idx`, or its inverse."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        content = None
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    if isinstance(content, dict):
        indices = [str(k) for k in range(len(content))]
        by_index = {str(index): name for name, index in content.items() if type(index) is int}
        for names in (by_index, content):
            if set(names) == set(indices) and all(isinstance(x, str) for x in names.values()):
                return [names[index] for index in indices]
    raise InputError(
        f"{str(path)!r} looks like JSON, but is neither a list of names nor a dictionary between "
        "names and the indices 0, 1, 2, … The limit is one level of brackets. Write the names one "
        "to a line, in the model's order."
    )


def _unquoted(cell: str) -> str:
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip() if quoted else cell


def _imagenet() -> list[str]:
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    return [f"{wnid} {info.label_name_to_description(wnid)}" for wnid in info.label_names()]


def _short_names(lines: list[str]) -> list[str]:
    """The first word for each class, as "tench". Namesakes keep their wnid."""
    words = [(line[:9], re.split("[,:]", line[10:])[0]) for line in lines]
    counts = Counter(name for _, name in words)
    return [name if counts[name] == 1 else f"{name} ({wnid})" for wnid, name in words]


def number_folders(
    folders: Sequence[str], count: int, names: list[str] | None, kind: str = "folders"
) -> dict[str, int]:
    """Each folder's index among the model's `count` outputs. The user is told how.

    A table's labels are numbered in the same way, with `kind="labels"` for the messages.
    """
    numbers, rule = _numbered(folders, count, names, kind)
    examples = ", ".join(f"{name!r} is {numbers[name]}" for name in folders[:3])
    more = ", …" if len(folders) > 3 else ""
    note(f"{len(folders)} class {kind}, numbered {rule}: {examples}{more}")
    if not names and len(folders) == count:
        _say_if_tools_differ(numbers)
    return numbers


def _say_if_tools_differ(numbers: dict[str, int]) -> None:
    def naturally(name: str) -> list[Any]:
        return [
            int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())
        ]

    ours = sorted(numbers, key=numbers.__getitem__)
    orders = {"torchvision's ImageFolder": sorted(numbers), "timm": sorted(numbers, key=naturally)}
    for tool, order in orders.items():
        if order != ours:
            k, name = next((k, name) for k, name in enumerate(order) if name != ours[k])
            note(
                f"Warning: {tool} would number these folders differently: {name!r} would be {k}, "
                f"not {numbers[name]}. If the model was trained so, give that order as --classes."
            )


def _numbered(
    folders: Sequence[str], count: int, names: list[str] | None, kind: str
) -> tuple[dict[str, int], str]:
    imagenet = _imagenet() if count == 1000 else []
    numeric = all(name.isascii() and name.isdigit() for name in folders)
    if names and (not numeric or any(name.isdigit() for name in _index(names))):
        return look_up(folders, names, kind), "by the class list"
    if numeric:
        if beyond := [name for name in folders if int(name) >= count]:
            remedy = "Number them as it does, or use the class list's names." if names else _REMEDY
            if {int(name) for name in folders} <= set(range(1, count + 1)):
                remedy = (
                    "They seem to count from 1. Subtract 1 from each, or give --classes "
                    f"(in Python, classes=) the numbers 1 to {count}, in the model's order."
                )
            raise InputError(
                f"The {kind} {some_of(beyond)} are beyond the model's outputs, 0 to {count - 1}, "
                f"so the numbers are not its indices. {remedy}"
            )
        return {name: int(name) for name in folders}, "by their names, counting from 0"
    if imagenet and (len(folders) != count or _plain(folders[0]) in _index(imagenet)):
        return _looked_up(folders, imagenet, "ImageNet", kind), "as ImageNet's classes"
    if len(folders) != count:
        raise InputError(
            f"There are {len(folders)} class {kind} ({some_of(folders)}), and the model has "
            f"{count} outputs, so their order cannot number them. {_REMEDY}"
        )
    in_order = sorted(folders, key=lambda name: unicodedata.normalize("NFC", name))
    return {name: k for k, name in enumerate(in_order)}, "in sorted order, as ImageFolder does"


def look_up(words: Sequence[str], names: list[str], kind: str) -> dict[str, int]:
    """Each word's line in a class list."""
    is_imagenet = len(names) == 1000 and names == _short_names(_imagenet())
    return _looked_up(words, _imagenet() if is_imagenet else names, "the class list", kind)


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def _index(names: list[str]) -> dict[str, set[int]]:
    """A line is also known by its parts, as in "n01440764 tench, Tinca tinca"."""
    whole: dict[str, set[int]] = defaultdict(set)
    parts: dict[str, set[int]] = defaultdict(set)
    for k, name in enumerate(map(_plain, names)):
        whole[name].add(k)
        for part in re.sub(rf"^({_WNID.pattern}) ", r"\1,", name).split(","):
            parts[part.strip()].add(k)
    return {**parts, **whole}


def _looked_up(folders: Sequence[str], names: list[str], where: str, kind: str) -> dict[str, int]:
    index = _index(names)
    found = {
        folder: {k for k, name in enumerate(names) if name == folder}
        or index.get(_plain(folder), set())
        for folder in folders
    }
    if unknown := [folder for folder, matches in found.items() if not matches]:
        elsewhere = (
            ", or point at the folder that holds the class folders" if kind == "folders" else ""
        )
        raise InputError(
            f"The {kind} {some_of(unknown)} are not classes in {where}, which has "
            f"{some_of(names)}. Rename them{elsewhere}. "
            f"If that is not the model's list: {_REMEDY}"
        )
    if twice := [folder for folder, matches in found.items() if len(matches) > 1]:
        raise InputError(
            f"The name {twice[0]!r} fits several classes in {where}: {sorted(found[twice[0]])}. "
            "Give them different names, or use its wnid."
        )
    return {folder: min(matches) for folder, matches in found.items()}
