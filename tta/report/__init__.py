"""Records to tables, figures and verdicts, beside the published values."""

from tta.report.captions import caption
from tta.report.claims import Claim, verdicts
from tta.report.comparison import comparison_figure, comparison_table
from tta.report.figures import Figure, colour, figure, lines, logit_clouds, panels
from tta.report.frames import by_batch, common_part, errors, mean_errors, probed
from tta.report.margins import Margin, amount, margin, spread
from tta.report.prose import Prose, remake, signed, standing
from tta.report.published import published, title
from tta.report.tables import Table, error_table, mean_table, spread_table

__all__ = [
    "Claim",
    "Figure",
    "Margin",
    "Prose",
    "Table",
    "amount",
    "by_batch",
    "caption",
    "colour",
    "common_part",
    "comparison_figure",
    "comparison_table",
    "error_table",
    "errors",
    "figure",
    "lines",
    "logit_clouds",
    "margin",
    "mean_errors",
    "mean_table",
    "panels",
    "probed",
    "published",
    "remake",
    "signed",
    "spread",
    "spread_table",
    "standing",
    "title",
    "verdicts",
]
