"""Records to tables and captions, beside the published values."""

from tta.report.captions import caption
from tta.report.frames import errors, mean_errors
from tta.report.published import published
from tta.report.tables import Table, error_table, spread_table

__all__ = ["Table", "caption", "error_table", "errors", "mean_errors", "published", "spread_table"]
