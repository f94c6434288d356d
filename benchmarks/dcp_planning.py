"""The time in which Distributed Checkpoint's first rank plans for all the others, for each piece of a tensor.

One process runs the library's planners on the plans that the ranks would send. Sending them is left out.
"""

import pickle
import tempfile
import time
from pathlib import Path

from iobench.base.units import format_time

TENSORS, RANKS = 200, (64, 256, 1024)
ROWS, COLUMNS = 8, 1024


def local_plan(rank, ranks):
    import torch
    from torch.distributed.checkpoint import metadata, planner

    offsets, whole = torch.Size([rank * ROWS, 0]), torch.Size([ranks * ROWS, COLUMNS])

    def item(name):
        chunk = metadata.ChunkStorageMetadata(offsets, torch.Size([ROWS, COLUMNS]))
        data = planner.TensorWriteData(chunk, metadata.TensorProperties(torch.float32), whole)
        return planner.WriteItem(metadata.MetadataIndex(name, offsets), planner.WriteItemType.SHARD, tensor_data=data)

    return planner.SavePlan([item(f"model.layers.{number}.weight") for number in range(TENSORS)], planner_data={})


def results_of(plan):
    from torch.distributed.checkpoint import filesystem, storage

    places = (filesystem._StorageInfo("__0_0.distcp", index, 1) for index in range(TENSORS))
    return [storage.WriteResult(item.index, 1, place) for item, place in zip(plan.items, places, strict=True)]


def save_time(ranks, folder):
    from torch.distributed.checkpoint import DefaultSavePlanner, FileSystemWriter

    planner, writer = DefaultSavePlanner(), FileSystemWriter(folder, sync_files=False)
    planner.set_up_planner({}, is_coordinator=True)
    plans, results = [], []
    for rank in range(ranks):
        plans.append(pickle.dumps(plan := local_plan(rank, ranks)))
        results.append(pickle.dumps(results_of(plan)))
    start = time.process_time()
    final, index = planner.create_global_plan(list(map(pickle.loads, plans)))
    for plan in writer.prepare_global_plan(final):
        pickle.dumps(plan)
    writer.finish(index, list(map(pickle.loads, results)))
    return time.process_time() - start


def restore_time(ranks, folder):
    from torch.distributed.checkpoint import LoadPlan
    from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

    start = time.process_time()
    index = pickle.loads((Path(folder) / ".metadata").read_bytes())
    items = [
        item
        for name, tensor in index.state_dict_metadata.items()
        for item in create_read_items_for_chunk_list(name, tensor, tensor.chunks[:1])
    ]
    sent = pickle.dumps(LoadPlan(items))
    for plan in [pickle.loads(sent) for _ in range(ranks)]:
        pickle.dumps(plan)
    return time.process_time() - start


def print_table():
    print("\n| Ranks | Planning a save, for each piece | Planning a restore |\n|---|---|---|")
    for ranks in RANKS:
        with tempfile.TemporaryDirectory() as folder:
            times = [format_time(work(ranks, folder) / ranks / TENSORS) for work in (save_time, restore_time)]
        print(f"| {ranks:,} | {' | '.join(times)} |", flush=True)
