"""PyTorch's Distributed Checkpoint, with a state that is sharded over the ranks.

iobench run pattern.yaml --code examples/distributed_checkpoint.py, where the pattern has
`code: {state: make_state, save: save, restore: restore}`, or `save: save_in_background`.
"""

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

LAYERS, ROWS, WIDTH = 8, 1024, 1024


def make_state(world_size):
    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (world_size,))
    shards = {f"layer{number}": torch.rand(ROWS, WIDTH) for number in range(LAYERS)}
    return {name: DTensor.from_local(shard, mesh, [Shard(0)]) for name, shard in shards.items()}


def save(state, path):
    dcp.save(state, checkpoint_id=path)


def save_in_background(state, path):
    return dcp.async_save(state, checkpoint_id=path)


def restore(state, path):
    dcp.load(state, checkpoint_id=path)
