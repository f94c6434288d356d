"""A saved result, rendered for people and for other programs. Internal."""

from iobench.core.result import Result


def render(result: Result, format_: str) -> str:
    return "<!doctype html>"
