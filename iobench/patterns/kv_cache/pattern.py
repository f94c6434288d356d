"""`kv-cache`: requests arrive on their own clock, fetch the cached prefix of their prompts, and compute the rest."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from iobench.analysis.hooks import Rule
from iobench.analysis.job.spec import PEAK_TFLOPS
from iobench.analysis.run import Run
from iobench.base.errors import InputError
from iobench.base.section import Count, KeyProblem, PositiveNumber, PositiveShare, Size, SizeOrZero, Time
from iobench.base.units import GIB, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.io.target import Target
from iobench.patterns.abilities import HasInputFiles
from iobench.patterns.kv_cache import findings, metrics, report
from iobench.patterns.kv_cache.conversations import Conversations, converse
from iobench.patterns.kv_cache.index import Forecast, forecast
from iobench.patterns.kv_cache.limits import limit_behind
from iobench.patterns.kv_cache.model import ServedModel
from iobench.patterns.kv_cache.requests import InferenceRequest
from iobench.patterns.kv_cache.server import Server, Serving
from iobench.patterns.kv_cache.store import ChunkStore
from iobench.patterns.kv_cache.trace import read_trace
from iobench.patterns.pattern import InFlight, Pattern
from iobench.patterns.plan import Plan
from iobench.results.document import ReportSection
from iobench.results.workload import Workload

# LMCache's default.
_CHUNK_TOKENS = 256
# Without `prefill_speed`, a GPU is taken to be this one, reaching this share of its peak.
_ASSUMED_GPU, _ASSUMED_MFU = "h100", 0.5
# In seconds, for generated conversations that are given no length.
_DURATION = 20.0
# Planning goes through every request, so it must be quick to refuse more than it can count.
_MOST_GENERATED_CHUNKS = 10**7
# A chunk is read in one request, into one buffer.
_LARGEST_CHUNK = 2 * GIB
# The memory that a GPU's index takes for each chunk.
_BYTES_IN_INDEX = 300


def _find_trace(path: Path, folder: Path) -> Path:
    """Beside the pattern's file, or else in the current folder, as where `--set` gives it to a shipped pattern."""
    for candidate in (folder / path, path):
        if candidate.is_file():
            return candidate.absolute()
    raise KeyProblem("trace", f"{path} is not a file. Check the path")


class KvCache(Pattern, HasInputFiles):
    reads_others_writes = True
    metric_definitions = metrics.DEFINITIONS

    model: ServedModel = Field(default_factory=lambda: ServedModel.model_validate("llama3-8b"))
    trace: str | None = None
    block_tokens: Count = 512
    conversations: Conversations | None = None
    requests: Count | None = None
    duration: Time | None = None
    speedup: PositiveNumber = 1.0
    chunk_tokens: Count | None = None
    scale: PositiveShare = 1.0
    ram: SizeOrZero = 0
    capacity: Size | None = None
    prefill_speed: Annotated[PositiveNumber, Field(ge=1)] | None = None
    readers: InFlight = 8
    writers: InFlight = 4
    _trace_path: Path | None = PrivateAttr(None)
    _forecast: Forecast = PrivateAttr()

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        context = info.context or {}
        if context.get("is_stored") or hasattr(self, "_forecast"):
            # A result is read where its trace may not be.
            return self
        self._check_sizes()
        if self.trace and self.conversations:
            raise KeyProblem("conversations", "the trace gives the requests already. Remove one of the two")
        if self.trace:
            self._trace_path = _find_trace(Path(self.trace).expanduser(), Path(context.get("folder", ".")))
        else:
            self._check_generated(self.conversations or Conversations())
        self._forecast = forecast(self._requests(), self._serving.capacity, self._chunk_tokens)
        if not self._forecast.requests:
            raise KeyProblem("trace", "it has no requests. Check the path")
        return self

    def _check_sizes(self) -> None:
        sizes = self._sizes
        if sizes.scaled_bytes > _LARGEST_CHUNK:
            limit = format_size(_LARGEST_CHUNK)
            raise KeyProblem("chunk_tokens", f"a chunk may have at most {limit}. Lower this, or scale")
        for key, size in (("ram", self.ram), ("capacity", self.capacity)):
            if size and size < sizes.chunk_bytes:
                raise KeyProblem(key, f"one chunk takes {format_size(sizes.chunk_bytes)} at full size. Raise it")

    def _check_generated(self, spec: Conversations) -> None:
        requests = min(self.requests or math.inf, self._duration * self.speedup * spec.requests_per_second)
        mean_prompt = spec.system_tokens + spec.tokens_per_turn * (spec.turns + 1) / 2
        if requests * (1 + mean_prompt / self._chunk_tokens) > _MOST_GENERATED_CHUNKS:
            raise KeyProblem(
                "conversations",
                f"their prompts would have over {_MOST_GENERATED_CHUNKS:,} chunks. Lower duration or the rate",
            )

    @property
    def _duration(self) -> float:
        return self.duration or (math.inf if self.trace or self.requests else _DURATION)

    @property
    def _chunk_tokens(self) -> int:
        return self.chunk_tokens or (self.block_tokens if self.trace else _CHUNK_TOKENS)

    @property
    def _sizes(self) -> metrics.Sizes:
        chunk_bytes = max(1, self.model.cached_bytes(self._chunk_tokens))
        return metrics.Sizes(chunk_bytes, max(1, round(chunk_bytes * self.scale)), self._prefill_speed)

    @property
    def _prefill_speed(self) -> float:
        """Two FLOP for each active parameter. Attention is left out, since its cost grows with the prompt."""
        if self.prefill_speed:
            return self.prefill_speed
        if not self.model.active:
            raise KeyProblem("prefill_speed", "the model's files do not say a token's work. Give this key")
        return _ASSUMED_MFU * PEAK_TFLOPS[_ASSUMED_GPU] * 1e12 / (2 * self.model.active)

    @property
    def _serving(self) -> Serving:
        sizes = self._sizes
        capacity = None if self.capacity is None else self.capacity // sizes.chunk_bytes
        return Serving(self._chunk_tokens, sizes.prefill_speed, self.ram // sizes.chunk_bytes, capacity)

    def _requests(self) -> Iterator[InferenceRequest]:
        if self._trace_path:
            source = read_trace(self._trace_path, self.block_tokens, self._chunk_tokens)
        else:
            source = converse(self.conversations or Conversations(), self._chunk_tokens, self.seed)
        sped_up = (request._replace(arrival=request.arrival / self.speedup) for request in source)
        return takewhile(lambda request: request.arrival < self._duration, islice(sped_up, self.requests))

    def input_files(self) -> dict[str, Path]:
        return {"trace": self._trace_path} if self._trace_path else {}

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        target, sizes, ahead = targets["target"], self._sizes, self._forecast
        if self.gpus > 1 and target.renames is False:
            raise InputError("without rename, one GPU could read a chunk that another is writing. Set gpus to 1")
        size = sizes.scaled_bytes
        # A request's chunks are written before those that they push out are deleted.
        most_held = min(ahead.writes, ahead.held + self.gpus * ahead.longest_prompt)
        plan = Plan(stored={"target": most_held * size}, work=ahead.requests, assumptions=self._assumptions(target))
        plan.metrics = {
            "kv.requests": ahead.requests,
            "kv.chunk_bytes": sizes.chunk_bytes,
            "kv.prefill_speed": sizes.prefill_speed,
            "read.bytes": ahead.hits * size,
            "write.bytes": ahead.writes * size,
            **self.model.metrics,
        }
        plan.seconds = max(ahead.last_arrival, ahead.computed_tokens / sizes.prefill_speed / self.gpus)
        reading = min(self.readers, ahead.longest_prefix) * target.memory_of_read(size, self.verify)
        # On a slow storage, the writes of several requests are under way during a fetch.
        writing = min(self.writers, ahead.writes) * target.memory_of_write(size)
        plan.buffer_bytes_per_gpu = reading + writing + ahead.held * _BYTES_IN_INDEX
        plan.workload = Workload(
            in_flight=self.readers + self.writers, varies_load=True, is_on_demand=True, is_shrunk=self.scale != 1
        )
        return plan

    def _assumptions(self, target: Target) -> list[str]:
        origin = "" if self.prefill_speed else f", as an {_ASSUMED_GPU.upper()} would at {_ASSUMED_MFU:.0%} of its peak"
        found = [
            f"A GPU computes {self._sizes.prefill_speed:,.0f} tokens of a prompt a second{origin}. Set "
            "`prefill_speed` to your own.",
            "A GPU serves one prompt at a time, and waits while it fetches. Decoding, and the copy from RAM to the "
            "GPU, take no time.",
            "The highest rate of requests takes fetches to stay as fast as here. `iobench sweep --vary speedup=1,2,4` "
            "measures that.",
            "The cache starts empty. A prompt's last, partial chunk is stored at a whole chunk's size.",
        ]
        if self.model.sliding_window and not self.model.bytes_per_token:
            found.append("Of a layer with a sliding window, each chunk holds only its last window.")
        if self.scale != 1:
            found.append(
                f"Chunks are scaled by {self.scale:g}, and times to first token are those of that size. The modelled "
                "figures take a fetch to grow in step with its size."
            )
        if target.page_cached and self.page_cache == "evict":
            found.append("Each chunk is synced, which no engine does, so that it can be kept out of the page cache.")
        return found

    async def run(self, gpu: Gpu) -> None:
        store = ChunkStore(gpu, self._sizes.scaled_bytes, self.readers)
        async with gpu.phase() as phase, asyncio.TaskGroup() as background:
            for _ in range(self.writers):
                background.create_task(store.work_in_background())
            await Server(gpu, self._serving, store, phase.start).serve(self._requests())
            store.finish()

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return metrics.of(run, self._sizes)

    def own_rules(self) -> Sequence[Rule]:
        loses = partial(findings.loses_to_recomputing, scale=self.scale)
        of_speed = (loses, findings.overload, findings.late_writes, limit_behind)
        return (findings.client_bound, *of_speed, findings.few_fetches)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return report.headline(run, self.scale) if "kv.requests" in run.metrics else general

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return report.sections(run) if "kv.requests" in run.metrics else []
