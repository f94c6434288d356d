"""strace: whether it works here, what it costs, and how it is started."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from iobench.profiler.tracing.follower import TRACED_CALLS
from iobench.profiler.tracing.strace_lines import LineParser

_CALIBRATION = "import os\nfile = os.open('/dev/zero', os.O_RDONLY)\nfor _ in range(400): os.pread(file, 1, 0)"
_PATIENCE = 60
_FEWEST_SEEKS = 100


class NoTracer(Exception):
    """Why strace cannot be used, and how to mend that."""


class Overhead(NamedTuple):
    """Seconds that strace adds to each call, and the part of them that shows as the call's latency."""

    per_call: float
    in_latency: float

    def as_in_job(self, seeks: int, seek_seconds: float) -> "Overhead":
        """Corrected by the job's own seeks, since a stop costs more when the cores are busy.

        A stop takes four switches between the job and strace, and a call's latency shows two of them.
        """
        if seeks < _FEWEST_SEEKS:
            return self
        in_latency = seek_seconds / seeks
        return Overhead(max(in_latency, self.per_call + 2 * (in_latency - self.in_latency)), in_latency)


def strace_command(output: str) -> list[str]:
    if not (program := shutil.which("strace")):
        raise NoTracer("strace is not on PATH. Install it, as with `apt install strace`")
    return [
        program,
        # Under a seccomp filter, calls fail once the tracer is gone. So it lives in a session of its
        # own, heeds no signal, and leaves the job as this process's own child.
        *("-DDD", "-I4", "--seccomp-bpf"),
        *("-f", "-q", "-ttt", "-T", "-y", "-s0", "-o", output),
        *("-e", "trace=" + ",".join(f"?{name}" for name in TRACED_CALLS)),
        *("-e", "verbose=?clone3,?sendfile,?copy_file_range,?splice,?connect,?accept,?accept4"),
        "--",
    ]


def measure_overhead() -> Overhead:
    """Trace calls that take no time. This also shows, before the job starts, whether tracing is allowed."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "calls"
        command = [*strace_command(str(output)), sys.executable, "-I", "-S", "-c", _CALIBRATION]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NoTracer(f"strace does not run here ({type(error).__name__}). Install it again") from None
        lines = output.read_text("latin-1").splitlines() if output.exists() else []
    calls = [call for call in map(LineParser().parse, lines) if call and "/dev/zero>, " in call.arguments]
    complaints = done.stderr.decode(errors="replace").strip()
    if len(calls) < 2 or "seccomp" in complaints:
        cause = complaints.splitlines()[0] if complaints else "it traced nothing"
        if "ptrace" in complaints.lower() or "not permitted" in complaints:
            raise NoTracer(
                f"ptrace is refused here ({cause}). Give the container the SYS_PTRACE capability, "
                "set kernel.yama.ptrace_scope to 0 or 1, and run outside any debugger"
            )
        raise NoTracer(f"strace cannot trace here ({cause}). Use strace 5.15 or later, with seccomp allowed")
    per_call = statistics.median(later.start - call.start for call, later in pairwise(calls))
    return Overhead(per_call, min(per_call, statistics.median(call.seconds or 0.0 for call in calls)))
