"""Reads a bucket's samples with boto3 and uploads a checkpoint. The endpoint comes from AWS_ENDPOINT_URL."""

import argparse
import io
import json
import os
import time

import boto3
from boto3.s3.transfer import TransferConfig


class Samples:
    def __init__(self, bucket, keys):
        self.bucket, self.keys, self.client = bucket, keys, None

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        self.client = self.client or boto3.client("s3")
        return len(self.client.get_object(Bucket=self.bucket, Key=self.keys[index])["Body"].read())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("bucket")
    parser.add_argument("--workers", type=int, default=0, help="PyTorch DataLoader workers; 0 needs no PyTorch")
    parser.add_argument("--step-time", type=float, default=0.02)
    parser.add_argument("--save", type=int, default=11 * 2**20)
    options = parser.parse_args()
    client = boto3.client("s3")
    keys = [item["Key"] for item in client.list_objects_v2(Bucket=options.bucket, Prefix="data/")["Contents"]]
    samples = Samples(options.bucket, keys)
    if options.workers:
        from torch.utils.data import DataLoader

        samples = DataLoader(samples, batch_size=None, num_workers=options.workers)
    read = 0
    for size in samples:
        read += size
        time.sleep(options.step_time)
    parts = TransferConfig(multipart_chunksize=5 * 2**20, preferred_transfer_client="classic")
    client.upload_fileobj(io.BytesIO(os.urandom(options.save)), options.bucket, "saves/model", Config=parts)
    print(json.dumps({"read": read, "written": options.save}))


if __name__ == "__main__":
    main()
