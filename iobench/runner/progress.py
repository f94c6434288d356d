"""How the runner tells whoever started it what is going on. This one says nothing."""

import contextlib
from collections.abc import Iterator

from iobench.cluster.pool import OnProgress


class Progress:
    def note(self, text: str) -> None:
        pass

    @contextlib.contextmanager
    def stage(
        self, title: str, work: float | None = None, size: float | None = None, seconds: float | None = None
    ) -> Iterator[OnProgress]:
        """A stage ends after this much work, this many bytes or this many seconds, whichever is given first."""
        yield lambda work, moved: None
