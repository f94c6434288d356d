"""Real jobs for the profiler. Each prints the bytes that it knows it moved, as JSON."""

from pathlib import Path

TORCH_JOB, S3_JOB = (Path(__file__).with_name(name) for name in ("torch_job.py", "s3_job.py"))
