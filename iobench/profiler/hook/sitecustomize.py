"""Loaded by every Python process of a profiled job. It starts `iobench_hook`, and then the job's own file."""

import contextlib
import os
import sys


def _run_the_jobs_own() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    with contextlib.suppress(Exception):
        __import__("iobench_hook").install()
    _run_the_jobs_own()
