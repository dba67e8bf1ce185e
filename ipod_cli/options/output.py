"""How a result is written. This module is light enough for `--help` to import."""

from typing import Literal, TypeAlias

Format: TypeAlias = Literal["csv", "parquet"]

DENSE_LIMIT = 5_000
"""Above this many variables, the full matrix is written only on request."""

GRAPHML = "network.graphml"
REPORT = "report.html"
