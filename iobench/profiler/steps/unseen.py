"""Whether a stepping thread's waits could be seen. Where they could not, all its time would pass for computing."""

from dataclasses import dataclass

from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.base.units import MIB
from iobench.profiler.tracing.job_state import Process

# Less than this cannot have held up many steps: in all, and a second. Logs and telemetry stay below both.
_NOTICEABLE, _NOTICEABLE_RATE = MIB, 100_000
_USE_A_LOADER = "Take the batches from a PyTorch DataLoader, or run the loader with `iobench run --code`."
WITH_STRACE = "Profile it where strace works."


@dataclass
class Evidence:
    """Of one rank, between its first step and its last. Amounts are bytes."""

    process: Process
    seconds: float
    data_stall: float
    has_loader: bool
    has_saves: bool
    has_received: bool
    # At the stepping process's sockets, beyond the known requests and what went the other way.
    received: int
    sent: int
    # By any other thread or process of the rank.
    read_by_others: int
    faults_of_others: float
    # Through maps whose faults were not sampled, and by calls that were not traced.
    mapped_unsampled: int
    read_untraced: int
    written_untraced: int

    def _is_noticeable(self, size: int) -> bool:
        return size >= max(_NOTICEABLE, _NOTICEABLE_RATE * self.seconds)

    def unseen_reading(self) -> str | None:
        """What it did, and what would show the waits."""
        process, has_stalls = self.process, self.data_stall >= NOTABLE * self.seconds
        if self.has_loader and (has_stalls or process.has_library):
            return None
        if self._is_noticeable(self.received):
            return f"fetched data through a client whose requests are not known. {_USE_A_LOADER}"
        if self.has_loader:
            return None
        if process.has_native_threads or process.has_library:
            return f"took its data from a library's own threads. {_USE_A_LOADER}"
        if self._is_noticeable(self.mapped_unsampled) or self.faults_of_others >= NOTABLE * self.seconds:
            return f"read through memory maps, and its own waits for them were not seen. {_USE_A_LOADER}"
        if process.has_asynchronous_io:
            return f"may have read through io_uring or Linux AIO. {_USE_A_LOADER}"
        if self._is_noticeable(self.read_untraced) and not has_stalls:
            return f"read files by calls that were not traced. {WITH_STRACE}"
        if self._is_noticeable(self.read_by_others) and not (process.takes_from_threads or self.has_received):
            return f"took its data from other threads in a way that is not seen. {_USE_A_LOADER}"
        return None

    def unseen_writing(self) -> str | None:
        if self.has_saves:
            return None
        if self._is_noticeable(self.sent):
            return "wrote through a client whose requests are not known. Run its save with `iobench run --code`."
        return (
            f"wrote by calls that were not traced. {WITH_STRACE}"
            if self._is_noticeable(self.written_untraced)
            else None
        )
