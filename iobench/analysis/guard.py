"""Keeps a fault in one hook or rule from costing the rest of the analysis."""

import contextlib
from collections.abc import Iterator

from iobench.base.faults import explain
from iobench.base.log import log_error


class Guard:
    def __init__(self) -> None:
        self.problems: list[str] = []

    @contextlib.contextmanager
    def around(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as raised:
            error = explain(raised)
            log_error(error)
            self.problems.append(f"The analysis left out {what}, because of {error}.")
