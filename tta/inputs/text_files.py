"""A user's class list or table of labels as text, within limits."""

import json
import unicodedata
from pathlib import Path

from tta.errors import InputError

LONGEST_NAME = 1000  # characters, of a class or a file


def read_text(path: Path, what: str, most_megabytes: int) -> str:
    """UTF-8 or UTF-16, with its accents in one form."""
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no {what} {str(path)!r}. Give the path of a text file.")
    with path.open("rb") as file:
        content = file.read(most_megabytes * 10**6 + 1)
    if len(content) > most_megabytes * 10**6:
        raise InputError(
            f"{str(path)!r} is over {most_megabytes} MB, the limit for a {what}. Shorten it."
        )
    try:
        return unicodedata.normalize("NFC", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError:
        raise InputError(
            f'{str(path)!r} is not Unicode text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None


def require_short(name: str, where: str) -> None:
    if len(name) > LONGEST_NAME:
        raise InputError(
            f"{where} has an entry of {len(name):,} characters, which starts {name[:40]!r}. The "
            f"limit is {LONGEST_NAME:,}. Write one name to a line."
        )
