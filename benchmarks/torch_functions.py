"""A real PyTorch loader and save on S3, for `--code`. SAVED has the bytes of the state."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import boto3
import botocore.config
import torch
from torch.utils.data import DataLoader, Dataset

BACKGROUND = ThreadPoolExecutor(1)


@cache
def client(pid):
    config = botocore.config.Config(request_checksum_calculation="when_required", s3={"payload_signing_enabled": False})
    return boto3.client("s3", config=config)


class Samples(Dataset):
    def __init__(self, url):
        self.bucket, prefix = url.removeprefix("s3://").split("/", 1)
        self.keys = [
            one["Key"] for one in client(os.getpid()).list_objects_v2(Bucket=self.bucket, Prefix=prefix)["Contents"]
        ]

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        body = client(os.getpid()).get_object(Bucket=self.bucket, Key=self.keys[index])["Body"].read()
        return torch.frombuffer(bytearray(body), dtype=torch.uint8)


def loader(data, batch_size, readers):
    torch.set_num_threads(1)
    return DataLoader(
        Samples(data), batch_size, shuffle=True, num_workers=readers, worker_init_fn=lambda _: client(os.getpid())
    )


def state():
    return {"weights": torch.rand(int(os.environ["SAVED"]) // 4)}


def save_async(state, path):
    bucket, key = path.removeprefix("s3://").split("/", 1)
    torch.save(state, saved := io.BytesIO())
    return BACKGROUND.submit(client(os.getpid()).put_object, Bucket=bucket, Key=f"{key}/state", Body=saved.getvalue())


def save_sync(state, path):
    save_async(state, path).result()
