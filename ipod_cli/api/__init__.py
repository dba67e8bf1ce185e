"""The Python API, which the commands are a shell over."""
