"""The version of the installed package."""

from functools import cache


@cache
def installed_version() -> str:
    from importlib.metadata import version

    return version("ipod-cli")
