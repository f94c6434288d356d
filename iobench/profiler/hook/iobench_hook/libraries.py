"""Reports which loader library the job uses, and its settings, under their names in a pattern."""

from __future__ import annotations

from .notes import note_once
from .patching import after_calls, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# By module: the class that shows that a library is in use, and the library's name.
_LIBRARIES = {
    "webdataset.pipeline": ("DataPipeline", "webdataset"),
    "datasets.iterable_dataset": ("IterableDataset", "hf-datasets"),
    "streaming.base.dataset": ("StreamingDataset", "mosaic-streaming"),
    "litdata.streaming.dataset": ("StreamingDataset", "litdata"),
    "s3torchconnector.s3map_dataset": ("S3MapDataset", "s3torchconnector"),
    "s3torchconnector.s3iterable_dataset": ("S3IterableDataset", "s3torchconnector"),
}
_HF_SHUFFLE_BUFFER = 1000


@on_import(*_LIBRARIES)
def _name_library(module: Any) -> None:
    kind, name = _LIBRARIES[module.__name__]
    after_calls(getattr(module, kind), "__init__", lambda *_, **__: note_once("library", name))


@on_import("s3fs.core")
def _patch_s3fs(module: Any) -> None:
    """WebDataset sends other requests where s3fs opens its shards."""

    def opened(file: Any, *_: Any, **__: Any) -> None:
        if file.mode == "rb":
            note_once("setting", "block_size", file.blocksize)
            if ".tar" in file.path:
                note_once("library", "s3fs")

    after_calls(module.S3File, "__init__", opened)


@on_import("webdataset.compat")
def _patch_webdataset(module: Any) -> None:
    def shuffled(data: Any, size: int, **_: Any) -> None:
        note_once("setting", "shuffle_buffer", max(0, size))

    def batched(data: Any, batchsize: int, *_: Any, **__: Any) -> None:
        note_once("setting", "batch_size", batchsize)

    after_calls(module.FluidInterface, "shuffle", shuffled)
    after_calls(module.FluidInterface, "batched", batched)


@on_import("datasets.iterable_dataset")
def _patch_hf_datasets(module: Any) -> None:
    def shuffled(data: Any, seed: Any = None, rng: Any = None, buffer_size: int = _HF_SHUFFLE_BUFFER, **_: Any) -> None:
        note_once("setting", "shuffle_buffer", buffer_size)

    after_calls(module.IterableDataset, "shuffle", shuffled)


@on_import("streaming.base.dataset")
def _patch_mosaic(module: Any) -> None:
    def made(data: Any, *_: Any, **__: Any) -> None:
        note_once("setting", "samples", int(data.num_samples))
        note_once("setting", "shards", int(data.num_shards))
        note_once("setting", "predownload", data.predownload)
        note_once("setting", "shuffle", int(data.shuffle))

    after_calls(module.StreamingDataset, "__init__", made)


@on_import("litdata.streaming.dataset")
def _patch_litdata(module: Any) -> None:
    def made(data: Any, *_: Any, **__: Any) -> None:
        note_once("setting", "samples", int(sum(end - start for start, end in data.region_of_interest)))
        note_once("setting", "shards", len(data.region_of_interest))
        note_once("setting", "max_pre_download", data.max_pre_download)

    after_calls(module.StreamingDataset, "__init__", made)
