"""Megatron's real token files, and its real dataset under a DataLoader as its training script makes one."""

import contextlib
import os
import warnings
from types import SimpleNamespace

import numpy as np
import torch
import torch.distributed as dist

with warnings.catch_warnings():
    # It says at import that its GPU kernels are missing.
    warnings.simplefilter("ignore")
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

# Too many tokens for 16 bits, as with any recent tokenizer.
VOCABULARY = 128_000
# The dataset asks a tokenizer for nothing else. The identifiers go into the name of the cached indices.
TOKENIZER = SimpleNamespace(vocab_size=VOCABULARY, eod=0, unique_identifiers={"class": "made-up"})
SEED = 1234


def write_tokens(prefix, documents, mean_tokens, seed):
    """`prefix`.bin and `prefix`.idx, with 4 bytes a token. Lengths are even from half the mean to 1.5 times it."""
    random = np.random.default_rng(seed)
    builder = IndexedDatasetBuilder(f"{prefix}.bin", dtype=np.int32)
    spread = mean_tokens // 2
    for length in random.integers(mean_tokens - spread, mean_tokens + spread, documents, endpoint=True):
        builder.add_document(random.integers(1, VOCABULARY, length, dtype=np.int32), [int(length)])
    builder.finalize(f"{prefix}.idx")


class InTurn:
    """The ranks take whole batches in turn, in the dataset's order, which is shuffled already."""

    def __init__(self, samples, batch_size, rank, world_size):
        step = batch_size * world_size
        self._starts, self._batch_size = range(rank * batch_size, samples // step * step, step), batch_size

    def __len__(self):
        return len(self._starts)

    def __iter__(self):
        return (list(range(start, start + self._batch_size)) for start in self._starts)


@contextlib.contextmanager
def _in_a_group(is_needed):
    """A blend of several files asks for its rank, even outside a job."""
    with contextlib.ExitStack() as ending:
        if is_needed and not dist.is_initialized():
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            ending.callback(dist.destroy_process_group)
        yield


def make_loader(
    prefixes, sequence_length, batch_size, readers, prefetch, cache_folder, mmap=True, rank=0, world_size=1
):
    """One epoch of all documents. Without a process group, each caller builds the indices if it finds none cached."""
    config = GPTDatasetConfig(
        random_seed=SEED,
        sequence_length=sequence_length,
        blend=([str(prefix) for prefix in prefixes], None),
        split="1,0,0",
        path_to_cache=str(cache_folder),
        mmap_bin_files=mmap,
        tokenizer=TOKENIZER,
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    with _in_a_group(len(prefixes) > 1):
        dataset, _, _ = BlendedMegatronDatasetBuilder(GPTDataset, [None, None, None], lambda: True, config).build()
    workers = {"num_workers": readers, "prefetch_factor": prefetch, "persistent_workers": True} if readers else {}
    batches = InTurn(len(dataset), batch_size, rank, world_size)
    return torch.utils.data.DataLoader(dataset, batch_sampler=batches, **workers)
