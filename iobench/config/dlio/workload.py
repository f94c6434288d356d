"""Recognises a DLIO file and translates it. Values that depend on the GPUs or the dataset are filled in last."""

import contextlib
import re
from typing import Any

from iobench.base.section import plain_key
from iobench.base.units import counted, parse_count, parse_size
from iobench.config.dlio.reading import translate_dataset, translate_reader, translate_training
from iobench.config.dlio.saving import ListedSizes, translate_model, translate_saves
from iobench.config.dlio.translation import Translation, compact, flag, or_unset, positive
from iobench.config.document import YamlDocument, shown_key
from iobench.config.overrides import get, key_in

# Keys that DLIO has and no pattern does.
_OWN_KEYS = re.compile(
    r"(workflow|framework|(data_)?reader|train|evaluation|metric|storage)(\.|$)"
    r"|dataset\.(num_|record_|data_folder|parquet\.)"
    r"|model\.(num_layers|type|model_|optimiz(ation|er_datatype)|layer_parameters|parallelism|transformer)"
    r"|checkpoint\.(num_|checkpoint_|\w+_between_)"
)
_PLACES = re.compile(r"storage(\.|$)|dataset\.data_folder|checkpoint\.checkpoint_folder")


def is_dlio(data: Any) -> bool:
    """True for a workload file, also where it sits under `workload:` as in Hydra's saved configuration."""
    if not isinstance(data, dict) or key_in(data, "pattern") in data or key_in(data, "tests") in data:
        return False
    keys = [f"{key}.{inner}" for key, value in data.items() if isinstance(value, dict) for inner in value]
    return any(_OWN_KEYS.match(plain_key(key)) for key in keys) or is_dlio(get(data, "workload"))


def dlio_key(setting: str) -> str | None:
    """The key in the DLIO file that a `--set` names. None for a key of the pattern."""
    key = plain_key(setting).lstrip("+")
    return key.removeprefix("workload.") if key.startswith("workload.") or _OWN_KEYS.match(key) else None


def unwrap(document: YamlDocument) -> None:
    if isinstance(inner := get(document.data, "workload"), dict):
        document.data = {key: value for key, value in document.data.items() if value is not inner} | inner
        document.origins |= {keys[1:]: at for keys, at in document.origins.items() if keys[:1] == ("workload",)}


class DlioWorkload:
    """Override `pattern` as you would any document, and then call `complete`."""

    def __init__(self, source: YamlDocument) -> None:
        self._file = file = Translation(source)
        self.pattern = file.pattern
        self._sizes: ListedSizes | None = None
        self._step_limit = self._save_steps = self._first_save_epoch = self._save_epochs = 0
        trains, saves = file.take("workflow.train", flag, True), file.take("workflow.checkpoint", flag, False)
        only_saves = saves and not (trains and file.has_section("dataset"))
        file.put("pattern", "checkpoint" if only_saves else "training-read")
        file.carry("name", "name", str, "dlio")
        if only_saves:
            if trains:
                file.note("The file has no dataset, so it only saves checkpoints, whatever workflow.train says.")
            self._sizes = translate_model(file, "")
            translate_saves(file)
        elif trains:
            self._translate_training(saves)
        else:
            self._translate_generation()
        self._written_dataset = dict(self.pattern.data.get("dataset", {}))
        if saves:
            file.take_all(lambda key: key == "checkpoint.fsync")
            file.note("Every save is made durable, whatever checkpoint.fsync says; older saves are deleted (`keep`).")
        places = compact([shown_key(key) for key in file.take_all(_PLACES.match)])
        unused = f" Not used: {places}." if places else ""
        file.note(f"iobench writes its own data, under --target (default: ./iobench-data).{unused}")

    def _translate_training(self, saves: bool) -> None:
        file = self._file
        file.put("gpus", 1)
        translate_dataset(file)
        translate_reader(file)
        translate_training(file)
        self._step_limit = file.take("train.total_training_steps", or_unset(parse_count), 0)
        if not saves:
            return
        self._sizes = translate_model(file, "checkpoint.")
        file.put("checkpoint.restore", False, "checkpoint")
        self._save_steps = file.take("checkpoint.steps_between_checkpoints", or_unset(parse_count), 0)
        if not self._save_steps:
            self._first_save_epoch = file.take("checkpoint.checkpoint_after_epoch", positive, 1)
            self._save_epochs = file.take("checkpoint.epochs_between_checkpoints", positive, 1)

    def _translate_generation(self) -> None:
        file = self._file
        if not file.take("workflow.generate_data", flag, False):
            raise file.error("workflow", "this workload does nothing. Turn on train, checkpoint or generate_data")
        file.put("gpus", 1)
        translate_dataset(file)
        for key, value in {"order": "sequential", "batch_size": 1, "step_time": 0, "epochs": 1}.items():
            file.put(key, value)
        file.note("The file only generates data. iobench does that and reads it once; --keep leaves it for later runs.")

    def notes(self) -> list[str]:
        return [f"DLIO: {note}" for note in self._file.notes()]

    def complete(self) -> None:
        """Work out the run's length, the steps between saves and a checkpoint's size, unless they were set."""
        data = self.pattern.data
        gpus = _count(data, "gpus", 1)
        trains = get(data, "pattern") == "training-read"
        saves = get(data, "checkpoint") if trains else data
        has_size = any(get(saves, key) is not None for key in ("size", "size_per_gpu", "model"))
        if self._sizes and isinstance(saves, dict) and not has_size:
            saves["size"] = max(1, self._sizes.total(gpus or 1))
            if (job := self._sizes.job_gpus(gpus)) > gpus:
                self._file.note(f"The checkpoint is the share of {counted(gpus, 'GPU')} in a job of {job:,}.")
        if not trains:
            return
        self._scale_deviation(dataset := get(data, "dataset"))
        samples = _count(dataset, "shards", 0) * _count(dataset, "samples_per_shard", 1)
        per_epoch = samples // (gpus * _count(data, "batch_size", 32) or 1)
        epochs = _count(data, "epochs", 0)
        if epochs and 0 < self._step_limit < per_epoch:
            per_epoch = self._step_limit
            self._file.put("steps", epochs * per_epoch, "train.total_training_steps")
            self._file.note(
                f"train.total_training_steps ends each of {counted(epochs, 'epoch')} after {per_epoch:,} steps. "
                f"Here they are one pass of {epochs * per_epoch:,} steps."
            )
        if isinstance(saves, dict) and get(saves, "every") is None and (self._save_steps or self._save_epochs):
            # With too few samples for one step, the pattern's own check says so.
            self._schedule_saves(per_epoch or 1, _count(data, "steps", epochs * per_epoch))

    def _scale_deviation(self, dataset: Any) -> None:
        """Samples that were set to another size keep their relative spread."""
        size, stdev = map(self._written_dataset.get, ("sample_size", "sample_size_stdev"))
        with contextlib.suppress(ValueError):
            new_size = parse_size(get(dataset, "sample_size"))
            if size and stdev and new_size != size and get(dataset, "sample_size_stdev") == stdev:
                dataset["sample_size_stdev"] = scaled = stdev * new_size // size
                self._file.note(f"dataset.sample_size_stdev follows the new sample size, to {scaled:,} bytes.")

    def _schedule_saves(self, per_epoch: int, steps: int) -> None:
        """`steps` is 0 where the clock ends the run."""
        file, first, apart = self._file, self._first_save_epoch, self._save_epochs
        every = self._save_steps or apart * per_epoch
        if 0 < steps < (self._save_steps or first * per_epoch):
            file.put("checkpoint", None)
            file.note(
                "The run ends before the first checkpoint, so none is saved; `--set checkpoint.every=N` adds some."
            )
            return
        if first != apart:
            # A pattern saves at even gaps, so the number of saves is kept and their places move.
            every = steps // ((steps // per_epoch - first) // apart + 1) if steps else every
            file.note(
                f"The saves after epoch {first} and then every {apart} become one every {counted(every, 'step')}."
            )
        elif self._save_steps and per_epoch % every and not 0 < steps <= per_epoch:
            file.note("checkpoint.steps_between_checkpoints counts on across epochs, where DLIO starts again in each.")
        file.put("checkpoint.every", every, "checkpoint")


def _count(mapping: Any, key: str, default: int) -> int:
    """A bad value counts as missing here, and is reported when the pattern is checked."""
    try:
        return parse_count(get(mapping, key))
    except ValueError:
        return default
