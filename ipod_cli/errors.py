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
