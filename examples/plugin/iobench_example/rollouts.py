"""`pattern: rollouts`: each GPU writes a rollout, then trains on one that another GPU wrote."""

from iobench import Count, Gpu, Pattern, Size, Time


class Rollouts(Pattern):
    rollout_size: Size
    steps: Count = 10
    step_time: Time = 0.05

    async def run(self, gpu: Gpu) -> None:
        storage = gpu.storage()
        async with gpu.phase():
            for step in range(self.steps):
                await storage.write(gpu.blob(f"rollout-{step}-{gpu.rank}", self.rollout_size))
                await gpu.barrier()
                theirs = gpu.blob(f"rollout-{step}-{gpu.far_rank}", self.rollout_size)
                await storage.read([(theirs, 0, theirs.size)])
                await gpu.compute(self.step_time)
