"""The matrix of the row after the last."""
