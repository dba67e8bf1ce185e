"""Named results, and the folders and files they are written to."""
