"""Records to tables, figures and verdicts, beside the published values."""

from tta.report.captions import caption, stand_in
from tta.report.claims import Claim, beats, everywhere, varies_no_more
from tta.report.comparison import comparison_figure, comparison_table
from tta.report.figures import (
    Figure,
    colour,
    energy_entropy,
    figure,
    lines,
    logit_clouds,
    panels,
    small_multiples,
)
from tta.report.frames import blocks, by_batch, by_rate, common_part, errors, mean_errors, probed
from tta.report.gate import Gate, ssm_share
from tta.report.margins import Margin, amount, margin, spread, thirds
from tta.report.prose import Prose, checked, remake, signed, standing
from tta.report.published import published, title
from tta.report.speed import speed_tables
from tta.report.table import Table
from tta.report.tables import accuracy_table, error_table, mean_table, spread_table, summary_table
from tta.report.verdict_table import verdicts

__all__ = [
    "Claim",
    "Figure",
    "Gate",
    "Margin",
    "Prose",
    "Table",
    "accuracy_table",
    "amount",
    "beats",
    "blocks",
    "by_batch",
    "by_rate",
    "caption",
    "checked",
    "colour",
    "common_part",
    "comparison_figure",
    "comparison_table",
    "energy_entropy",
    "error_table",
    "errors",
    "everywhere",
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
    "small_multiples",
    "speed_tables",
    "spread",
    "spread_table",
    "ssm_share",
    "stand_in",
    "standing",
    "summary_table",
    "thirds",
    "title",
    "varies_no_more",
    "verdicts",
]
