"""How the runner tells the log, and whoever started it, what is going on."""

import contextlib
import time
from collections.abc import Iterator

from iobench.base.log import log
from iobench.cluster.pool import OnProgress


class Progress:
    """This one only logs. A subclass shows it too."""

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
        yield lambda work, moved: None
