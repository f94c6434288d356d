"""Whether a stepping thread's waits could be seen. Where they could not, all its time would pass for computing."""

from dataclasses import dataclass

from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.base.units import KIB, MIB
from iobench.profiler.tracing.job_state import Process

# Less than this cannot have held up many steps: in all, and a second. Logs and telemetry stay below both.
_NOTICEABLE, _NOTICEABLE_RATE = MIB, 100_000
_ANY_DATA = 64 * KIB
# Steps are not the job's main loop if it goes on for so many times as long, and for so many seconds more.
_FAR_LONGER, _TO_WIND_UP = 4, 5.0
_USE_A_LOADER = "Take the batches from a PyTorch DataLoader, or run the loader with `iobench run --code`."
_WITH_STRACE = "Profile it where strace works."
_HANDED_OVER = f"took its data from other threads in a way that is not seen. {_USE_A_LOADER}"
_MAPPED = f"read through memory maps, and its own waits for them were not seen. {_USE_A_LOADER}"


@dataclass
class Evidence:
    """Of one rank, between its first step and its last. Amounts are bytes."""

    process: Process
    seconds: float
    data_stall: float
    has_loader: bool
    has_saves: bool
    has_received: bool
    takes_from_threads: bool
    # Seconds of waits for threads that had made no request.
    unexplained: float
    # After its last step.
    seconds_after: float
    read_after: int
    # At the stepping process's sockets, beyond the known requests: from any server less what went back; with the store.
    received: int
    from_store: int
    sent: int
    # By the process's other threads, and by the rank's other processes.
    read_by_threads: int
    faults_of_threads: float
    read_by_processes: int
    # Through maps whose faults were not sampled, and by calls that were not traced.
    mapped_unsampled: int
    read_untraced: int
    written_untraced: int

    def _is_noticeable(self, size: int) -> bool:
        return size >= max(_NOTICEABLE, _NOTICEABLE_RATE * self.seconds)

    def _is_notable(self, seconds: float) -> bool:
        return seconds >= NOTABLE * self.seconds

    def unseen_reading(self) -> str | None:
        """What it did, and what would show the waits."""
        if self.has_loader and (self._is_notable(self.data_stall) or self.process.has_library):
            return None
        # Steps that are starved move few bytes, so any from the store count.
        if self._is_noticeable(self.received) or self.from_store >= (_NOTICEABLE if self.has_loader else _ANY_DATA):
            return f"fetched data through a client whose requests are not known. {_USE_A_LOADER}"
        if self._is_noticeable(self.read_by_threads) and not self.takes_from_threads:
            return _HANDED_OVER
        if self._is_notable(self.faults_of_threads):
            return _MAPPED
        return None if self.has_loader else self._unseen_without_loader()

    def _unseen_without_loader(self) -> str | None:
        process, read_by_others = self.process, self.read_by_threads + self.read_by_processes
        if process.has_native_threads or process.has_library:
            return f"took its data from a library's own threads. {_USE_A_LOADER}"
        if self._is_noticeable(self.mapped_unsampled):
            return _MAPPED
        if process.has_asynchronous_io:
            return f"may have read through io_uring or Linux AIO. {_USE_A_LOADER}"
        if self._is_noticeable(self.read_untraced) and not self._is_notable(self.data_stall):
            return f"read files by calls that were not traced. {_WITH_STRACE}"
        if self._is_noticeable(self.read_by_processes) and not (self.takes_from_threads or self.has_received):
            return _HANDED_OVER
        if read_by_others >= _ANY_DATA and self.unexplained > max(self.data_stall, NOTABLE * self.seconds):
            return _HANDED_OVER
        if self.read_after >= _NOTICEABLE and self.seconds_after > _FAR_LONGER * self.seconds + _TO_WIND_UP:
            return "went on reading long after its last step. Name the function that ends a step with --step."
        return None

    def unseen_writing(self) -> str | None:
        if self.has_saves:
            return None
        if self._is_noticeable(self.sent):
            return "wrote through a client whose requests are not known. Run its save with `iobench run --code`."
        return (
            f"wrote by calls that were not traced. {_WITH_STRACE}"
            if self._is_noticeable(self.written_untraced)
            else None
        )
