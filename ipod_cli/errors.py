"""The errors that users are meant to read."""


class IpodError(Exception):
    """A failure with a message written for the user. The program exits with status 1."""


class InputError(IpodError, ValueError):
    """The input or the options are at fault. The program exits with status 2."""


class VariableError(InputError):
    """An input error about one variable, raised by code that knows its position but not its name."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index = index
        self.problem = problem

    def __str__(self) -> str:
        return f"variable {self.index + 1} {self.problem}"


class MissingExtraError(IpodError, ImportError):
    """A feature needs an optional extra that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return f'{feature} needs the {extra} extra. In a clone of ipod-cli, run: pip install ".[{extra}]"'


def explain(error: Exception) -> str:
    """Any failure in one line."""
    if isinstance(error, IpodError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory: keep fewer variables with --top or --columns, or use fewer --jobs"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}. This is a bug; set IPOD_TRACEBACK=1 to see where it is."


def exit_status(error: Exception) -> int:
    return 2 if isinstance(error, InputError) else 1
