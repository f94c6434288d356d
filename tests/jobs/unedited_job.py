"""Training jobs that know nothing of iobench, and time themselves. The argument is JSON with the keys of `Settings`.

Each rank prints a line of JSON: its steps, and its share of compute from the first step's start to the last one's end.
"""

import contextlib
import json
import os
import random
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset, default_collate

RANK = int(os.environ.get("RANK", "0"))


@dataclass
class Settings:
    loop: str = "plain"
    # One of the functions under `read`, and for each rank its folder, bucket or seconds of sleep.
    read: str = "sleep"
    sources: list = field(default_factory=lambda: [0])
    files: int = 1
    steps: int = 40
    step_time: float = 0.05
    batch: int = 4
    workers: int = 2
    tensors: int = 1
    accumulate: int = 1
    validate_every: int = 0
    second_loader: bool = False
    optimizers: int = 1
    # torch, dcp or safetensors.
    save: str = ""
    save_every: int = 10
    save_size: int = 4_000_000
    # It makes this file once it has taken a step.
    ready: str = ""
    # It ends early once it has run for so long.
    seconds: float = 1e9


class Clock:
    def __init__(self):
        self.first, self.last, self.computing, self.saving, self.steps = None, 0.0, 0.0, 0.0, 0

    def begin(self):
        self.began = time.monotonic()
        self.first = self.first or self.began

    def end(self):
        self.last = time.monotonic()
        self.computing += self.last - self.began

    @contextlib.contextmanager
    def compute(self):
        self.begin()
        yield
        self.end()

    def report(self):
        seconds = self.last - self.first
        figures = {"steps": self.steps, "seconds": seconds, "utilization": self.computing / seconds}
        os.write(1, f"{json.dumps(figures | {'rank': RANK, 'saving': self.saving / seconds})}\n".encode())


@cache
def _client(kind, source, pid):
    if kind == "boto3":
        import boto3

        return boto3.Session().client("s3")
    if kind == "obstore":
        import obstore

        return obstore.store.S3Store(source, client_options={"allow_http": True}, region="us-east-1")
    import numpy

    return numpy.memmap(Path(source, "tokens"), numpy.uint8, "r")


def read(settings, index):
    source, name = settings.sources[RANK % len(settings.sources)], str(index % settings.files)
    if settings.read == "sleep":
        return time.sleep(source)
    if settings.read == "file":
        return Path(source, name).read_bytes()
    client = _client(settings.read, source, os.getpid())
    if settings.read == "boto3":
        return client.get_object(Bucket=source, Key=name)["Body"].read()
    if settings.read == "obstore":
        return client.get(name).bytes()
    start = random.Random(index).randrange(len(client) - 8192)
    return bytes(client[start : start + 8192])


class Samples(Dataset):
    def __init__(self, settings, batches, first=0):
        self.settings, self.count, self.first = settings, batches * settings.batch, first

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        read(self.settings, self.first + RANK * self.count + index)
        return {f"x{number or ''}": torch.ones(16) for number in range(self.settings.tensors)}


def loader_of(settings, batches, first=0):
    return DataLoader(Samples(settings, batches, first), settings.batch, num_workers=settings.workers)


def save(settings, state, path):
    if settings.save == "dcp":
        import torch.distributed.checkpoint as checkpoint

        checkpoint.save(state, checkpoint_id=path, no_dist=True)
    elif settings.save == "safetensors":
        from safetensors.torch import save_file

        save_file(state, path)
    else:
        torch.save(state, path)


def train_step(settings, clock, model, batch):
    with clock.compute():
        time.sleep(settings.step_time / settings.accumulate)
    # The wait for the other ranks would else be in the backward pass, where this clock could not leave it out.
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
    with clock.compute():
        model(batch["x"]).sum().backward()


def plain(settings, clock, folder):
    model = torch.nn.Linear(16, 2)
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for _ in range(settings.optimizers)]
    state = {f"layer{n}": torch.ones(settings.save_size // 800) for n in range(200)} if settings.save else {}
    if settings.save:
        save(settings, {"warm": torch.ones(1)}, f"{folder}/warm-up")
    count = settings.steps * settings.accumulate
    if settings.workers < 0:
        data = Samples(settings, count)
        batches = (
            default_collate([data[at * settings.batch + n] for n in range(settings.batch)]) for at in range(count)
        )
    else:
        batches = loader_of(settings, count)
    others = iter(loader_of(settings, count, 10**5)) if settings.second_loader else None
    validation = loader_of(settings, 6, 10**6) if settings.validate_every else None
    for number, batch in enumerate(batches, 1):
        if others:
            next(others)
        train_step(settings, clock, model, batch)
        if number % settings.accumulate:
            continue
        with clock.compute():
            for optimizer in optimizers:
                optimizer.step()
        clock.steps += 1
        for _ in validation if validation and clock.steps % settings.validate_every == 0 else ():
            with clock.compute():
                time.sleep(settings.step_time / 2)
        if settings.save and clock.steps % settings.save_every == 0 and RANK == 0:
            began = time.monotonic()
            save(settings, state, f"{folder}/step-{clock.steps}")
            clock.last = time.monotonic()
            clock.saving += clock.last - began
        if settings.ready and is_over(settings, clock):
            break


def is_over(settings, clock):
    """All ranks come to the same answer."""
    Path(settings.ready).touch()
    answer = torch.tensor(int(clock.last - clock.first > settings.seconds))
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(answer)
    return bool(answer)


class Sleeps(torch.nn.Module):
    def __init__(self, seconds):
        super().__init__()
        self.layer, self.seconds = torch.nn.Linear(16, 2), seconds

    def forward(self, x):
        time.sleep(self.seconds)
        return {"loss": self.layer(x).sum()}


def hugging_face(settings, clock, folder):
    import transformers

    class Timing(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            clock.begin()

        def on_step_end(self, *_, **__):
            clock.end()
            clock.steps += 1

    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=settings.batch,
        gradient_accumulation_steps=settings.accumulate,
        dataloader_num_workers=settings.workers,
        num_train_epochs=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    data = Samples(settings, settings.steps * settings.accumulate)
    model = Sleeps(settings.step_time / settings.accumulate)
    transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Timing()]).train()


def lightning(settings, clock, folder):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Sleeps(settings.step_time / settings.accumulate)

        def training_step(self, batch):
            return self.model(batch["x"])["loss"]

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

        def on_train_batch_start(self, *_):
            clock.begin()

        def on_train_batch_end(self, *_):
            clock.end()
            self.trainer.should_stop = bool(settings.ready) and is_over(settings, clock)

        on_validation_batch_start, on_validation_batch_end = on_train_batch_start, on_train_batch_end

    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(
        max_epochs=1,
        accumulate_grad_batches=settings.accumulate,
        val_check_interval=settings.validate_every * settings.accumulate or None,
        num_sanity_val_steps=0,
        default_root_dir=folder,
        **quiet,
    )
    validation = loader_of(settings, 6, 10**6) if settings.validate_every else None
    trainer.fit(Module(), loader_of(settings, settings.steps * settings.accumulate), validation)
    clock.steps = trainer.global_step


if __name__ == "__main__":
    torch.set_num_threads(1)
    given, own_clock = Settings(**json.loads(sys.argv[1])), Clock()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        globals()[given.loop](given, own_clock, scratch)
    own_clock.report()
