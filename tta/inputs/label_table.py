"""Labels from a table, as spreadsheets and scripts save it.

A column is known by a flag, by its heading or by its form: never by which choice would fit best.
"""

import csv
import io
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tta.errors import InputError, note, some_of
from tta.inputs.photos import has_image_suffix
from tta.inputs.text_files import read_text, require_short

Row = tuple[int, list[str]]  # a line's number, and its cells
Known = dict[str, list[Path]]  # the files that go by each name

MOST_MEGABYTES = 50
_MOST_ABOVE = 20  # lines of title and headings
_FILE_HEADING = re.compile(r"(file|image|img|path)[ _-]?(name|path|file|id)?|fname")
_ID_HEADING = re.compile(r"id|name")  # these may number the rows, so they come last
_LABEL_HEADING = re.compile(r"labels?|class|category|target")
_INDEX_HEADING = re.compile(r"|unnamed: 0")  # as pandas writes its own row numbers
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0+(?:[eE]\+0+)?|[eE]\+0+)")


@dataclass(frozen=True)
class LabelTable:
    path: Path
    file_column: str | None = None  # by their headings
    label_column: str | None = None

    def read(self, files: Sequence[Path]) -> tuple[dict[Path, str], list[str]]:
        """The class of each of `files` that has a row; and the classes, if each has a column."""
        known = _by_every_name(files)
        headings, rows = self._headings_and_rows(known)
        filled = [k for k in range(len(headings)) if any(cells[k] for _, cells in rows)]
        if len(filled) > 2 and self._numbers_the_rows(filled[0], headings, rows):
            filled = filled[1:]
        names = self._column_of_files(headings, rows, filled, known)
        named = [_the_file(cells[names], known, self._line(line)) for line, cells in rows]
        classes = self._columns_of_classes(headings, rows, [k for k in filled if k != names])
        labels: dict[Path, str] = {}
        for file, (line, cells) in zip(named, rows, strict=True):
            where = self._line(line)
            label = _label({headings[k]: cells[k] for k in classes}, where)
            if labels.setdefault(file, label) != label:
                raise InputError(
                    f"{where} labels {cells[names]!r} as {label!r}, and an earlier one as "
                    f"{labels[file]!r}. Keep one."
                )
        self._require_one_spelling(set(labels.values()))
        if left := [file.as_posix() for file in files if file not in labels]:
            note(f"Left out, as {self.path.name} has no row for them: {some_of(left)}.")
        return labels, [headings[k] for k in classes] if classes[1:] else []

    def _line(self, line: int) -> str:
        return f"Line {line} of {str(self.path)!r}"

    def _headings_and_rows(self, known: Known) -> tuple[list[str], list[Row]]:
        """The rows start at the first line that names an image. The line above has the headings."""
        rows = list(self._rows())
        naming = (
            k for k, (_, cells) in enumerate(rows[:_MOST_ABOVE]) if _names_an_image(cells, known)
        )
        if (first := next(naming, None)) is None:
            raise InputError(
                f"No column of {str(self.path)!r} names the folder's images. Give each a line with "
                f"its file and its class, as in: {next(iter(known.values()))[0].as_posix()},cat"
            )
        headings, rows = rows[first - 1][1] if first else [], rows[first:]
        width = len(rows[0][1])
        for line, cells in rows:
            if any(cells[max(width, len(headings)) :]):
                raise InputError(
                    f"Line {line} of {str(self.path)!r} has {len(cells)} cells, and line "
                    f"{rows[0][0]} has {width}. Put quotes round a name that holds the separator."
                )
            cells += [""] * (max(width, len(headings)) - len(cells))
        if len(headings) < width:  # a title; or R's headings, which leave out the row numbers
            headings = [""] * (width - len(headings)) + headings if headings[1:] else [""] * width
        return headings, rows

    def _rows(self) -> Iterator[Row]:
        """Those that are not empty."""
        text = read_text(self.path, "table of labels", MOST_MEGABYTES)
        lines = io.StringIO(text, newline=None)
        separator = _separator(list(itertools.islice(filter(str.strip, lines), 5 * _MOST_ABOVE)))
        lines.seek(0)
        table: Iterator[list[str]] = (line.rsplit(maxsplit=1) for line in lines)
        if separator:
            table = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for line, cells in enumerate(table, start=1):
                require_short(max(cells, key=len, default=""), self._line(line))
                if any(stripped := [cell.strip() for cell in cells]):
                    yield line, stripped
        except csv.Error as error:
            raise InputError(
                f"{str(self.path)!r} is not CSV ({error}). Close any open quote, and write one "
                "image to a line."
            ) from None

    @staticmethod
    def _numbers_the_rows(column: int, headings: list[str], rows: list[Row]) -> bool:
        unheaded = any(headings) and _INDEX_HEADING.fullmatch(headings[column].lower())
        return bool(unheaded) and all(cells[column].isdecimal() for _, cells in rows)

    def _column_of_files(
        self, headings: list[str], rows: list[Row], filled: list[int], known: Known
    ) -> int:
        if self.file_column is not None:
            return self._flagged(self.file_column, headings)
        with_endings = [k for k in filled if all(_has_ending(cells[k]) for _, cells in rows)]
        headed = _headed(_FILE_HEADING, headings, filled)
        found = [k for k in headed if k in with_endings] or with_endings or headed
        if not found and len(filled) == 2:
            whole = [k for k in filled if all(_files_called(cells[k], known) for _, cells in rows)]
            others = [k for k in filled if k not in _headed(_LABEL_HEADING, headings, filled)]
            found = others if len(others) == 1 else whole or filled[:1]
        found = found or _headed(_ID_HEADING, headings, filled)
        if len(found) != 1:
            raise InputError(
                f"Cannot tell which column of {str(self.path)!r} names the images, as in "
                f'{some_of(rows[0][1])}. Head just one of them "file", or give its heading as '
                "--file-column (in Python, file_column=)."
            )
        return found[0]

    def _columns_of_classes(
        self, headings: list[str], rows: list[Row], others: list[int]
    ) -> list[int]:
        """One column; or one for each class, with a 1 in the rows of its images."""
        if self.label_column is not None:
            return [self._flagged(self.label_column, headings)]
        ticked = [k for k in others if _is_mostly_ticks(k, rows) and headings[k]]
        odd = [(line, cells) for line, cells in rows if not _has_one_tick(cells, ticked)]
        if len(ticked) > 1 and ticked == others and not odd:
            return ticked
        if len(found := _headed(_LABEL_HEADING, headings, others) or others) == 1:
            return found
        if len(ticked) > 1 and ticked == others:
            line, cells = odd[0]
            raise InputError(
                f"{self._line(line)} has {some_of(cells[k] for k in ticked)} for its classes. Give "
                "each image a 1 for one class, and a 0 for the others."
            )
        remedy = 'Head the one with the classes "label", or give its heading as --label-column.'
        if len(ticked) > 1:
            remedy = f"If {some_of(headings[k] for k in ticked)} are the classes, keep only those."
        elif not others:
            remedy = "Add one with the classes."
        raise InputError(
            f"{str(self.path)!r} has {len(others)} columns beside the file names, as in "
            f"{some_of(rows[0][1])}. {remedy}"
        )

    def _flagged(self, heading: str, headings: list[str]) -> int:
        if headings.count(heading) != 1:
            raise InputError(
                f"{str(self.path)!r} has {headings.count(heading)} columns headed {heading!r}. "
                f"Choose from: {some_of(filter(None, headings), 20) or 'it has no headings'}."
            )
        return headings.index(heading)

    def _require_one_spelling(self, labels: set[str]) -> None:
        seen: dict[str, str] = {}
        for label in sorted(labels):
            if (other := seen.setdefault(label.casefold(), label)) != label:
                raise InputError(
                    f"{str(self.path)!r} has the classes {other!r} and {label!r}. Spell each class "
                    "one way."
                )


def _separator(lines: list[str]) -> str | None:
    """Of tab, semicolon and comma, the one on the most lines; None for a list with spaces."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = {separator: sum(separator in line for line in unquoted) for separator in "\t;,"}
    commonest = max(counts, key=counts.__getitem__)
    return commonest if counts[commonest] > len(lines) / 2 else None


def _names_an_image(cells: list[str], known: Known) -> bool:
    """Headings such as "file,0,1" do not, though there may be an image 0.png."""
    is_heading = any(_FILE_HEADING.fullmatch(cell.lower()) for cell in cells)
    return any(_has_ending(c) or (not is_heading and _files_called(c, known)) for c in cells)


def _headed(pattern: re.Pattern[str], headings: list[str], among: list[int]) -> list[int]:
    return [k for k in among if pattern.fullmatch(headings[k].lower())]


def _has_ending(cell: str) -> bool:
    return has_image_suffix(Path(cell))


def _plain_number(cell: str) -> str:
    """A spreadsheet may have written 3 as 3.0."""
    whole = _WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else cell


def _tick(cell: str) -> str:
    """A cell in a class's own column, with "1" for yes and "0" for no."""
    return {"true": "1", "false": "0", "": "0"}.get(cell.lower()) or _plain_number(cell)


def _is_mostly_ticks(column: int, rows: list[Row]) -> bool:
    return sum(_tick(cells[column]) in ("0", "1") for _, cells in rows) > len(rows) / 2


def _has_one_tick(cells: list[str], columns: list[int]) -> bool:
    return [tick for k in columns if (tick := _tick(cells[k])) != "0"] == ["1"]


def _label(by_heading: dict[str, str], where: str) -> str:
    if len(by_heading) > 1:
        return next(name for name, cell in by_heading.items() if _tick(cell) == "1")
    (cell,) = by_heading.values()
    if not cell:
        raise InputError(f"{where} has no class for its image. Add it, or remove the line.")
    return _plain_number(cell)


def _the_file(cell: str, known: Known, where: str) -> Path:
    if not (found := _files_called(cell, known)):
        namesakes = _files_called(cell.rpartition(".")[0], known)
        hint = f", but it has {namesakes[0].as_posix()!r}" if namesakes else ""
        raise InputError(
            f"{where} names {cell!r}, and the folder has no such image{hint}. Correct the name, or "
            "remove the line."
        )
    if found[1:]:
        raise InputError(
            f"{where} names {cell!r}, which fits {some_of(map(str, found))}. Write its path from "
            "the top of the folder."
        )
    return found[0]


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _by_every_name(files: Sequence[Path]) -> Known:
    """A file goes by its path or, failing that, by its name, with or without the extension."""
    short = defaultdict(list)
    for file in files:
        for name in {file.name, file.stem, file.with_suffix("").as_posix()}:
            short[_plain(name)].append(file)
    return short | {_plain(file.as_posix()): [file] for file in files}


def _files_called(cell: str, known: Known) -> list[Path]:
    """A path may start above the folder."""
    parts = _plain(cell).split("/")
    for start in range(len(parts)):
        ending = "/".join(parts[start:])
        found = known.get(ending, [])
        if fitting := [f for f in found if not start or _plain(f.as_posix()) == ending]:
            return fitting
    return []
