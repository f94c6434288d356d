"""The two kinds of storage that libraries are imitated on."""

from iobench.base.urls import scheme_of
from iobench.engine.io.target_spec import TargetSpec


def is_folder(target: TargetSpec) -> bool:
    return scheme_of(target.url) == "file"


def is_imitated(target: TargetSpec) -> bool:
    """`null://` stands for S3."""
    return scheme_of(target.url) in ("file", "s3", "null")
