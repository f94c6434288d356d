"""A map-style dataset that opens each sample with s3fs, and reads it whole. An open asks for the object's size."""

from dataclasses import replace

from iobench.engine.io.reader import Range
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.map_style import MapStyle
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic


class S3fs(MapStyle):
    release = "s3fs 2026.9.0 (open and read in a map-style dataset)"
    against_waiting = (
        "With s3fs, each of the DataLoader's `num_workers` fetches one sample at a time, and `open` sends a HEAD "
        "before the GET. `library: boto3` shows the same loader without it."
    )

    name: str = "s3fs"

    def measured(self, loading: Loading) -> Measured:
        return Measured(3.12e-3, 0.0, 215e-3, 1.65e9, 602e6)

    async def get(self, reader: Reader, request: Range) -> None:
        await reader.storage.size(request[0].key)
        await reader.storage.read([request])

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        files = loading.batch_size * loading.data.count / loading.data.shards
        return replace(super().traffic(loading, steps), look_ups=files)
