"""The time that a library spends on its own work."""

from iobench.engine.runtime import Runtime

# In seconds. The event loop's timers are no finer, so less work is put off until there is this much.
_SHORTEST_WAIT = 0.002


class Cpu:
    """One process's interpreter, which its threads take turns on. iobench waits where the library would work."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._free = 0.0
        # Work that was put off. It is below zero after a timer that fired late, so that lateness does not add up.
        self._owed = 0.0

    def add(self, seconds: float) -> None:
        """Queue some work without waiting for it."""
        self._free = max(self._free, self._runtime.now()) + seconds

    async def work(self, seconds: float) -> None:
        self._owed += seconds
        if self._owed >= _SHORTEST_WAIT:
            await self.finish()

    async def finish(self) -> None:
        if self._owed > 0:
            self.add(self._owed)
            self._owed = 0.0
        if (due := self._free) > self._runtime.now():
            await self._runtime.sleep_until(due)
            self._owed -= min(_SHORTEST_WAIT, self._runtime.now() - due)
