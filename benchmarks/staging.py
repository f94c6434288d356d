"""The copy from a GPU to host memory, and how long real saves block beside iobench's. It needs PyTorch with CUDA."""

import shutil
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import click
import torch
import torch.distributed.checkpoint as dcp

import iobench

ROUNDS = 3
# The weights in bf16, and three kinds of optimizer state in fp32.
DTYPES = (torch.bfloat16, torch.float32, torch.float32, torch.float32)


def model_of(hidden, layers):
    shape = {"hidden_size": hidden, "ffn_size": 4 * hidden, "layers": layers, "vocabulary": 8 * hidden}
    return shape | {"heads": 4, "kv_heads": 4, "precision": "bf16", "optimizer_bytes": 12}


def state_of(model):
    hidden, ffn = model["hidden_size"], model["ffn_size"]
    layer = [(hidden, hidden)] * 4 + [(ffn, hidden)] * 3 + [(hidden,)] * 2
    shapes = [(model["vocabulary"], hidden)] * 2 + [(hidden,)] + layer * model["layers"]
    tensors = (torch.rand(shape, dtype=dtype, device="cuda") for dtype in DTYPES for shape in shapes)
    return {str(number): tensor for number, tensor in enumerate(tensors)}


def timed(work):
    """The seconds, and what it made, which is thus freed outside them."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    made = work()
    torch.cuda.synchronize()
    return time.perf_counter() - start, made


def copies(state):
    def into(buffers):
        return [buffer.copy_(tensor, non_blocking=True) for buffer, tensor in zip(buffers, state.values(), strict=True)]

    def buffers(pinned):
        return [torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=pinned) for tensor in state.values()]

    yield "New pageable memory", [timed(lambda: into(buffers(False)))[0] for _ in range(ROUNDS)]
    pageable = into(buffers(False))
    yield "Reused pageable memory", [timed(lambda: into(pageable))[0] for _ in range(ROUNDS)]
    # PyTorch keeps pinned memory, so it is new only once.
    seconds, pinned = timed(lambda: into(buffers(True)))
    yield "New pinned memory", [seconds]
    yield "Reused pinned memory", [timed(lambda: into(pinned))[0] for _ in range(ROUNDS)]


def real_saves(folder):
    """By name: a save, and the keys that imitate it."""
    keeping = dcp.FileSystemWriter(folder, cache_staged_state_dict=True)
    in_background = {"library": "dcp", "mode": "async"}
    return {
        "`torch.save`": (lambda state: torch.save(state, folder / "state.pt"), {"library": "torch-save"}),
        "`dcp.save`": (lambda state: dcp.save(state, checkpoint_id=folder), {"library": "dcp"}),
        "`dcp.async_save`": (lambda state: dcp.async_save(state, checkpoint_id=folder), in_background),
        "`dcp.async_save` with a `FileSystemWriter`": (
            lambda state: dcp.async_save(state, storage_writer=dcp.FileSystemWriter(folder)),
            in_background,
        ),
        "The same with `cache_staged_state_dict`": (
            lambda state: dcp.async_save(state, storage_writer=keeping),
            {"mode": "async"},
        ),
    }


def blocked(save, state, folder):
    folder.mkdir()
    seconds, answer = timed(lambda: save(state))
    if hasattr(answer, "result"):
        answer.result()
    shutil.rmtree(folder)
    return seconds


def imitated(model, keys, folder):
    once = {"gpus": 1, "count": 1, "interval": 0, "probes": False, "restore": False, "target": str(folder / "ours")}
    pattern = {"pattern": "checkpoint", "model": model} | once | keys
    return iobench.run(pattern, out=Path(tempfile.mkdtemp(dir=folder)) / "out").metrics["checkpoint.blocked_time"]


def spread(values, unit):
    return f"{median(values):.3g} {unit} ({min(values):.3g} to {max(values):.3g})"


@click.command()
@click.option("--hidden", default=2048)
@click.option("--layers", default=4)
def main(hidden, layers):
    warnings.simplefilter("ignore")
    # As torchrun sets it.
    torch.set_num_threads(1)
    state = state_of(model := model_of(hidden, layers))
    size = sum(tensor.nbytes for tensor in state.values())
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: {size / 1e9:.2f} GB in {len(state)} tensors")
    print("\n| Copy into | Rate |\n|---|---|")
    for name, times in copies(state):
        print(f"| {name} | {spread([size / seconds / 1e9 for seconds in times], 'GB/s')} |", flush=True)
    print("\n| Blocked by | From the GPU | From host memory | iobench |\n|---|---|---|---|")
    on_host = {name: tensor.cpu() for name, tensor in state.items()}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as ram:
        folder = Path(ram, "real")
        for name, (save, keys) in real_saves(folder).items():
            real = [spread([blocked(save, one, folder) for _ in range(ROUNDS)], "s") for one in (state, on_host)]
            print(f"| {name} | {' | '.join(real)} | {imitated(model, keys, Path(ram)):.3g} s |", flush=True)


if __name__ == "__main__":
    main()
