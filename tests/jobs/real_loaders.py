"""The real loader libraries, for `iobench run --code`. They load only from a folder or from a store on loopback.

LOADER_SETTINGS holds JSON: the `library` with its own keys, an empty folder as its `cache`, and the dataset's `format`
and `columns`.
"""

import json
import os
import sys
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import torch

from tests.support.formats import mosaic

# Hugging Face's name for the reader of each format.
BUILDERS = {"parquet": "parquet", "jsonl": "json", "arrow": "arrow", "tar": "webdataset"}


@dataclass
class Source:
    url: str
    settings: dict
    batch_size: int
    rank: int = 0
    world_size: int = 1

    @property
    def is_on_s3(self):
        return self.url.startswith("s3://")

    @property
    def endpoint(self):
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        assert urlsplit(endpoint).hostname == "127.0.0.1"
        return endpoint

    @property
    def s3fs_options(self):
        if not self.is_on_s3:
            return {}
        sizes = {"default_block_size": self.settings["block_size"]} if "block_size" in self.settings else {}
        return {"endpoint_url": self.endpoint} | sizes

    def given(self, *keys):
        return {key: self.settings[key] for key in keys if key in self.settings}

    def names(self):
        import fsspec

        return sorted(fsspec.url_to_fs(self.url, skip_instance_cache=True, **self.s3fs_options)[0].ls(self.url))


def _tar_shards(source, urls):
    import webdataset

    data = webdataset.WebDataset(
        urls, shardshuffle=len(urls), seed=0, nodesplitter=webdataset.split_by_node, empty_check=False
    )
    return data.shuffle(source.settings.get("shuffle_buffer", 0))


def webdataset(source):
    import boto3

    urls = source.names()
    if source.is_on_s3:
        client, places = boto3.client("s3", endpoint_url=source.endpoint), (name.split("/", 1) for name in urls)
        urls = [client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key}) for bucket, key in places]
    return _tar_shards(source, urls)


def webdataset_s3fs(source):
    import s3fs
    import webdataset

    webdataset.gopen_schemes["s3"] = lambda url, *_, **__: s3fs.S3FileSystem(**source.s3fs_options).open(url)
    return _tar_shards(source, [f"s3://{name}" for name in source.names()])


def hf_datasets(source):
    import datasets
    from datasets.distributed import split_dataset_by_node

    assert datasets.config.HF_HUB_OFFLINE, "each load would be reported to Hugging Face"
    format_ = source.settings.get("format", "parquet")
    data = datasets.load_dataset(
        BUILDERS[format_],
        data_files=f"{source.url}/*.{format_}",
        split="train",
        streaming=True,
        cache_dir=source.settings["cache"],
        storage_options=source.s3fs_options,
        **source.given("columns"),
    )
    if buffer := source.settings.get("shuffle_buffer"):
        data = data.shuffle(seed=0, buffer_size=buffer)
    return split_dataset_by_node(data, source.rank, source.world_size) if source.world_size > 1 else data


def mosaic_streaming(source):
    places = {"remote": source.url, "local": source.settings["cache"]}
    if source.is_on_s3:
        os.environ["S3_ENDPOINT_URL"] = source.endpoint
    elif source.settings.get("in_place"):
        places = {"local": source.url}
    data = mosaic().StreamingDataset(**places, batch_size=source.batch_size, **source.given("predownload", "shuffle"))
    # Forked workers would otherwise share the connection that fetched the index.
    for stream in data.streams:
        stream._downloader.clean_up()
    return data


def litdata(source):
    import litdata

    # It has no setting for an endpoint without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    options = source.given("max_pre_download")
    if source.is_on_s3:
        options["storage_options"] = {"endpoint_url": source.endpoint}
    return litdata.StreamingDataset(source.url, source.settings["cache"], shuffle=True, **options)


def s3torchconnector(source):
    from s3torchconnector import S3ClientConfig, S3MapDataset

    data = S3MapDataset.from_prefix(
        f"{source.url}/",
        region=os.environ["AWS_DEFAULT_REGION"],
        endpoint=source.endpoint,
        transform=lambda reader: {"image": reader.read()},
        s3client_config=S3ClientConfig(force_path_style=True),
    )
    len(data)
    return data


class Objects(torch.utils.data.Dataset):
    """Each process makes its own client, since none survives a fork."""

    def __init__(self, names, connect, read):
        self._names, self._read = names, read
        self._client_of = cache(lambda process: connect())

    def __len__(self):
        return len(self._names)

    def __getitem__(self, index):
        return {"image": self._read(self._client_of(os.getpid()), self._names[index])}


def s3fs(source):
    import s3fs

    def read(client, name):
        with client.open(name) as file:
            return file.read()

    return Objects(source.names(), lambda: s3fs.S3FileSystem(**source.s3fs_options), read)


def boto3(source):
    import boto3

    def read(client, name):
        bucket, key = name.split("/", 1)
        return client.get_object(Bucket=bucket, Key=key)["Body"].read()

    return Objects(source.names(), lambda: boto3.Session().client("s3", endpoint_url=source.endpoint), read)


def joined(samples):
    """A batch is one tensor of its samples' bytes. Nothing is decoded."""
    fields = (value for sample in samples for key, value in sample.items() if key in ("image", "text"))
    joined = bytearray().join(field.encode() if isinstance(field, str) else field for field in fields)
    return torch.frombuffer(joined, dtype=torch.uint8)


class Epochs:
    """Tells each epoch's number to whatever shuffles by it, as a training loop does."""

    def __init__(self, loader):
        self._loader, self._epoch = loader, 0

    def __iter__(self):
        data = self._loader.dataset
        for part in (self._loader.sampler, data if type(data).__module__.startswith("datasets") else None):
            if hasattr(part, "set_epoch"):
                part.set_epoch(self._epoch)
        self._epoch += 1
        return iter(self._loader)


def loader_of(source, readers, prefetch, collate=joined):
    library = source.settings["library"]
    data = globals()[library.replace("-", "_")](source)
    options = {"batch_size": source.batch_size, "num_workers": readers, "collate_fn": collate}
    if readers:
        options["prefetch_factor"] = prefetch
    if library == "litdata":
        return Epochs(sys.modules["litdata"].StreamingDataLoader(data, **options))
    if not isinstance(data, torch.utils.data.IterableDataset):
        options["sampler"] = torch.utils.data.DistributedSampler(data, source.world_size, source.rank)
    return Epochs(torch.utils.data.DataLoader(data, **options))


def loader(rank, world_size, data, batch_size, readers, prefetch):
    settings = json.loads(os.environ["LOADER_SETTINGS"])
    return loader_of(Source(data.removeprefix("file://"), settings, batch_size, rank, world_size), readers, prefetch)
