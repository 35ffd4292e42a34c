"""One picture of all the claims: the published margin, our interval and the verdict.

It is HTML, so that each row is a link, and its words keep their size on a phone.
"""

import math
from html import escape

from tta.report import claims
from tta.report.verdict_table import Finding

_SHORT = {claims.SMALLER: "held, smaller", claims.NOT_RESOLVED: "not resolved"}
_TICKS = (-10, -1, 0, 1, 10)
_WIDEST = 60  # a margin beyond this is drawn at the edge


def picture(primaries: dict[str, dict[str, Finding]]) -> str:
    """From each paper's primary findings, by their labels."""
    ticks = "".join(
        f'<text x="{_place(tick)}" y="14">{str(tick).replace("-", "−")}</text>' for tick in _TICKS
    )
    lines = []
    for paper, rows in primaries.items():
        lines.append(f'<div><b>{escape(paper)}</b><svg aria-hidden="true">{ticks}</svg></div>')
        lines += [_row(label, found) for label, found in rows.items()]
    key = (
        "◇ is the published margin, and ● ours, with its 95 % interval. Each is in its row's unit, "
        "and the scale is logarithmic beyond ±1. A row leads to its claim."
    )
    return f'<div class="tta-claims">{"".join(lines)}<p>{key}</p></div>'


def _row(label: str, found: Finding) -> str:
    marks = ['<line class="tta-zero" x1="50%" x2="50%" y1="0" y2="100%"/>']
    if found.low is not None and found.high is not None:
        marks.append(f'<line x1="{_place(found.low)}" x2="{_place(found.high)}" y1="10" y2="10"/>')
    if found.ours is not None:
        marks.append(f'<circle cx="{_place(found.ours)}" cy="10" r="3.5"/>')
    if found.published is not None:
        marks.append(f'<text x="{_place(found.published)}" y="15">◇</text>')
    said = escape(f"Ours is {found.margin_text}, and the paper's {found.published_text}")
    return (
        f'<a class="tta-{found.verdict.replace(" ", "-")}" href="#claim-{found.claim}">'
        f'<span>{escape(label)}</span><svg role="img" aria-label="{said}">{"".join(marks)}</svg>'
        f"<b>{_SHORT.get(found.verdict, found.verdict)}</b></a>"
    )


def _place(margin: float) -> str:
    share = math.asinh(2 * margin) / math.asinh(2 * _WIDEST)
    return f"{50 + 48 * max(-1, min(share, 1)):.1f}%"
