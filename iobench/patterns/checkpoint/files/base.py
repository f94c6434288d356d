"""What a checkpoint's files must be able to do, whether iobench's own or a library's."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from iobench.analysis.job.facts import SmallRequests, Transfer, Transfers
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.engine.io.target import Target
from iobench.engine.io.target_spec import TargetSpec


class TierPlace(NamedTuple):
    name: str
    target: TargetSpec
    every: int
    keep: int
    survives_node_loss: bool
    replicas: int
    copy_rate: float


class Saved(NamedTuple):
    """One checkpoint on one tier."""

    tier: TierPlace
    number: int
    # The beginning of its objects' names.
    name: str

    @property
    def marker(self) -> str:
        return f"{self.name}.committed"

    def sharers(self, gpu: Gpu) -> range:
        """The GPUs that see the same files as this one."""
        return gpu.everyone if self.tier.target.shared else gpu.on_host

    def is_led_by(self, gpu: Gpu) -> bool:
        return gpu.rank == self.sharers(gpu).start and gpu.part == 0


class Restorer(NamedTuple):
    """One of the GPUs of a restore."""

    number: int
    out_of: int
    # The GPUs whose files it can see.
    sees: range


class SaveTraffic(NamedTuple):
    """Of one checkpoint on one tier, over all GPUs."""

    stored: int
    write_requests: int
    # What a drain to this tier reads from the one before, and what a restore reads from this one.
    drained: int
    fetched: int
    read_requests: int
    # By the restorer that fetches most.
    most_fetched: int
    # For one GPU that saves, and for one that restores.
    write_buffers: int
    read_buffers: int
    writes_at_once: int
    # Whether, left to itself, the library would send them.
    has_unequal_parts: bool = False


class Files(ABC):
    """Every lane calls each of the coroutines."""

    # The bytes of state that each GPU saves.
    sizes: tuple[int, ...]

    @abstractmethod
    def traffic(self, target: Target, restorers: int, verify: str) -> SaveTraffic: ...

    @abstractmethod
    async def write(self, gpu: Gpu, saved: Saved, storage: Storage, source: Storage | None) -> None:
        """Write the files, from `source` if there is one, and then commit them."""

    @abstractmethod
    def keys_to_delete(self, gpu: Gpu, saved: Saved) -> list[str]: ...

    @abstractmethod
    def blobs_read(self, gpu: Gpu, saved: Saved, restorer: Restorer) -> list[Blob]: ...

    @abstractmethod
    def needed(self, restorer: Restorer) -> int:
        """The bytes that it keeps of those that it reads."""

    @abstractmethod
    async def read(self, gpu: Gpu, saved: Saved, restorers: list[Restorer], new_storage: Callable[[], Storage]) -> None:
        """Restore for each of those that this GPU stands for, all at once."""

    async def flush(self, gpu: Gpu, saved: Saved, storage: Storage) -> None:  # noqa: B027
        """Make durable what `write` did not, since the page cache gives up no page that is not on the disk."""

    def check(self, target: Target) -> None:  # noqa: B027
        """Raise InputError if the target cannot take these files."""

    def transfers(self, target: Target, restorers: int) -> Transfers:
        traffic = self.traffic(target, restorers, "none")
        return Transfers(
            Transfer(traffic.stored, traffic.write_requests, max(self.sizes)),
            Transfer(traffic.fetched, traffic.read_requests, traffic.most_fetched),
        )

    def staging_time(self, rank: int) -> float:
        """A library's own work on the copy to host memory."""
        return 0.0

    async def _commit(self, gpu: Gpu, saved: Saved, storage: Storage) -> None:
        note = {"checkpoint": saved.number, "gpus": gpu.count, "bytes": sum(self.sizes)}
        await storage.commit(saved.marker, json.dumps(note).encode())


class JobFiles(ABC):
    """Those of the whole job, which are only worked out."""

    @abstractmethod
    def transfers(self, target: Target) -> Transfers: ...

    @abstractmethod
    def small_requests(self, target: Target) -> SmallRequests: ...

    def staging_time(self) -> float:
        """A library's own work on the copy to host memory, on the GPU that has most."""
        return 0.0

    def added_by_library(self, target: Target, write_rate: float, restore_rate: float) -> tuple[float, float]:
        """The seconds by which its work lengthens a save and a restore, where the whole job gets these rates."""
        return 0.0, 0.0
