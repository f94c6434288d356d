"""Real jobs for the profiler. Each prints the bytes that it knows it moved, as JSON."""

import atexit
import gc
import os
from pathlib import Path

# Looking for garbage takes two fifths of the time to import PyTorch and to exit. A job that is timed keeps the default.
if os.environ.get("JOB_IS_NOT_TIMED"):
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)

TORCH_JOB, S3_JOB = (Path(__file__).with_name(name) for name in ("torch_job.py", "s3_job.py"))
