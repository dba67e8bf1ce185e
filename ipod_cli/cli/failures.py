"""Turn an exception into one line for the user, and an exit status."""

from ipod_cli.errors import InputError, IpodError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def explain(error: Exception) -> str:
    if isinstance(error, IpodError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory: keep fewer variables with --top or --columns, or use fewer --jobs"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}. This is a bug; set IPOD_TRACEBACK=1 to see where it is."


def exit_status(error: Exception) -> int:
    return BAD_INPUT if isinstance(error, InputError) else FAILED
