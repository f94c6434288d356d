"""A plain PyTorch Dataset with one file a sample, in a folder or on S3.

iobench run pattern.yaml --code examples/pytorch_dataset.py --set code.loader=make_loader
"""

import fsspec
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Files(Dataset):
    def __init__(self, url):
        system, folder = fsspec.url_to_fs(url)
        names = (name for name in system.find(folder) if not name.rpartition("/")[2].startswith("."))
        self.urls = list(map(system.unstrip_protocol, names))

    def __len__(self):
        return len(self.urls)

    def __getitem__(self, index):
        # Each worker gets a client of its own, since one does not survive a fork.
        system, path = fsspec.url_to_fs(self.urls[index])
        return torch.frombuffer(bytearray(system.cat_file(path)), dtype=torch.uint8)


def make_loader(data, rank, world_size, batch_size, readers, prefetch):
    files = Files(data)
    sampler = DistributedSampler(files, world_size, rank)
    return DataLoader(
        files, batch_size, sampler=sampler, num_workers=readers, prefetch_factor=prefetch, collate_fn=torch.cat
    )
