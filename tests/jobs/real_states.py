"""Functions for `--code` that save, restore or load a transformer's tensors with a real library.

JOB has JSON with `library`, `settings`, `model` and `url`. They work at that URL, since a test or other ranks
look at the files afterwards. The CPU time of each one's thread goes into the folder `notes`.
As a program with torchrun's variables, it calls the functions that its arguments name.
"""

import functools
import gc
import json
import os
import sys
import time
import warnings
from pathlib import Path
from urllib.parse import urlsplit

IS_TIMED = not os.environ.get("JOB_IS_NOT_TIMED")
if not IS_TIMED:
    gc.set_threshold(1_000_000)

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

warnings.simplefilter("ignore")
JOB, ENDPOINT = json.loads(os.environ["JOB"]), os.environ["AWS_ENDPOINT_URL"]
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


def noting_cpu(function):
    @functools.wraps(function)
    def noted(**arguments):
        before = time.thread_time()
        returned = function(**arguments)
        Path(JOB["notes"], f"{function.__name__}-{dist.get_rank()}").write_text(str(time.thread_time() - before))
        return returned

    return noted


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


class WithDcp:
    def __init__(self, rank, ranks):
        import torch.distributed.checkpoint
        from torch.distributed.tensor import DTensor, Shard, init_device_mesh

        mesh, wholes = init_device_mesh("cpu", (ranks,)), dict(training_state(JOB["model"]))
        self.own = {name: whole.chunk(ranks)[rank].clone() for name, whole in wholes.items()}

        def state(make):
            return {
                name: DTensor.from_local(
                    make(self.own[name]), mesh, [Shard(0)], shape=whole.shape, stride=whole.stride()
                )
                for name, whole in wholes.items()
            }

        self._saved, self._restored = state(torch.clone), state(torch.zeros_like)
        self._writer, self._reader = dcp_storage(JOB["library"], JOB["url"], JOB["settings"])
        self._dcp, self._group = torch.distributed.checkpoint, dist.new_group(backend="gloo")

    def _nested(self, flat):
        return flat if JOB["settings"].get("flat_state", True) else {"state": flat}

    def save(self):
        self._dcp.save(self._nested(self._saved), storage_writer=self._writer())

    def save_in_background(self):
        return self._dcp.async_save(self._nested(self._saved), storage_writer=self._writer(), process_group=self._group)

    def restore(self):
        self._dcp.load(self._nested(self._restored), storage_reader=self._reader())
        return lambda name: self._restored[name].to_local()


class WithTorchSave:
    def __init__(self, rank, ranks):
        self.own = {name: whole.chunk(ranks)[rank].clone() for name, whole in training_state(JOB["model"])}
        self._path = f"{JOB['url']}/rank-{rank}.pt"
        self._open = connect(s3fs_options(JOB["settings"])).open if self._path.startswith("s3://") else open

    def save(self):
        with self._open(self._path, "wb") as file:
            torch.save(self.own, file)

    def save_in_background(self):
        """Only the copy that such a save would begin with."""
        self._copy = {name: piece.clone() for name, piece in self.own.items()}

    def restore(self):
        with self._open(self._path, "rb") as file:
            return torch.load(file).get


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


class WithWeights:
    def __init__(self, rank, ranks):
        self.own = dict(tensors(JOB["model"], ["model"]))
        self._loaded = {name: torch.zeros_like(tensor) for name, tensor in self.own.items()}
        self._read = weights_reader(JOB["library"], JOB["url"], JOB["settings"])
        empty_page_cache(JOB["url"])

    def save(self):
        write_weights(JOB["library"], JOB["url"], self.own)

    def restore(self):
        for name, tensor in self._read():
            self._loaded[name].copy_(tensor)
        return self._loaded.get


def state(rank, world_size):
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    kinds = {"dcp": WithDcp, "dcp-s3torchconnector": WithDcp, "torch-save": WithTorchSave}
    return kinds.get(JOB["library"], WithWeights)(rank, world_size)


def no_save(path):
    """iobench takes no save for done that left nothing at `path`."""
    Path(path, "elsewhere").write_text(JOB["url"])


@noting_cpu
def save(state, path):
    no_save(path)
    state.save()


@noting_cpu
def save_in_background(state, path):
    no_save(path)
    return state.save_in_background()


@noting_cpu
def restore(state):
    restored = state.restore()
    assert IS_TIMED or all(torch.equal(restored(name), piece) for name, piece in state.own.items())
    return restored


if __name__ == "__main__":
    own = state(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    functions = {"save": functools.partial(save, path=JOB["notes"]), "restore": restore}
    for name in sys.argv[1:]:
        functions[name](state=own)
        dist.barrier()
    dist.destroy_process_group()
