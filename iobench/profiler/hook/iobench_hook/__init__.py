"""Reports a profiled process's rank, steps, waits and S3 requests. `profiler/tracing/notes.py` reads the reports.

It runs in the job's interpreter, which may be as old as Python 3.8 and need not have iobench. So it uses the standard
library alone, and nothing in it may raise into the job.
"""

from . import hand_over, libraries, loaders, optimizers, patching, ranks, s3, saves, step_function, steps

# Importing them registers their patches.
__all__ = ["hand_over", "install", "libraries", "loaders", "optimizers", "s3", "saves", "steps"]


def install() -> None:
    ranks.report_from_variables()
    step_function.watch()
    patching.start()
