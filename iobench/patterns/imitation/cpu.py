"""The time that a library spends on its own work."""

from iobench.engine.runtime import Runtime


class Cpu:
    """One process's interpreter, which its threads take turns on. iobench waits where the library would work."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._free = 0.0

    def add(self, seconds: float) -> float:
        """Queue some work without waiting for it. Returns when it will be done."""
        self._free = max(self._free, self._runtime.now()) + seconds
        return self._free

    async def work(self, seconds: float) -> None:
        if seconds:
            await self._runtime.sleep_until(self.add(seconds))

    async def finish(self) -> None:
        await self._runtime.sleep_until(self._free)
