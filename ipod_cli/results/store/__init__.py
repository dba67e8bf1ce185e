"""The result folder: its summary, its model, and how it is replaced safely."""
