"""What a result says of the user's code, and of a run that has neither that nor a library."""

from iobench.analysis.diagnosis.code_limits import all_evidence
from iobench.analysis.run import Run
from iobench.base.units import counted, format_share, format_size, format_time
from iobench.results.document import Cell, ReportSection, Table

_THE_BEST = "With no code or library named, these figures are the best that this storage allows for these settings."
_THE_BEST_READS = "With no loader or library named, the reads are the best that this storage allows for these settings."


def grade(run: Run, library: object) -> list[str]:
    """The opening lines' last, on where the figures come from."""
    code = run.workload.code
    if code is None or (run.workload.loader and not code.reads):
        is_the_best = not (library or run.does_no_io)
        return [_THE_BEST if code is None else _THE_BEST_READS] * is_the_best
    if code.imitation_error is None:
        return []
    side = "kind" if code.imitation_error > 0 else "harsh"
    off = f"was {100 * abs(code.imitation_error):.1f} points too {side}"
    if code.gpus < run.gpus:
        return [f"Your code ran beside {counted(run.gpus - code.gpus, 'GPU')} of the imitation, which {off}."]
    return [f"On the same storage, the imitation {off}."]


def sections(run: Run) -> list[ReportSection]:
    rows: list[list[Cell]] = [
        [
            evidence.title,
            format_size(evidence.bytes) if evidence.bytes else "not seen",
            format_time(evidence.cpu_time),
            *map(format_share, evidence.on_cpu),
            evidence.verdict().cause.value if evidence.holds_gpus_up else "none",
        ]
        for evidence in all_evidence(run)
    ]
    header = ["", "Bytes", "CPU time", "On a core", "Waiting for a core", "Limit"]
    note = "The two shares are those of the code's busiest process, while GPUs waited for it."
    return [ReportSection("Your code", [Table(header, rows, note)])] if rows else []
