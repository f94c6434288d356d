"""Runs an agent or a coordinator, and hands it the signals that stop a run."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any

from iobench.base.errors import Interrupted
from iobench.base.open_files import raise_soft_limit
from iobench.base.stopping import stopping_signals


class Signals:
    def __init__(self) -> None:
        # Says whether it has taken care of one. Any other ends this process at once.
        self.receiver: Callable[[int], bool] = lambda number: False
        self._unheeded: signal.Signals | None = None

    def run(self, work: Coroutine[Any, Any, int]) -> int:
        async def main() -> int:
            running = asyncio.ensure_future(work)
            for number in stopping_signals():
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number, running)
            return await running

        raise_soft_limit()
        try:
            return asyncio.run(main())
        except asyncio.CancelledError:
            assert self._unheeded
            raise Interrupted.by(self._unheeded) from None

    def _on_signal(self, number: signal.Signals, running: asyncio.Future[int]) -> None:
        if self._unheeded is None and not self.receiver(number):
            self._unheeded = number
            running.cancel()
