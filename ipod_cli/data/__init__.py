"""File → labelled table (`reading`) → matrix ready for an estimator (`preparation`)."""
