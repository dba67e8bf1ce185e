"""`python -m ipod_cli` is the program."""

from ipod_cli.cli.main import main

if __name__ == "__main__":
    main()
