"""A saved result, rendered for people and for other programs. Internal."""

from importlib import import_module

from iobench.base.errors import InputError
from iobench.results.files.result import Result

# Each module has one `render`. They are imported on use, since the HTML one is slow to load.
FORMATS = {"html": "html", "markdown": "markdown", "junit": "junit", "csv": "spreadsheet", "prometheus": "prometheus"}


def render(result: Result, format_: str) -> str:
    if format_ not in FORMATS:
        raise InputError(f"unknown report format '{format_}'; choose one of {', '.join(FORMATS)}")
    text: str = import_module(f"iobench.reports.{FORMATS[format_]}").render(result)
    return text
