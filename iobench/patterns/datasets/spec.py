"""The `dataset:` section."""

from typing import Annotated, Self

from pydantic import Field, WithJsonSchema, model_validator

from iobench.base.section import Count, KeyProblem, Section, Size, SizeOrZero, choice
from iobench.base.units import GIB
from iobench.patterns.datasets.formats import formats
from iobench.patterns.datasets.locations import DatasetUrl
from iobench.patterns.pattern import Objects

_MOST_SAMPLES = 10**13
_LARGEST_FRAMED_SAMPLE = GIB
_GENERATED_FORMATS = ("raw", "tar", "parquet")
FormatName = Annotated[str, choice(*formats()), WithJsonSchema({"enum": sorted(formats())})]


class DatasetSpec(Section):
    """Shards that iobench generates, or with `url` a dataset that exists and is only ever read."""

    shards: Objects | None = None
    samples_per_shard: Annotated[Count, Field(le=_MOST_SAMPLES)] | None = None
    sample_size: Size | None = None
    sample_size_stdev: SizeOrZero = 0
    format: FormatName | None = None
    url: DatasetUrl | None = None
    columns: list[str] | None = None

    def generated_as(self, format_: str) -> Self:
        """With this format, unless one is given or its samples are too large for one."""
        is_open = self.format is None and (self.sample_size or 0) < _LARGEST_FRAMED_SAMPLE
        return self.model_copy(update={"format": format_}) if is_open else self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url:
            for key in ("shards", "sample_size_stdev"):
                if getattr(self, key):
                    raise KeyProblem(key, "an existing dataset (url) decides this itself. Remove the key")
            if self.columns is not None and (not self.columns or self.format not in (None, "parquet")):
                raise KeyProblem("columns", "name at least one column of a Parquet dataset, or remove the key")
            return self
        if self.columns is not None:
            raise KeyProblem("columns", "applies only to an existing Parquet dataset (url). Remove it")
        if self.format not in (None, *_GENERATED_FORMATS):
            raise KeyProblem(
                "format", f"iobench generates only {', '.join(_GENERATED_FORMATS)}. Choose one, or give url"
            )
        if not self.shards or not self.sample_size:
            raise ValueError("give shards and sample_size, or the url of an existing dataset")
        if self.shards * (self.samples_per_shard or 1) > _MOST_SAMPLES:
            raise KeyProblem("samples_per_shard", f"a dataset holds at most {_MOST_SAMPLES:,} samples. Lower it")
        if self.sample_size_stdev > self.sample_size:
            raise KeyProblem("sample_size_stdev", "it is larger than sample_size. Lower it")
        if self.format in ("tar", "parquet") and self.sample_size >= _LARGEST_FRAMED_SAMPLE:
            raise KeyProblem("sample_size", f"{self.format} samples must be under 1GiB. Use format: raw")
        return self
