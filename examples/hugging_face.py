"""Hugging Face datasets, streaming the Parquet files of a folder or an S3 prefix.

iobench run pattern.yaml --code examples/hugging_face.py --set code.loader=make_loader
"""

from datasets import load_dataset
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader


def make_loader(data, rank, world_size, batch_size, readers, prefetch):
    rows = load_dataset("parquet", data_files=f"{data}/**/*.parquet", split="train", streaming=True)
    own = split_dataset_by_node(rows, rank, world_size)
    return DataLoader(own, batch_size, num_workers=readers, prefetch_factor=prefetch)
