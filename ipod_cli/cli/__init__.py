"""The command line. Its modules import numerical libraries only once a command runs, so `--help` is quick."""
