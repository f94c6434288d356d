"""Reports which rank a process is, and of how many."""

from __future__ import annotations

import os
import sys

from .notes import harmless, note, note_once
from .patching import after_calls

# By variable, its name in a note.
_VARIABLES = {
    "RANK": "RANK",
    "LOCAL_RANK": "LOCAL_RANK",
    "WORLD_SIZE": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "MPI_RANK",
    "PMI_RANK": "MPI_RANK",
}


def _report(name: str | bytes, value: str | bytes) -> None:
    if os.fsdecode(name) in _VARIABLES and os.fsdecode(value).isdigit():
        note(_VARIABLES[os.fsdecode(name)], os.fsdecode(value))


def report_from_variables() -> None:
    for name in _VARIABLES:
        _report(name, os.environ.get(name, ""))
    # Jobs that use torch.multiprocessing.spawn set their rank after they have started.
    after_calls(os, "putenv", _report)


def report_from_torch() -> None:
    """Lightning and others give PyTorch a rank that no variable holds."""
    with harmless():
        distributed = sys.modules["torch.distributed"]
        if distributed.is_initialized():
            note_once("RANK", distributed.get_rank())
            note_once("WORLD_SIZE", distributed.get_world_size())
