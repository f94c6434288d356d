"""Real jobs that map their files: a safetensors load, and loaders of tokens. It takes its keys as JSON."""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file

# A copy to a GPU runs in one thread.
torch.set_num_threads(1)
PIECE = 4 * 2**20


def write_weights(folder, hidden, ffn, layers, files):
    """A Llama's, under the names that Hugging Face gives them."""
    shapes = {"model.embed_tokens.weight": (4 * ffn, hidden), "lm_head.weight": (4 * ffn, hidden)}
    in_a_layer = {"self_attn.q_proj": (hidden, hidden), "self_attn.o_proj": (hidden, hidden)}
    in_a_layer |= dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), (hidden // 4, hidden))
    in_a_layer |= {"mlp.gate_proj": (ffn, hidden), "mlp.up_proj": (ffn, hidden), "mlp.down_proj": (hidden, ffn)}
    in_a_layer |= dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (hidden,))
    shapes |= {f"model.layers.{at}.{name}.weight": own for at in range(layers) for name, own in in_a_layer.items()}
    Path(folder).mkdir(parents=True)
    for number, names in enumerate(np.array_split(list(shapes), files), 1):
        tensors = {str(name): torch.randn(shapes[name]).bfloat16() for name in names}
        save_file(tensors, f"{folder}/model-{number:05d}-of-{files:05d}.safetensors")


def write_tokens(folder, files, documents, mean_tokens, seed):
    from tests.jobs import megatron_loader_job

    Path(folder).mkdir(parents=True)
    for number in range(files):
        megatron_loader_job.write_tokens(f"{folder}/part{number}_text_document", documents, mean_tokens, seed + number)


def _read_through(path, start, stop):
    with open(path, "rb", buffering=0) as file:
        buffer = bytearray(PIECE)
        for offset in range(start, stop, PIECE):
            os.preadv(file.fileno(), [memoryview(buffer)[: stop - offset]], offset)


def _load_rank(paths, rank, ranks, prefetch, barrier, times):
    weights = torch.zeros(64 * 2**20, dtype=torch.bfloat16)
    barrier.wait()
    start = time.monotonic()

    def read_stretches(thread):
        for path in paths:
            size, part, parts = path.stat().st_size, rank * prefetch + thread, ranks * prefetch
            _read_through(path, size * part // parts, size * (part + 1) // parts)

    if prefetch:
        with ThreadPoolExecutor(prefetch) as threads:
            list(threads.map(read_stretches, range(prefetch)))
    for path in paths:
        with safe_open(path, framework="pt") as file:
            for name in file.keys():  # noqa: SIM118
                tensor = file.get_tensor(name)
                if tensor.dim() > 1:
                    tensor = tensor.chunk(ranks, dim=int("o_proj" in name or "down_proj" in name))[rank]
                weights[: tensor.numel()].view(tensor.shape).copy_(tensor)
    times[rank] = time.monotonic() - start


def load(folder, ranks, prefetch):
    """The seconds of the slowest rank. Each copies its tensor-parallel slices, as vLLM does."""
    paths, context = sorted(Path(folder).glob("*.safetensors")), multiprocessing.get_context("fork")
    shared = (context.Barrier(ranks), context.RawArray("d", ranks))
    processes = [
        context.Process(target=_load_rank, args=(paths, rank, ranks, prefetch, *shared)) for rank in range(ranks)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0
    return max(shared[1])


class Windows(torch.utils.data.Dataset):
    """As nanoGPT and its kin read tokens."""

    def __init__(self, folder, tokens):
        self._files = [np.memmap(path, np.int32, "r") for path in sorted(Path(folder).glob("*.bin"))]
        self._tokens, self._each = tokens, min(map(len, self._files)) // tokens

    def __len__(self):
        return len(self._files) * self._each

    def __getitem__(self, index):
        file, window = divmod(index, self._each)
        return torch.from_numpy(self._files[file][window * self._tokens :][: self._tokens].astype(np.int64))


def _loader(library, folder, tokens, batch_size, readers, prefetch, cache, mmap=True):
    if library == "megatron":
        from tests.jobs.megatron_loader_job import make_loader

        prefixes = [path.with_suffix("") for path in sorted(Path(folder).glob("*.bin"))]
        return make_loader(prefixes, tokens, batch_size, readers, prefetch, cache, mmap)
    workers = {"num_workers": readers, "prefetch_factor": prefetch}
    return torch.utils.data.DataLoader(Windows(folder, tokens), batch_size, shuffle=True, **workers)


def train(counter, steps, step_time, **keys):
    """The utilization from the first batch on, and the server's bytes and requests from when the workers start."""

    def counts():
        written = Path(counter).read_bytes().ljust(16, b"\0")
        return np.array([int.from_bytes(written[:8]), int.from_bytes(written[8:])])

    with tempfile.TemporaryDirectory(dir="/dev/shm") as cache:
        loader = _loader(cache=cache, **keys)
        loader = torch.utils.data.DataLoader(
            loader.dataset,
            batch_sampler=list(islice(loader.batch_sampler, steps)),
            num_workers=loader.num_workers,
            prefetch_factor=loader.prefetch_factor,
        )
        before, start, computed = counts(), None, 0.0
        for _ in loader:
            began = time.monotonic()
            start = start or began
            time.sleep(step_time)
            ended = time.monotonic()
            computed += ended - began
        return [computed / (ended - start), *(counts() - before).tolist()]


def costs(folder, tokens, batch_size=32, batches=100):
    """Of Megatron's dataset, from RAM: a sample's CPU time, a new reader's start, and the taking of a batch."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as cache:
        alone = _loader("megatron", folder, tokens, batch_size, 0, None, cache)
        for _ in range(2):
            began = time.thread_time()
            samples = sum(len(batch["tokens"]) for batch in islice(alone, batches))
        a_sample = (time.thread_time() - began) / samples
        with_a_reader = _loader("megatron", folder, tokens, 8, 1, 2, cache)
        began = time.monotonic()
        waits = []
        for _ in islice(with_a_reader, batches):
            waits.append(time.monotonic() - began)
            time.sleep(0.02)
            began = time.monotonic()
        return [a_sample, waits[0], np.mean(waits[batches // 4 :])]


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    print(json.dumps(globals()[job.pop("do")](**job)))
