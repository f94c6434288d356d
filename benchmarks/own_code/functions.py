"""Loaders, saves and loads as users write them. Each imports its own library, since two environments run this file."""

import os
import time
import warnings

warnings.simplefilter("ignore")


def _number(name):
    return float(os.environ.get(name, 0))


def _work():
    """For each batch: so many seconds of CPU, and then of sleep."""
    until = time.thread_time() + _number("SPIN")
    while time.thread_time() < until:
        pass
    if seconds := _number("SLEEP"):
        time.sleep(seconds)


def _joined(samples):
    import torch

    _work()
    fields = (field for sample in samples for field in (sample.values() if isinstance(sample, dict) else [sample]))
    return torch.frombuffer(bytearray().join(field for field in fields if isinstance(field, bytes)), dtype=torch.uint8)


class Files:
    def __init__(self, url):
        import fsspec

        system, folder = fsspec.url_to_fs(url)
        self.urls, self.client = list(map(system.unstrip_protocol, system.find(folder))), None

    def __len__(self):
        return len(self.urls)

    def __getitem__(self, index):
        scheme, _, path = self.urls[index].partition("://")
        if scheme == "file":
            with open(path, "rb") as file:
                return file.read()
        if self.client is None:
            import boto3

            self.client = boto3.client("s3")
        bucket, _, key = path.partition("/")
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()


def dataset(data, world_size, batch_size, readers):
    import torch
    from torch.utils.data import DataLoader, DistributedSampler

    torch.distributed.init_process_group("gloo")
    files, start = Files(data), os.environ.get("START") if readers else None
    sampler = DistributedSampler(files)
    return DataLoader(
        files, batch_size, sampler=sampler, num_workers=readers, collate_fn=_joined, multiprocessing_context=start
    )


def dataset_in_process(**given):
    return dataset(given["data"], given["world_size"], given["batch_size"], readers=0)


def hugging_face(data, rank, world_size, batch_size, readers):
    import datasets
    from datasets.distributed import split_dataset_by_node
    from torch.utils.data import DataLoader

    rows = datasets.load_dataset("parquet", data_files=f"{data}/*.parquet", split="train", streaming=True)
    return DataLoader(
        split_dataset_by_node(rows, rank, world_size), batch_size, num_workers=readers, collate_fn=_joined
    )


def lance(data, rank, world_size, batch_size):
    import lance

    options = {"allow_http": "true", "aws_endpoint": os.environ["AWS_ENDPOINT_URL"]} if "://" in data else None
    table = lance.dataset(data, storage_options=options)
    for first in range(rank * batch_size, table.count_rows(), world_size * batch_size):
        # A stride that shares no factor with the rows' number visits each once, out of order.
        rows = table.take([row * 7919 % table.count_rows() for row in range(first, first + batch_size)])
        _work()
        yield rows


def ray_data(data, batch_size):
    import pyarrow.fs
    import ray

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=300 * 2**20, _node_ip_address="127.0.0.1")
    system = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"]) if "://" in data else None
    rows = ray.data.read_parquet(data.removeprefix("s3://"), filesystem=system)
    return (_work() or batch for batch in rows.iter_batches(batch_size=batch_size, batch_format="pyarrow"))


def _sizes():
    return {f"layer{number}": (round(_number("MEGABYTES") * 32), 1024) for number in range(8)}


def tensors():
    import safetensors.torch  # noqa: F401
    import torch
    import torch.distributed.checkpoint
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh

    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    return {name: DTensor.from_local(torch.rand(shape), mesh, [Shard(0)]) for name, shape in _sizes().items()}


def dcp_save(state, path):
    import torch

    torch.distributed.checkpoint.save(state, checkpoint_id=path)


def dcp_async_save(state, path):
    import torch

    return torch.distributed.checkpoint.async_save(state, checkpoint_id=path)


def dcp_load(state, path):
    import torch

    torch.distributed.checkpoint.load(state, checkpoint_id=path)


def torch_save(state, path, rank):
    import fsspec
    import torch

    with fsspec.open(f"{path}/{rank}.pt", "wb") as file:
        torch.save({name: tensor.to_local() for name, tensor in state.items()}, file)


def torch_load(path, rank):
    import fsspec
    import torch

    with fsspec.open(f"{path}/{rank}.pt", "rb") as file:
        return torch.load(file)


def safetensors_save(state, path):
    from safetensors.torch import save_file

    save_file({name: tensor.to_local() for name, tensor in state.items()}, f"{path}/model.safetensors")


def safetensors_load(state, path):
    from safetensors.torch import load_file

    for name, tensor in load_file(f"{path}/model.safetensors").items():
        state[name].to_local().copy_(tensor)


def arrays():
    import jax
    import orbax.checkpoint

    tree = {name: jax.random.uniform(jax.random.key(at), shape) for at, (name, shape) in enumerate(_sizes().items())}
    return jax.block_until_ready(tree), orbax.checkpoint.StandardCheckpointer()


def orbax_async_save(state, path):
    tree, checkpointer = state
    checkpointer.save(f"{path}/state", tree)
    return checkpointer


def orbax_save(state, path):
    orbax_async_save(state, path).wait_until_finished()


def orbax_restore(state, path):
    tree, checkpointer = state
    return checkpointer.restore(f"{path}/state", tree)


def trivial():
    return range(10**9)


def random_bytes():
    return os.urandom(round(_number("MEGABYTES") * 1e6))


def bytes_save(state, path, rank):
    import fsspec

    with fsspec.open(f"{path}/{rank}", "wb") as file:
        file.write(state)


def squeezed_save(state, path, rank):
    import zlib

    bytes_save(zlib.compress(state), path, rank)
