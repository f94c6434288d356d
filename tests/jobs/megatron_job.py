"""Saves and restores megatron-core's own GPT model and optimizer on CPUs, with the calls of its training script.

The library asks for CUDA in five places. None of them reads or writes a file, and each has a stand-in here:

- `torch.cuda.current_device`, for its buffers and for a flag that the ranks exchange, is the CPU.
- `torch.cuda.synchronize`, after the copy to host memory, does nothing. Tensors are there already.
- The optimizer makes a constant on "cuda".
- The optimizer takes only parameters whose type has CUDA's name.
- A fully parallel load moves tensors to "cuda" to broadcast them. They stay, and go through gloo.
"""

import contextlib
import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.support.paths import ROOT

_SEQUENCE_LENGTH = 128


def import_library():
    """Not at the top, because each rank's first save spawns a process that imports this module again."""
    import megatron.core.dist_checkpointing.strategies.fully_parallel
    import megatron.core.models.gpt.gpt_layer_specs  # noqa: F401
    import torch._dynamo  # noqa: F401


def _on_cpu(function):
    def called(*arguments, **options):
        return function(*arguments, **options | ({"device": "cpu"} if options.get("device") == "cuda" else {}))

    return called


@contextlib.contextmanager
def _as_if_on_a_gpu():
    import torch

    own_type = torch.Tensor.type

    def with_cudas_name(tensor, *wanted):
        return own_type(tensor, *wanted) if wanted else own_type(tensor).replace("torch.", "torch.cuda.")

    with patch("torch.tensor", _on_cpu(torch.tensor)), patch("torch.Tensor.type", with_cudas_name):
        yield


def _stand_in_for_cuda():
    import torch
    from megatron.core.dist_checkpointing import ShardedTensor

    init_data = ShardedTensor.init_data
    torch.cuda.current_device, torch.cuda.synchronize = lambda: "cpu", lambda: None
    torch.Tensor.cuda, torch.empty_like = lambda tensor: tensor, _on_cpu(torch.empty_like)
    ShardedTensor.init_data = lambda tensor, _, **options: init_data(tensor, "cpu", **options)


def _build(model, settings):
    """The model and its optimizer, after one step of Adam."""
    import torch
    from megatron.core import parallel_state
    from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
    from megatron.core.models.gpt import GPTModel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
    from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
    from megatron.core.transformer import TransformerConfig

    assert (model["precision"], model["optimizer_bytes"]) == ("bf16", 12)
    tensor, pipeline = model.get("tensor_parallel", 1), model.get("pipeline_parallel", 1)
    parallel_state.initialize_model_parallel(tensor, pipeline)
    precision = {"bf16": True, "params_dtype": torch.bfloat16}
    config = TransformerConfig(
        num_layers=model["layers"],
        hidden_size=model["hidden_size"],
        ffn_hidden_size=model["ffn_size"],
        num_attention_heads=model["heads"],
        num_query_groups=model["kv_heads"],
        gated_linear_unit=True,
        normalization="RMSNorm",
        add_bias_linear=False,
        use_cpu_initialization=True,
        tensor_model_parallel_size=tensor,
        pipeline_model_parallel_size=pipeline,
        pipeline_dtype=torch.bfloat16,
        **precision,
    )
    network = GPTModel(
        config,
        get_gpt_layer_local_spec(normalization="RMSNorm"),
        model["vocabulary"],
        _SEQUENCE_LENGTH,
        pre_process=parallel_state.is_pipeline_first_stage(),
        post_process=parallel_state.is_pipeline_last_stage(),
        position_embedding_type="none",
    ).bfloat16()
    sharded, bucket = {"use_distributed_optimizer": model["zero_stage"] == 1}, settings.get("ddp_bucket_size")
    buckets = DistributedDataParallelConfig(overlap_grad_reduce=bool(bucket), bucket_size=bucket, **sharded)
    with _as_if_on_a_gpu():
        wrapped = DistributedDataParallel(config, buckets, network)
        optimizer = get_megatron_optimizer(OptimizerConfig(lr=1e-3, **precision, **sharded), [wrapped])
    for parameter in optimizer.get_parameters():
        parameter.grad = torch.full_like(parameter, 0.5)
    optimizer.optimizer.step()
    optimizer.optimizer.zero_grad()
    return network, optimizer


class Training:
    def __init__(self, model, settings):
        from megatron.core import parallel_state
        from megatron.core.dist_checkpointing.strategies import fully_parallel, torch

        self._network, self._optimizer = _build(model, settings)
        self._replicas = replicas = parallel_state.get_data_parallel_group(with_context_parallel=True)
        self._saver = torch.TorchDistSaveShardedStrategy("torch_dist", 1, thread_count=settings.get("thread_count", 2))
        self._loader = torch.TorchDistLoadShardedStrategy()
        if settings.get("fully_parallel_save", True):
            self._saver = fully_parallel.FullyParallelSaveStrategyWrapper(self._saver, replicas)
        self._parallel_loader = fully_parallel.FullyParallelLoadStrategyWrapper(self._loader, replicas)
        if settings.get("fully_parallel_load", False):
            self._loader = self._parallel_loader
        self._pending = None

    def state(self):
        metadata = {
            "distrib_optim_sharding_type": "dp_reshardable",
            "singleton_local_shards": False,
            "chained_optim_avoid_prefix": True,
            "dp_cp_group": self._replicas,
        }
        state = {"iteration": 1, "model": self._network.sharded_state_dict(metadata=metadata)}
        return state | {"optimizer": self._optimizer.sharded_state_dict(state, metadata=metadata)}

    def save(self, folder):
        from megatron.core import dist_checkpointing

        dist_checkpointing.save(self.state(), folder, self._saver)

    def save_in_background(self, folder):
        from megatron.core import dist_checkpointing
        from megatron.core.dist_checkpointing.strategies.async_utils import AsyncCallsQueue

        self._pending = AsyncCallsQueue()
        request = dist_checkpointing.save(self.state(), folder, self._saver, async_sharded_save=True)
        self._pending.schedule_async_request(request)

    def finish(self):
        if self._pending:
            self._pending.maybe_finalize_async_calls(blocking=True)
            self._pending = None

    def restore(self, folder, loader=None):
        from megatron.core import dist_checkpointing

        assert dist_checkpointing.load(self.state(), folder, loader or self._loader)["iteration"] == 1

    def restore_in_parallel(self, folder):
        self.restore(folder, self._parallel_loader)


def _bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/thread-self/io").read_text())[1])


def _empty_page_cache(folder):
    for path in Path(folder).iterdir():
        with path.open() as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _remove_files(folder):
    for path in Path(folder).iterdir():
        path.unlink()


def _take_step(training, operation, folder):
    import torch.distributed as dist

    if dist.get_rank() == 0:
        Path(folder).mkdir(exist_ok=True)
        (_remove_files if operation.startswith("save") else _empty_page_cache)(folder)
    dist.barrier()
    before, start, cpu = _bytes_read(), time.perf_counter(), time.thread_time()
    getattr(training, operation)(folder)
    cpu = time.thread_time() - cpu
    own, of_ranks = (time.perf_counter() - start, _bytes_read() - before), [None] * dist.get_world_size()
    training.finish()
    dist.all_gather_object(of_ranks, own)
    seconds, read = zip(*of_ranks, strict=True)
    return {"seconds": max(seconds), "cpu": cpu, "read": sum(read)}


def _run_rank(job, rank, meeting):
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    _stand_in_for_cuda()
    dist.init_process_group("gloo", init_method=f"file://{meeting}/ranks", rank=rank, world_size=job["ranks"])
    training = Training(job["model"], job["settings"])
    found = [_take_step(training, *step) for step in job["steps"]]
    if rank == 0:
        print(json.dumps(found), flush=True)
    dist.destroy_process_group()


def main(job):
    """The ranks are forks, so that the library is imported once."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore")
    gc.disable()
    import_library()
    gc.freeze()
    gc.enable()
    with tempfile.TemporaryDirectory() as meeting, contextlib.ExitStack() as running:
        fork = multiprocessing.get_context("fork").Process
        ranks = [fork(target=_run_rank, args=(job, rank, meeting)) for rank in range(job["ranks"])]
        for rank in ranks:
            rank.start()
            running.callback(rank.kill)
        # The others would wait for a rank that has failed.
        while (alive := [rank.sentinel for rank in ranks if rank.is_alive()]) and not any(r.exitcode for r in ranks):
            multiprocessing.connection.wait(alive)
        return any(rank.exitcode for rank in ranks)


def run_megatron(model, ranks, steps, settings=None):
    """`steps` are pairs of a method of `Training` and a folder, and `settings` are iobench's keys.

    For each step, it gives the slowest rank's `seconds`, the first one's `cpu` time, and the bytes that all `read` by
    the kernel's count. A job's first save also starts a process, which takes seconds.
    """
    job = json.dumps({"model": model, "ranks": ranks, "steps": steps, "settings": settings or {}}, default=str)
    command = [sys.executable, "-m", "tests.jobs.megatron_job", job]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def time_megatron(model, ranks, folder, works, settings=None, rounds=1):
    """For each of the works, the medians of so many rounds. A save that is not timed comes first."""
    with tempfile.TemporaryDirectory(dir=folder) as own:
        _, *found = run_megatron(model, ranks, [(work, own) for work in ["save", *rounds * works]], settings)
    of_works = {work: found[at :: len(works)] for at, work in enumerate(works)}
    return {work: {key: median(one[key] for one in own) for key in own[0]} for work, own in of_works.items()}


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
