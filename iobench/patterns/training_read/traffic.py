"""What a loader will ask of the storage, worked out before the run."""

from dataclasses import dataclass, replace

from iobench.engine.io.target import Target
from iobench.patterns.training_read.prefetcher import Loading
from iobench.results.workload import Loader


@dataclass(frozen=True)
class LoaderTraffic:
    # The bytes that are fetched for one batch.
    batch_bytes: float
    # Over the whole run.
    read_bytes: int
    requests: int
    # The rest is for one reader: its memory, and the batches that it can have in hand before the first step.
    buffer_bytes: int
    head_start: int
    # The batches that come with one request, where none is ready before all are.
    batches_a_request: float = 1.0
    requests_at_once: int = 1
    mean_at_once: float = 0.0
    # The batches that a background thread may fetch beyond those that were asked for.
    fetches_ahead: int = 0
    # Bytes fetched over bytes used. None for the plain loader, which fetches what it uses.
    amplification: float | None = None
    # True if a response is used as it arrives.
    streams: bool = False
    # Where readers are dealt whole shards: how many of a GPU's get any.
    busy_readers: int = 0
    shares_shards: bool = False
    # The batches after which a reader's requests repeat themselves.
    cycle: float = 1.0
    # For each batch.
    look_ups: float = 0.0
    # A library's own time. These have the meaning of `Loader`'s fields.
    library_time: float = 0.0
    batch_time: float = 0.0
    start_time: float = 0.0
    sleep_time: float = 0.0

    def memory(self, target: Target, verify: str) -> int:
        return self.requests_at_once * target.memory_of_read(self.buffer_bytes // self.requests_at_once, verify)

    def described(self, loader: Loader, loading: Loading) -> Loader:
        """The loader, with all that the analysis may know of it."""
        readers = self.busy_readers or loading.readers
        return replace(
            loader,
            batch_bytes=self.batch_bytes,
            shard_bytes=loading.data.total_bytes / loading.data.shards,
            shards=loading.data.shards,
            steps_per_epoch=loading.steps_per_epoch,
            restarts=loading.restarts,
            batches_ahead=readers * max(1, loading.prefetch, self.head_start),
            batches_a_request=max(1.0, min(self.batches_a_request, loading.steps_per_epoch / readers)),
            requests_at_once=self.requests_at_once,
            mean_at_once=self.mean_at_once,
            fetches_ahead=self.fetches_ahead,
            streams=self.streams,
            busy_readers=self.busy_readers,
            shares_shards=self.shares_shards,
            look_ups=self.look_ups,
            decode_time=loader.decode_time + self.library_time,
            library_time=self.library_time,
            batch_time=self.batch_time,
            start_time=self.start_time,
            sleep_time=self.sleep_time,
            request_bytes=self.read_bytes / self.requests if self.requests else 0.0,
        )
