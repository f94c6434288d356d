"""`pattern: rollouts`: each GPU writes a rollout, then trains on one that another GPU wrote."""

from iobench import Case, Count, Finding, Gpu, Metric, Pattern, ReportSection, Run, Size, Table, Time

HANDOVER = "rollouts.handover_time"
# The requests that take a rollout from one GPU to another. A large one ends with a commit.
LEGS = ("write", "commit", "read")


class Rollouts(Pattern):
    rollout_size: Size
    steps: Count = 10
    step_time: Time = 0.05

    metric_definitions = {HANDOVER: Metric("seconds", better="lower", title="Handover of a rollout")}

    async def run(self, gpu: Gpu) -> None:
        storage = gpu.storage()
        async with gpu.phase():
            for step in range(self.steps):
                await storage.write(gpu.blob(f"rollout-{step}-{gpu.rank}", self.rollout_size))
                await gpu.barrier()
                theirs = gpu.blob(f"rollout-{step}-{gpu.far_rank}", self.rollout_size)
                await storage.read([(theirs, 0, theirs.size)])
                await gpu.compute(self.step_time)

    def own_metrics(self, run: Run) -> dict[str, float]:
        rollouts = run.requests("read").requests
        seconds = sum(run.requests(leg).seconds for leg in LEGS)
        return {HANDOVER: seconds / rollouts} if rollouts else {}

    def own_rules(self) -> list:
        return [self.slow_handover]

    def slow_handover(self, case: Case) -> Finding | None:
        if case.run.metrics.get(HANDOVER, 0.0) <= self.step_time:
            return None
        return Finding(
            "slow-handover",
            "A rollout takes longer to hand over than to train on",
            evidence=f"A handover took {case.run.shown(HANDOVER)}, and no GPU trained meanwhile.",
            remedy="Hand over the next rollout during the step.",
            # That would hide as much waiting as there is compute. The general rules explain the rest.
            waiting=case.run.metrics["gpu.utilization"],
        )

    def own_sections(self, run: Run) -> list[ReportSection]:
        legs = {leg: run.requests(leg) for leg in LEGS}
        rows = [[leg, tally.requests, f"{tally.seconds:.3f} s"] for leg, tally in legs.items() if tally.requests]
        return [ReportSection("Rollouts", [Table(["Leg", "Requests", "Time in all"], rows)])]
