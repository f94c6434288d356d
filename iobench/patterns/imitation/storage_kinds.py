"""The two kinds of storage that libraries are imitated on."""

from iobench.base.urls import scheme_of
from iobench.engine.io.target_spec import TargetSpec


def is_folder(target: TargetSpec) -> bool:
    return scheme_of(target.url) == "file"


def is_imitated(target: TargetSpec) -> bool:
    """`null://` stands for S3."""
    return scheme_of(target.url) in ("file", "s3", "null")


def mapped_by_default(target: TargetSpec) -> TargetSpec:
    """For a library that maps its files, unless the target names a client or cannot be mapped."""
    mapped = target.model_copy(update={"client": "mmap"})
    return mapped if target.client is None and mapped.maps_files else target
