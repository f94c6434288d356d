"""The cases. `scale` changes their steps, links and sizes, so that a run can try some that nothing was tuned on."""

from typing import NamedTuple

from benchmarks.own_code.storages import Storage
from tests.support.formats import Shape

DISK = Storage("disk")
_FORMS = {"dataset": "files", "dataset_in_process": "files", "lance": "lance"}
_ELSEWHERE = ("lance", "ray_data", "arrays")


class Case(NamedTuple):
    storage: Storage
    keys: dict
    variables: dict
    shape: Shape | None = None
    tasks: int = 1

    @property
    def form(self):
        return self.shape and _FORMS.get(self.keys["code"]["loader"], "parquet")

    @property
    def needs_other_python(self):
        return any(name in _ELSEWHERE for name in self.keys["code"].values())

    def __str__(self):
        keys, code = self.keys, self.keys["code"]
        parts = [", ".join(code[role] for role in ("loader", "save", "load") if role in code)]
        parts += [f"{keys['gpus']} ranks"] * (keys["gpus"] > 1) + [f"{self.tasks} MPI tasks"] * (self.tasks > 1)
        parts += [f"{key} {keys[key]}" for key in ("readers", "epochs") if keys.get(key, 1) > 1]
        parts += [f"{name.lower()} {value}" for name, value in self.variables.items()]
        return f"{', '.join(parts)} | {self.storage}"


def _loads(function, storage, steps=80, gpus=1, readers=1, tasks=1, keys=None, **variables):
    """A GPU takes 8 samples of 50 kB every 50 ms, which is 8 MB/s."""
    own = {"pattern": "training-read", "code": {"loader": function}, "gpus": gpus, "readers": readers}
    own |= {"batch_size": 8, "step_time": 0.05}
    return Case(storage, own | (keys or {}), variables, Shape(8, steps * gpus, 50_000), tasks)


def _saves(state, save, restore, storage, megabytes, gpus=1, tasks=1, interval=0.2):
    code = {"state": state, "save": save} | ({"restore": restore} if restore else {})
    keys = {"pattern": "checkpoint", "code": code, "gpus": gpus, "count": 4, "interval": interval}
    return Case(storage, keys, {"MEGABYTES": megabytes}, tasks=tasks)


def beside_the_same_code(scale):
    def s3(rate=None, delay=0.0):
        return Storage("S3", rate and round(rate * scale, 1) * 1e6, round(delay * scale, 3))

    def mount(rate):
        return Storage("MooseFS", round(rate * scale, 1) * 1e6)

    def seconds(value):
        return round(value * scale, 3)

    saving = {"code": {"loader": "dataset", "state": "random_bytes", "save": "bytes_save"}, "checkpoint": {"every": 30}}
    load = {"pattern": "model-load", "gpus": 1}
    load["code"] = {"state": "tensors", "save": "safetensors_save", "load": "safetensors_load"}
    return [
        _loads("dataset", DISK, readers=2),
        _loads("dataset_in_process", DISK, SPIN=seconds(0.015)),
        _loads("dataset", DISK, gpus=2, SLEEP=seconds(0.07)),
        _loads("dataset", DISK, readers=2, START="spawn", SLEEP=seconds(0.14)),
        _loads("dataset", DISK, steps=40, keys={"epochs": 2}, SPIN=seconds(0.06)),
        _loads("dataset", mount(5), readers=2),
        _loads("dataset", s3(delay=0.016), readers=2),
        _loads("dataset", s3(10), gpus=2, readers=2),
        _loads("dataset", s3(11, 0.002), gpus=2, tasks=2),
        _loads("dataset", s3(12), readers=2, keys=saving, MEGABYTES=8),
        _loads("hugging_face", DISK, readers=2, SLEEP=seconds(0.13)),
        _loads("hugging_face", s3(7, 0.005), readers=2),
        _loads("hugging_face", s3(14, 0.01), gpus=2),
        _loads("lance", DISK),
        _loads("lance", s3(16, 0.01), gpus=2),
        _loads("ray_data", DISK, SLEEP=seconds(0.02)),
        _loads("ray_data", s3(4), steps=160),
        _saves("tensors", "dcp_save", "dcp_load", s3(20), 32),
        _saves("tensors", "dcp_save", "dcp_load", s3(24, 0.004), 16, gpus=2, tasks=2),
        _saves("tensors", "dcp_async_save", None, s3(20), 16, gpus=2, interval=3.5),
        _saves("tensors", "dcp_save", "dcp_load", mount(30), 24, gpus=2),
        _saves("tensors", "torch_save", "torch_load", s3(30, 0.01), 24, gpus=2),
        _saves("arrays", "orbax_save", "orbax_restore", mount(25), 48),
        _saves("arrays", "orbax_async_save", None, mount(25), 40, interval=3.5),
        Case(mount(20), load, {"MEGABYTES": 48}),
    ]


def planted(scale):
    """Each case with the finding that names what was planted, or for a save with that limit's words."""

    def link(kind, rate):
        return Storage(kind, round(rate * scale, 1) * 1e6)

    def spin(seconds):
        return {"SPIN": round(seconds * scale, 3)}

    fast, slow_answers = Storage("S3"), Storage("S3", delay=round(0.022 * scale, 3))
    storage = [
        _loads("dataset", link("S3", 5), readers=3),
        _loads("dataset", link("S3", 9), gpus=2, readers=2),
        _loads("dataset", link("S3", 4), readers=2, **spin(0.02)),
        _loads("dataset", link("MooseFS", 4.5), readers=3),
        _loads("dataset_in_process", link("S3", 5)),
        _loads("hugging_face", link("S3", 4.5), readers=2),
        _loads("lance", link("S3", 8)),
    ]
    waits = [
        _loads("dataset", slow_answers, readers=2),
        _loads("dataset_in_process", slow_answers, steps=32),
        _loads("hugging_face", Storage("S3", stream_rate=round(4 * scale, 1) * 1e6)),
    ]
    cpu = [
        _loads("dataset", DISK, **spin(0.09)),
        _loads("dataset", fast, **spin(0.07)),
        _loads("dataset", link("S3", 14), **spin(0.1)),
        _loads("dataset", link("MooseFS", 30), **spin(0.08)),
        _loads("dataset_in_process", DISK, **spin(0.02)),
        _loads("hugging_face", fast, **spin(0.08)),
        _loads("lance", DISK, **spin(0.03)),
        _loads("ray_data", DISK, **spin(0.03)),
    ]
    host = [
        _loads("dataset", DISK, readers=6, **spin(0.18)),
        _loads("dataset", fast, gpus=2, readers=3, **spin(0.08)),
    ]
    return [
        *((case, "bandwidth-limit") for case in storage),
        *((case, "latency-bound") for case in waits),
        (_loads("dataset", Storage("S3", request_rate=round(90 * scale)), readers=3), "request-rate-limit"),
        *((case, "decode-bound") for case in cpu),
        *((case, "client-bound") for case in host),
        (_loads("dataset", fast, SLEEP=round(0.08 * scale, 3)), "unexplained-stall"),
        (_saves("tensors", "dcp_save", None, link("S3", 16), 24), "the storage's bandwidth"),
        (_saves("random_bytes", "squeezed_save", None, DISK, 24), "your code's own CPU"),
    ]
