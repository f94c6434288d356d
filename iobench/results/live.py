"""What is known of a run while it goes on."""

from typing import NamedTuple


class LiveFigures(NamedTuple):
    """Totals since the measurement began."""

    read_bytes: int = 0
    written_bytes: int = 0
    reads: int = 0
    writes: int = 0
    retries: int = 0
    errors: int = 0
    # All GPUs step together, so these are each one's.
    steps: int = 0
    compute_time: float = 0.0
    data_wait_time: float = 0.0
    save_wait_time: float = 0.0

    def without_steps(self) -> "LiveFigures":
        """The steps of patterns that run side by side do not add up."""
        return self._replace(steps=0, compute_time=0.0, data_wait_time=0.0, save_wait_time=0.0)

    def plus(self, other: "LiveFigures") -> "LiveFigures":
        return LiveFigures._make(own + theirs for own, theirs in zip(self, other, strict=True))
