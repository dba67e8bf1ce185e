"""Results as tables and graphs for other programs."""
