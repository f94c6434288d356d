"""A GPU whose steps are not the run's: it steps with a group of its own, beside the others or after them."""

from collections.abc import Hashable
from dataclasses import replace

from iobench.engine.gpu import Gpu
from iobench.engine.io.storage import Storage
from iobench.engine.layout import overlap
from iobench.engine.steps import StepLedger


class GpuAside(Gpu):
    def __init__(self, gpu: Gpu, group: range, activity: str, through: str = "target") -> None:
        """Its requests count in `activity`, and reach the target with the client of the place `through`."""
        super().__init__(state := gpu._state, gpu.rank)
        self.everyone = self.steps_with = group
        self.on_host = overlap(self.on_host, group)
        self._ledger = StepLedger(state.recorder, books_for_worker=False, books_for_run=False)
        self._activity = activity
        self._place = replace(state.places["target"], connection=state.places[through].connection)

    def storage_for(self, activity: str = "", place: str = "target") -> Storage:
        return Storage(self._place, self._state.recorder, self.rank, self._activity, self._state.verify)

    def _key(self, step: int) -> Hashable:
        return "aside", step

    def _book_step(self, last_arrival: float, seconds: float, epoch: int = 0, skip: float = 0.0) -> None:
        self._arrivals.pop(self._step, None)
        super()._book_step(last_arrival, seconds, epoch, skip)
