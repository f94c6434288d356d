"""A map-style dataset that calls boto3's `get_object` for each sample."""

from iobench.engine.io.reader import Range
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.map_style import MapStyle
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader


class Boto3(MapStyle):
    release = "boto3 1.44.23 (get_object in a map-style dataset)"
    against_waiting = "With boto3, each of the DataLoader's `num_workers` fetches one sample at a time."

    name: str = "boto3"

    def measured(self, loading: Loading) -> Measured:
        return Measured(1.3e-3, 0.0, 193e-3, 1.06e9)

    async def get(self, reader: Reader, request: Range) -> None:
        blob, offset, length = request
        await reader.storage.read_long(blob, offset, length, ranged=length < blob.size)
