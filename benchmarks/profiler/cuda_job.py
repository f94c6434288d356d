"""A training loop on a GPU that knows nothing of iobench. It prints the seconds of each `Loop` given as JSON."""

import itertools
import json
import sys
import time
from dataclasses import dataclass

import torch

WORKERS, CLASSES = 2, 16


@dataclass
class Loop:
    steps: int
    width: int
    layers: int
    rows: int
    # The seconds between two of the loader's batches. None has the batches at hand, with no loader.
    pace: float | None = None
    sync_every: int = 0
    optimizes: bool = True
    pinned: bool = True
    save_every: int = 0
    graph: bool = False
    compiled: bool = False
    # What runs on a stream of its own: "copy" or "compute".
    side: str = ""


class Batches(torch.utils.data.Dataset):
    def __init__(self, loop):
        self.loop, self.batch = loop, torch.rand(loop.rows, 64)

    def __len__(self):
        return self.loop.steps + 1

    def __getitem__(self, index):
        # The workers take turns from the start, so that their batches come evenly.
        time.sleep(self.loop.pace * min(index + 1, WORKERS))
        return self.batch.clone()


def batches_of(loop):
    data = Batches(loop)
    if loop.pace is None:
        return itertools.repeat(data.batch.pin_memory() if loop.pinned else data.batch, len(data))
    return torch.utils.data.DataLoader(data, batch_size=None, num_workers=WORKERS, pin_memory=loop.pinned)


def model_of(loop):
    """In fp32, so that the power limit is less likely to make a step slower under full load than after a pause."""
    widths = [64, *[loop.width] * loop.layers, CLASSES]
    layers = [(torch.nn.Linear(*pair, device="cuda"), torch.nn.GELU()) for pair in itertools.pairwise(widths)]
    return torch.nn.Sequential(*itertools.chain(*layers))


def backward_of(model, loop):
    """A function from a batch to its loss, which leaves the gradients in the model."""
    forward = torch.compile(model) if loop.compiled else model

    def backward(batch):
        model.zero_grad()
        loss = forward(batch).square().mean()
        loss.backward()
        return loss.detach()

    fixed = torch.rand(loop.rows, 64, device="cuda")
    # Compiling and loading kernels would give the loader a head start.
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        backward(fixed)
    torch.cuda.synchronize()
    if not loop.graph:
        return backward
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = backward(fixed)

    def replay(batch):
        fixed.copy_(batch)
        graph.replay()
        return loss

    return replay


def train(loop):
    """The GPU's seconds from the end of the first step to the end of the last."""
    model, side, main = model_of(loop), torch.cuda.Stream(), torch.cuda.current_stream()
    backward, optimizer = backward_of(model, loop), torch.optim.SGD(model.parameters(), lr=1e-4)
    copying, computing = (side if loop.side else main), (side if loop.side == "compute" else main)
    first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for step, batch in enumerate(batches_of(loop)):
        with torch.cuda.stream(copying):
            on_gpu = batch.to("cuda", non_blocking=loop.pinned)
        if copying != computing:
            computing.wait_stream(copying)
            on_gpu.record_stream(computing)
        with torch.cuda.stream(computing):
            loss = backward(on_gpu)
            if loop.optimizes:
                optimizer.step()
            (last if step else first).record()
            if loop.sync_every and step % loop.sync_every == 0:
                loss.item()
        if loop.save_every and step % loop.save_every == loop.save_every // 2:
            torch.save(model.state_dict(), "model.pt")
    torch.cuda.synchronize()
    return first.elapsed_time(last) / 1000


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(train(Loop(**json.loads(argument))), flush=True)
