"""A training loop on a real loader library, which takes the keys of a `training-read` pattern as JSON.

It prints its steps and its utilization. S3 is reached at AWS_ENDPOINT_URL, which must be on loopback.
"""

import json
import os
import sys
import tempfile
import time
from urllib.parse import urlsplit

import torch

import iobench
from tests.support.formats import mosaic

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]


def shards_of(url):
    import fsspec

    return sorted(fsspec.url_to_fs(url, skip_instance_cache=True)[0].ls(url))


def webdataset(keys, cache):
    import boto3
    import webdataset

    urls = names = shards_of(keys["dataset"]["url"])
    if keys["dataset"]["url"].startswith("s3://"):
        client, places = boto3.client("s3"), (name.split("/", 1) for name in names)
        urls = [client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key}) for bucket, key in places]
    return webdataset.WebDataset(urls, shardshuffle=len(urls), seed=0)


def webdataset_s3fs(keys, cache):
    import s3fs
    import webdataset

    options = {"default_block_size": keys["block_size"]} if "block_size" in keys else {}
    webdataset.gopen_schemes["s3"] = lambda url, *_, **__: s3fs.S3FileSystem(**options).open(url)
    urls = [f"s3://{name}" for name in shards_of(keys["dataset"]["url"])]
    return webdataset.WebDataset(urls, shardshuffle=len(urls), seed=0)


def hf_datasets(keys, cache):
    import datasets

    options = {"default_block_size": keys["block_size"]} if "block_size" in keys else {}
    return datasets.load_dataset(
        "parquet",
        data_files=f"{keys['dataset']['url']}/*.parquet",
        split="train",
        streaming=True,
        cache_dir=cache,
        storage_options=options,
        columns=keys["dataset"].get("columns"),
    )


def mosaic_streaming(keys, cache):
    os.environ["S3_ENDPOINT_URL"] = ENDPOINT
    data = mosaic().StreamingDataset(
        remote=keys["dataset"]["url"],
        local=cache,
        batch_size=keys["batch_size"],
        predownload=keys.get("predownload"),
        shuffle=keys.get("order") == "shuffled-shards",
    )
    # Forked workers would otherwise share the connection that fetched the index.
    for stream in data.streams:
        stream._downloader.clean_up()
    return data


def litdata(keys, cache):
    import litdata

    # It has no setting for an endpoint without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    options = {"max_pre_download": keys["max_pre_download"]} if "max_pre_download" in keys else {}
    url = keys["dataset"]["url"]
    return litdata.StreamingDataset(url, cache, shuffle=True, storage_options={"endpoint_url": ENDPOINT}, **options)


def s3torchconnector(keys, cache):
    from s3torchconnector import S3ClientConfig, S3MapDataset

    data = S3MapDataset.from_prefix(
        f"{keys['dataset']['url']}/",
        region=os.environ["AWS_DEFAULT_REGION"],
        endpoint=ENDPOINT,
        transform=lambda reader: {"image": reader.read()},
        s3client_config=S3ClientConfig(force_path_style=True),
    )
    len(data)
    return data


def loader_of(keys, cache):
    data = globals()[keys["library"].replace("-", "_")](keys, cache)

    def collate(samples):
        time.sleep(keys.get("decode_time", 0) * len(samples))
        fields = (value for sample in samples for value in sample.values() if isinstance(value, bytes))
        return torch.frombuffer(bytearray().join(fields), dtype=torch.uint8)

    options = {"batch_size": keys["batch_size"], "num_workers": keys["readers"], "collate_fn": collate}
    if keys["readers"]:
        options["prefetch_factor"] = keys.get("prefetch", 2)
    if keys["library"] == "litdata":
        return sys.modules["litdata"].StreamingDataLoader(data, **options)
    return torch.utils.data.DataLoader(data, shuffle=keys["library"] == "s3torchconnector", **options)


def train(loader, keys):
    """Utilization runs from the first step's start to the last one's end."""
    steps = []
    for _ in range(keys.get("epochs", 1)):
        for _ in loader:
            start = time.monotonic()
            time.sleep(keys["step_time"])
            steps.append((start, time.monotonic()))
            iobench.step()
    computing = sum(end - start for start, end in steps)
    return {"steps": len(steps), "utilization": computing / (steps[-1][1] - steps[0][0])}


if __name__ == "__main__":
    assert urlsplit(ENDPOINT).hostname == "127.0.0.1"
    pattern = json.loads(sys.argv[1])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        print(json.dumps(train(loader_of(pattern, folder), pattern)))
