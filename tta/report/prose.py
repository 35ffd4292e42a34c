"""Sentences for a page, with their numbers taken from records."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from tta.errors import InputError
from tta.launch.lab import Lab
from tta.report.frames import Rows, errors, mean_errors


@dataclass(frozen=True)
class Prose:
    """Markdown that displays itself in a notebook."""

    text: str

    def _repr_markdown_(self) -> str:
        return textwrap.dedent(self.text).strip()


def checked(lab: Lab, text: str, *conditions: object) -> Prose:
    """A passage that states a result, with the conditions that make it true.

    In the book's own setting a false condition is an error, so that a rerun cannot leave a wrong
    sentence behind. At another scale, or with other parameters, the passage is left out.
    """
    if not lab.as_in_book:
        return Prose("")
    if failed := [str(k) for k, holds in enumerate(conditions, start=1) if not holds]:
        raise InputError(
            f"The records no longer support this passage (condition {', '.join(failed)}): "
            f"{' '.join(text.split())!r}. They are saved. Rewrite the passage to fit them."
        )
    return Prose(text)


def signed(value: float, decimals: int = 1) -> str:
    """The value with its sign, as in "+1.2" or "−0.3". One that rounds to zero has a plus."""
    return f"{value:+z.{decimals}f}".replace("-", "−")


def standing(rows: Rows, label: str, quoted: pd.DataFrame) -> Prose:
    """Where one row of an error table stands among the others, here and in the paper."""
    means = mean_errors(rows)["mean"]
    rival = means.drop(label).idxmin()
    ours = errors(rows).pivot_table("error", "row", "corruption")
    theirs = quoted.reindex(columns=ours.columns)
    wins = [(t.loc[label] < t.drop(label).min()).sum() for t in (ours, theirs)]
    return Prose(
        f"{label} has a mean error of {means[label]:.1f} %, and the best other row, "
        f"`{rival}`, {means[rival]:.1f} %. {label} is strictly the best on {wins[0]} of "
        f"{ours.shape[1]} corruptions; in the paper's whole table, on {wins[1]}."
    )


def remake(lab: Lab) -> Prose:
    """How a page ends: with the command that makes it."""
    lead = "To remake this page (after `tta data`, `--fresh` recomputes our records too):"
    return Prose(f"{lead}\n\n    {lab.command}")
