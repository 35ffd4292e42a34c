"""Lists and numbers as a caption writes them."""

from collections.abc import Iterable


def listed(items: Iterable[str]) -> str:
    *most, last = dict.fromkeys(items)
    return f"{', '.join(most)} and {last}" if most else last


def rounded(value: object) -> str:
    if value is None:
        return "none"
    return f"{float(f'{value:.4g}'):g}" if isinstance(value, float) else str(value)
