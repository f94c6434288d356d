"""How the runner tells the log, and whoever started it, what is going on."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from iobench.base.faults import explain
from iobench.base.log import log
from iobench.cluster.pool import OnProgress
from iobench.results.files.result import Result
from iobench.results.live import LiveFigures
from iobench.results.parts import TargetFacts


class Watcher(Protocol):
    """Follows a command's measurements while they go on."""

    def begin(self, name: str, targets: Sequence[TargetFacts]) -> None: ...

    def update(self, figures: LiveFigures) -> None: ...

    def end(self) -> None: ...

    def conclude(self, result: Result) -> None: ...


class Progress:
    """This one only logs. A subclass shows it too."""

    def __init__(self) -> None:
        self.watcher: Watcher | None = None

    def tell(self, news: Callable[[Watcher], None]) -> None:
        """A watcher that fails is dropped, so that it cannot harm the run."""
        if self.watcher is None:
            return
        try:
            news(self.watcher)
        except Exception as error:
            self.watcher = None
            self.note(f"The live figures have stopped: {explain(error)}")

    def note(self, text: str) -> None:
        log.info("%s", text)
        self.show_note(text)

    @contextlib.contextmanager
    def stage(
        self, title: str, work: float | None = None, size: float | None = None, seconds: float | None = None
    ) -> Iterator[OnProgress]:
        """A stage ends after this much work, this many bytes or this many seconds, whichever is given first."""
        log.info("%s begins", title)
        start = time.monotonic()
        with self.show_stage(title, work, size, seconds) as on_progress:
            yield on_progress
        log.info("%s ends after %.3f s", title, time.monotonic() - start)

    def show_note(self, text: str) -> None:
        pass

    @contextlib.contextmanager
    def show_stage(
        self, title: str, work: float | None, size: float | None, seconds: float | None
    ) -> Iterator[OnProgress]:
        yield lambda pulse: None
