"""The `dataset:` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from iobench.base.section import Count, KeyProblem, Section, Size, SizeOrZero, choice
from iobench.base.units import GIB
from iobench.base.urls import Url
from iobench.patterns.pattern import Objects

_MOST_SAMPLES = 10**13
_LARGEST_FRAMED_SAMPLE = GIB


class DatasetSpec(Section):
    """Shards that iobench generates, or with `url` a dataset that exists and is only ever read."""

    shards: Objects | None = None
    samples_per_shard: Annotated[Count, Field(le=_MOST_SAMPLES)] | None = None
    sample_size: Size | None = None
    sample_size_stdev: SizeOrZero = 0
    format: Annotated[Literal["raw", "tar", "parquet"], choice("raw", "tar", "parquet")] | None = None
    url: Url | None = None
    columns: list[str] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url:
            for key in ("shards", "sample_size_stdev"):
                if getattr(self, key):
                    raise KeyProblem(key, "an existing dataset (url) decides this itself; remove the key")
            if self.columns is not None and (not self.columns or self.format not in (None, "parquet")):
                raise KeyProblem("columns", "name at least one column of a Parquet dataset, or remove the key")
            return self
        if self.columns is not None:
            raise KeyProblem("columns", "applies only to an existing Parquet dataset (url); remove it")
        if not self.shards or not self.sample_size:
            raise ValueError("give shards and sample_size, or the url of an existing dataset")
        if self.shards * (self.samples_per_shard or 1) > _MOST_SAMPLES:
            raise KeyProblem("samples_per_shard", f"a dataset holds at most {_MOST_SAMPLES:,} samples; lower it")
        if self.sample_size_stdev > self.sample_size:
            raise KeyProblem("sample_size_stdev", "it is larger than sample_size; lower it")
        if self.format in ("tar", "parquet") and self.sample_size >= _LARGEST_FRAMED_SAMPLE:
            raise KeyProblem("sample_size", f"{self.format} samples must be under 1GiB; use format: raw")
        return self
