"""One page about a fitted model, for a reader who is not technical."""

from skuq.report.model import is_report, write_report

__all__ = ["is_report", "write_report"]
