"""The HTML report. Python chooses what to show; the scripts in static/ draw it with plotly.js."""

from ipod_cli.results.report.pages import write_comparison_report, write_factor_report, write_fit_report
from ipod_cli.results.report.rendering import require_report_extra

__all__ = ["require_report_extra", "write_comparison_report", "write_factor_report", "write_fit_report"]
