"""`replay`: what a profiled job asked of its storage, with generated data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from iobench.analysis.run import Run
from iobench.base.section import KeyProblem, Number
from iobench.base.units import ceil_div, counted, format_time
from iobench.engine.gpu import Gpu
from iobench.engine.io.target import Target
from iobench.patterns.abilities import HasInputFiles
from iobench.patterns.pattern import GeneratedData, Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.replay.player import LARGEST_READ, WRITERS, Player, TracedFiles
from iobench.results.files.trace import Trace
from iobench.results.workload import Workload

_STREAMS_AT_ONCE = 16


class Replay(Pattern, HasInputFiles):
    trace: str
    think_scale: Annotated[Number, Field(ge=0, le=1000)] = 1.0
    _trace: Trace = PrivateAttr()

    @model_validator(mode="after")
    def _open_trace(self, info: ValidationInfo) -> Self:
        context = info.context or {}
        if context.get("is_stored"):
            # A result is read where its trace may not be.
            return self
        folder = Path(context.get("folder", "."))
        try:
            self._trace = Trace((folder / Path(self.trace).expanduser()).absolute())
        except (ValueError, RuntimeError) as error:
            raise KeyProblem("trace", str(error)) from None
        if not self._total("read_bytes") + self._total("write_bytes"):
            raise KeyProblem("trace", f"it holds no reads or writes for {counted(self.gpus, 'GPU')}. Raise gpus")
        return self

    def _copies(self) -> NDArray[np.int64]:
        """How many GPUs play each stream."""
        whole, rest = divmod(self.gpus, self._trace.ranks)
        copies: NDArray[np.int64] = whole + (self._trace.streams["rank"] < rest)
        return copies

    def _total(self, column: str) -> int:
        return int((self._trace.streams[column] * self._copies()).sum())

    def _files(self) -> TracedFiles:
        return TracedFiles(self._trace, ceil_div(self.gpus, self._trace.ranks), self.seed)

    def generated_data(self) -> GeneratedData | None:
        return self._files() if len(self._trace.sizes) else None

    def input_files(self) -> dict[str, Path]:
        return {"trace": self._trace.path}

    def named_targets(self) -> dict[str, TargetUse]:
        return super().named_targets() | ({"output": TargetUse(self.target)} if len(self._trace.sizes) else {})

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        trace, written = self._trace, self._total("write_bytes")
        metrics = {
            "dataset.bytes": self._files().total_bytes,
            "read.bytes": self._total("read_bytes"),
            "read.requests": self._total("reads"),
            "write.bytes": written,
        }
        stored = {"target": metrics["dataset.bytes"], "output": written} if "output" in targets else {"target": written}
        think = trace.think_seconds * self.think_scale
        facts: dict[str, Any] = {"profiled_time": trace.seconds, "think_time": think}
        workload = Workload(recorded_time=trace.seconds, think_time=think)
        plan = Plan(dict(metrics), stored, self._buffer_bytes(targets["target"]), None, think, workload, facts)
        plan.assumptions.append(
            f"The job ran on {counted(trace.ranks, 'rank')} and took {format_time(trace.seconds)} under the profiler. "
            f"If requests took no time, the replay would take {format_time(think)}."
        )
        if self.gpus != trace.ranks:
            plan.assumptions.append(f"GPU n plays rank n mod {trace.ranks}; each round of ranks has its own files.")
        if self.think_scale != 1:
            plan.assumptions.append(f"Think time is scaled by {self.think_scale:g}.")
        if written:
            plan.assumptions.append("Each written file is stored whole and durably, at the point where it was closed.")
        return plan

    def _buffer_bytes(self, target: Target) -> int:
        """An estimate: threads come and go, so only the hungriest few of a rank are taken to run at once."""
        streams = self._trace.streams
        written = np.minimum(streams["write_bytes"], WRITERS * target.memory_of_write(target.part_size(1)))
        needs = np.maximum(np.minimum(streams["largest_read"], LARGEST_READ), written)
        return max(
            int(np.sort(needs[streams["rank"] == rank])[-_STREAMS_AT_ONCE:].sum()) for rank in range(self._trace.ranks)
        )

    async def run(self, gpu: Gpu) -> None:
        files = self._files()
        if files.count:
            await gpu.evict(gpu.storage_for("replay"), files.count, files.blob)
        async with gpu.phase("replay") as phase:
            output = "output" if files.count else "target"
            await Player(gpu, self._trace, files, output, self.think_scale).play(phase.start)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        think_time, recorded_time = run.workload.think_time or 0.0, run.workload.recorded_time or 0.0
        took = (
            f"The replay took {run.shown('elapsed')}, of which {format_time(think_time)} is think time. "
            f"The job took {format_time(recorded_time)} under the profiler."
        )
        if run.metrics.get("gpu.utilization"):
            return [*general, took]
        return [took, *general, "It has no steps, so it does not show whether the GPUs would wait."]
