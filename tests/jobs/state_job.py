"""Saves, restores or loads a transformer's tensors with a real library, and prints the times as JSON.

Its one argument is JSON with `library`, `settings`, `model`, `url`, `ranks` and a list of `operations`.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from urllib.parse import urlsplit

import torch
import torch.distributed as dist

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
assert urlsplit(ENDPOINT).hostname == "127.0.0.1"
DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def parameters(model):
    hidden, ffn, vocabulary = model["hidden_size"], model["ffn_size"], model["vocabulary"]
    key_value = hidden // model["heads"] * model["kv_heads"]
    layer = {
        "q": (hidden, hidden),
        "k": (key_value, hidden),
        "v": (key_value, hidden),
        "o": (hidden, hidden),
        "gate": (ffn, hidden),
        "up": (ffn, hidden),
        "down": (hidden, ffn),
        "norm1": (hidden,),
        "norm2": (hidden,),
    }
    layers = {f"layers.{number}.{name}": shape for number in range(model["layers"]) for name, shape in layer.items()}
    return {"embed": (vocabulary, hidden), "norm": (hidden,), "head": (vocabulary, hidden), **layers}


def tensors(model, kinds):
    """The same random values in every process."""
    torch.manual_seed(0)
    for kind in kinds:
        dtype = DTYPES[model["precision"]] if kind == "model" else torch.float32
        for name, shape in parameters(model).items():
            yield f"{kind}.{name}", torch.rand(shape).to(dtype)


def training_state(model):
    return tensors(model, ["model", *["exp_avg", "exp_avg_sq", "master"][: model["optimizer_bytes"] // 4]])


def timed(work):
    """The seconds until every rank is done, and this thread's CPU time."""
    dist.barrier()
    start, cpu = time.monotonic(), time.thread_time()
    work()
    dist.barrier()
    return {"seconds": time.monotonic() - start, "cpu": time.thread_time() - cpu}


def empty_page_cache(url):
    for path in filter(Path.is_file, [Path(url), *Path(url).glob("*")]):
        with path.open() as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def dcp_storage(library, url, settings):
    """Makers of a writer and a reader."""
    from torch.distributed.checkpoint import FileSystemReader, FileSystemWriter
    from torch.distributed.checkpoint._fsspec_filesystem import FsspecReader, FsspecWriter

    threads = {"thread_count": settings.get("thread_count", 1)}
    if not url.startswith("s3://"):
        return lambda: FileSystemWriter(url, **threads), lambda: FileSystemReader(url)
    if library == "dcp":
        options = s3fs_options(settings)
        connect(options)
        return lambda: FsspecWriter(url, **threads, **options), lambda: FsspecReader(url, **options)
    from s3torchconnector import S3ClientConfig
    from s3torchconnector.dcp import S3StorageReader, S3StorageWriter

    config = S3ClientConfig(force_path_style=True, part_size=settings.get("part_size", 8 * 2**20))
    options = {"region": "us-east-1", "path": url, "s3client_config": config}

    def on_loopback(storage):
        # These classes take no endpoint, but make their client only when it is first used.
        storage.fs._client._endpoint = ENDPOINT
        return storage

    return lambda: on_loopback(S3StorageWriter(**threads, **options)), lambda: on_loopback(S3StorageReader(**options))


def s3fs_options(settings):
    size = {"default_block_size": settings["block_size"]} if "block_size" in settings else {}
    return {"endpoint_url": ENDPOINT, **size}


def connect(options):
    """A job does this once, and not for each save."""
    import s3fs

    files = s3fs.S3FileSystem(**options)
    files.connect()
    return files


def with_dcp(job, rank):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh

    mesh = init_device_mesh("cpu", (job["ranks"],))
    own = {
        name: (whole.chunk(job["ranks"])[rank].clone(), whole.shape, whole.stride())
        for name, whole in training_state(job["model"])
    }

    def state(make):
        flat = {
            name: DTensor.from_local(make(piece), mesh, [Shard(0)], shape=shape, stride=stride)
            for name, (piece, shape, stride) in own.items()
        }
        return flat, flat if job["settings"].get("flat_state", True) else {"state": flat}

    writer, reader = dcp_storage(job["library"], job["url"], job["settings"])
    times = {}
    if "save" in job["operations"]:
        _, saved = state(torch.clone)
        times["save"] = timed(lambda: dcp.save(saved, storage_writer=writer()))
    if "async" in job["operations"]:
        _, saved = state(torch.clone)
        group, futures = dist.new_group(backend="gloo"), []
        times["async"] = timed(
            lambda: futures.append(dcp.async_save(saved, storage_writer=writer(), process_group=group))
        )
        futures[0].result()
    if "restore" in job["operations"]:
        flat, restored = state(torch.zeros_like)
        empty_page_cache(job["url"])
        times["restore"] = timed(lambda: dcp.load(restored, storage_reader=reader()))
        assert all(torch.equal(flat[name].to_local(), piece) for name, (piece, _, _) in own.items())
    return times


def with_torch_save(job, rank):
    own = {name: whole.chunk(job["ranks"])[rank].clone() for name, whole in training_state(job["model"])}
    path, times, restored = f"{job['url']}/rank-{rank}.pt", {}, {}
    opened = connect(s3fs_options(job["settings"])).open if path.startswith("s3://") else open

    def save():
        with opened(path, "wb") as file:
            torch.save(own, file)

    def restore():
        with opened(path, "rb") as file:
            restored.update(torch.load(file))

    if "save" in job["operations"]:
        times["save"] = timed(save)
    if "async" in job["operations"]:
        times["async"] = timed(lambda: {name: piece.clone() for name, piece in own.items()})
    if "restore" in job["operations"]:
        empty_page_cache(path)
        times["restore"] = timed(restore)
        assert all(torch.equal(restored[name], piece) for name, piece in own.items())
    return times


def write_weights(library, path, weights):
    if library == "tensorizer":
        from tensorizer import TensorSerializer

        serializer = TensorSerializer(path)
        serializer.write_state_dict(weights)
        serializer.close()
    else:
        from safetensors.torch import save_file

        save_file(weights, path)


def weights_reader(library, url, settings):
    """A function that yields the names and tensors. Imports come before it, and are not timed."""
    if library == "safetensors":
        from safetensors.torch import load_file

        return lambda: load_file(url).items()
    if library == "tensorizer":
        from tensorizer import TensorDeserializer, stream_io

        options = {
            "s3_access_key_id": os.environ["AWS_ACCESS_KEY_ID"],
            "s3_secret_access_key": os.environ["AWS_SECRET_ACCESS_KEY"],
            "s3_endpoint": ENDPOINT,
            "s3_region_name": "us-east-1",
            "force_http": True,
        }
        return lambda: TensorDeserializer(
            stream_io.open_stream(url, "rb", **options), device="cpu", num_readers=settings.get("num_readers")
        ).items()
    os.environ.update(RUNAI_STREAMER_S3_ENDPOINT=ENDPOINT, RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING="0")
    for key, variable in (("concurrency", "CONCURRENCY"), ("chunk_size", "CHUNK_BYTESIZE")):
        if key in settings:
            os.environ[f"RUNAI_STREAMER_{variable}"] = str(settings[key])
    from runai_model_streamer import SafetensorsStreamer

    def streamed():
        with SafetensorsStreamer() as streamer:
            streamer.stream_file(url)
            yield from streamer.get_tensors()

    return streamed


def with_weights(job, rank):
    weights = dict(tensors(job["model"], ["model"]))
    if "write" in job["operations"]:
        write_weights(job["library"], job["url"], weights)
        return {}
    read = weights_reader(job["library"], job["url"], job["settings"])
    loaded = {name: torch.zeros_like(tensor) for name, tensor in weights.items()}
    empty_page_cache(job["url"])
    seconds = timed(lambda: [loaded[name].copy_(tensor) for name, tensor in read()])
    assert all(torch.equal(loaded[name], tensor) for name, tensor in weights.items())
    return {"load": seconds}


def run_rank(job, rank, collective):
    os.environ.update(RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{collective}", rank=rank, world_size=job["ranks"])
    work = {"dcp": with_dcp, "dcp-s3torchconnector": with_dcp, "torch-save": with_torch_save}
    times = work.get(job["library"], with_weights)(job, rank)
    if rank == 0:
        print(json.dumps(times), flush=True)
    dist.destroy_process_group()


def main():
    job = json.loads(sys.argv[1])
    warnings.simplefilter("ignore")
    if job["library"].startswith("dcp"):
        # Once, before the ranks are forked.
        import torch.distributed.checkpoint
        import torch.distributed.tensor  # noqa: F401
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=run_rank, args=(job, rank, f"{folder}/meeting")) for rank in range(job["ranks"])]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(any(process.exitcode for process in ranks))


if __name__ == "__main__":
    main()
