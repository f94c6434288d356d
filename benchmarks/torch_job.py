"""A real PyTorch training loop on S3, whose GPU is a sleep. It prints its own utilization.

Arguments: ENDPOINT BUCKET SETTINGS, the last as JSON.
"""

import io
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import boto3
import botocore.config
import torch
from torch.utils.data import DataLoader, Dataset

ENDPOINT, BUCKET, SETTINGS = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])


@cache
def client(pid):
    config = botocore.config.Config(request_checksum_calculation="when_required", s3={"payload_signing_enabled": False})
    return boto3.client("s3", endpoint_url=ENDPOINT, config=config)


class Samples(Dataset):
    def __len__(self):
        return SETTINGS["samples"]

    def __getitem__(self, index):
        body = client(os.getpid()).get_object(Bucket=BUCKET, Key=f"samples/{index}")["Body"].read()
        return torch.frombuffer(bytearray(body), dtype=torch.uint8)


def upload(number, saved):
    client(os.getpid()).put_object(Bucket=BUCKET, Key=f"checkpoints/{number}", Body=saved.getvalue())


def train():
    torch.set_num_threads(1)
    loader = DataLoader(
        Samples(),
        SETTINGS["batch_size"],
        shuffle=True,
        num_workers=SETTINGS["readers"],
        worker_init_fn=lambda _: client(os.getpid()),
    )
    saves = SETTINGS.get("checkpoint")
    state = {"weights": torch.rand(saves["size_per_gpu"] // 4)} if saves else None
    client(os.getpid())
    start, computing, saving = None, 0.0, None
    with ThreadPoolExecutor(1) as background:
        for step, _ in enumerate(loader, start=1):
            began = time.monotonic()
            start = start or began
            time.sleep(SETTINGS["step_time"])
            computing += time.monotonic() - began
            if saves and step % saves["every"] == 0:
                if saving:
                    saving.result()
                torch.save(state, saved := io.BytesIO())
                saving = background.submit(upload, step, saved)
                if saves["mode"] == "sync":
                    saving.result()
            end = time.monotonic()
    print(computing / (end - start))


if __name__ == "__main__":
    train()
