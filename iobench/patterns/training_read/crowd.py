"""The imitation beside the user's own loader: as a crowd while that runs, or in its place afterwards."""

import asyncio
import math
from collections.abc import Iterator
from dataclasses import replace

from iobench.engine.gpu import Gpu
from iobench.engine.gpu_aside import GpuAside
from iobench.patterns.training_read.imitation import Imitation
from iobench.patterns.training_read.prefetcher import Prefetcher
from iobench.results.code import IMITATION_COMPUTE, IMITATION_TIME
from iobench.results.measured.measurement import MAIN_PHASE, UNMEASURED


def _restarting(imitation: Imitation, steps: int | None) -> Imitation:
    """The user's loader begins each epoch anew, too."""
    return replace(imitation, loading=replace(imitation.loading, steps=steps, restarts=True))


async def _step(gpu: Gpu, loader: Prefetcher, step_times: Iterator[float], duration: float = math.inf) -> None:
    computed = 0.0
    try:
        for step, seconds in enumerate(step_times):
            pause = await loader.ask_for(step)
            await gpu.compute_prefetched(seconds, step // loader.loading.steps_per_epoch, pause)
            computed, stepped = computed + seconds, gpu.stepping_time
            if step + 1 == loader.loading.steps or stepped >= duration:
                return
    finally:
        if computed and gpu.rank == gpu.everyone.start:
            gpu.book(IMITATION_COMPUTE, computed)
            gpu.book(IMITATION_TIME, stepped)


async def as_a_crowd(gpu: Gpu, crowd: range, through: str, imitation: Imitation, step_times: Iterator[float]) -> None:
    """It steps apart from the real GPUs. In step with them, the quicker side would show no stall, however far off."""
    aside = GpuAside(gpu, crowd, MAIN_PHASE, through)
    loader = _restarting(imitation, None).prefetcher(aside)
    await loader.get_ready()
    async with asyncio.TaskGroup() as tasks:
        # The phase lasts until the real GPUs have left it.
        async with gpu.phase():
            loader.start(tasks)
            stepping = tasks.create_task(_step(aside, loader, step_times))
        stepping.cancel()
        loader.stop()


async def afterwards(gpu: Gpu, imitation: Imitation, step_times: Iterator[float], duration: float) -> None:
    """Its requests count in no figure."""
    aside = GpuAside(gpu, gpu.everyone, UNMEASURED)
    loader = _restarting(imitation, imitation.loading.steps).prefetcher(aside)
    await loader.get_ready()
    async with asyncio.TaskGroup() as readers:
        loader.start(readers)
        await _step(aside, loader, step_times, duration)
        loader.stop()
