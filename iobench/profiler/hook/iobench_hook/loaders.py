"""Reports the time in PyTorch's DataLoader. It is a wait for data, whichever client or thread it is spent on."""

from __future__ import annotations

import functools
import sys
import time

from . import ranks
from .notes import harmless, note, note_once
from .patching import on_import
from .steps import as_stretch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _is_in_a_worker() -> bool:
    return sys.modules["torch.utils.data"].get_worker_info() is not None


def _starting(loader: Any) -> tuple[object, ...] | None:
    """A loader is known by its dataset, since a job may make a new one for each epoch."""
    if _is_in_a_worker():
        return None
    with harmless():
        batch_size = loader.batch_size or _size_of_batches(loader.batch_sampler)
        note_once("loader", id(loader.dataset), loader.num_workers, batch_size, loader.prefetch_factor or 0)
    ranks.report_from_torch()
    return "start", id(loader.dataset)


def _size_of_batches(sampler: Any) -> int:
    """Accelerate takes the size out of the loader, and may wrap the sampler that has it."""
    return 0 if sampler is None else getattr(sampler, "batch_size", 0) or 0


def _taking(batches: Any) -> tuple[object, ...] | None:
    return None if _is_in_a_worker() else ("batch", id(batches._dataset))


@on_import("torch.utils.data.dataloader")
def _patch(module: Any) -> None:
    noted = functools.partial(as_stretch, subject="loader")
    module.DataLoader.__iter__ = noted(module.DataLoader.__iter__, describe=_starting)
    module._BaseDataLoaderIter.__next__ = noted(module._BaseDataLoaderIter.__next__, describe=_taking)


def _timed(fetch: Any) -> Any:
    @functools.wraps(fetch)
    def timed(*arguments: Any, **options: Any) -> Any:
        start = time.monotonic()
        batch = fetch(*arguments, **options)
        with harmless():
            if _is_in_a_worker():
                note("fetched", round((time.monotonic() - start) * 1e6))
        return batch

    return timed


@on_import("torch.utils.data._utils.fetch")
def _patch_workers(module: Any) -> None:
    """How busy its workers are shows whether a rank that never waits has any time to spare."""
    for kind in (module._MapDatasetFetcher, module._IterableDatasetFetcher):
        kind.fetch = _timed(kind.fetch)
