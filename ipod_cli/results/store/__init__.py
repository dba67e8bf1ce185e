"""The result folder: its manifest, its model, and how it is replaced safely."""
