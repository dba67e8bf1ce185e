"""The commands. Each imports the numerical code only when it runs, so that `--help` is quick."""
