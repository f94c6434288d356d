"""DLIO's dataset, reader and training loop, as the keys of `training-read`."""

import math

from iobench.base.units import (
    KIB,
    ceil_div,
    format_time,
    parse_count,
    parse_number,
    parse_share,
    parse_size,
    parse_time,
)
from iobench.config.dlio.translation import Translation, counts, flag, one_of, positive, word

_ELEMENT_BYTES = {"bool": 1} | {
    f"{kind}{bits}": bits // 8 for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)
}
_SHUFFLES = one_of("off", "false", "seed", "random")
_TIME, _PREPROCESSING = "train.computation_time", "reader.preprocess_time"
# TensorFlow's buffer, through which DLIO reads a TFRecord file unless `transfer_size` names another.
_TFRECORD_REQUEST = 256 * KIB
_PYTORCH_PREFETCH = 2
# The defaults of MLPerf Storage v3's Parquet readers. That on s3dlio joins row groups, and has a narrower window.
_ROWS_A_GROUP, _WINDOW, _JOINED_BY_S3DLIO, _WINDOW_OF_S3DLIO = 1024, 64, 8, 32
_STORAGE_OPTIONS = "storage.storage_options"


def translate_dataset(file: Translation) -> None:
    file.carry("dataset.num_files_train", "dataset.shards", positive, 8, tell_default=True)
    file.carry("dataset.num_samples_per_file", "dataset.samples_per_shard", positive, 1)
    if dimensions := file.take("dataset.record_dims", counts, ()):
        element = file.take("dataset.record_element_type", one_of(*_ELEMENT_BYTES), "uint8")
        size = math.prod(dimensions) * _ELEMENT_BYTES[element]
        file.put("dataset.sample_size", size, "dataset.record_dims")
    else:
        key = "dataset.record_length_bytes"
        size = file.carry(key, "dataset.sample_size", parse_size, 65536, tell_default=True)
        if "." in (written := file.peek(key, word, "")) and written.replace(".", "").isdigit():
            file.note(f"The sample size {written} is rounded to {size:,} bytes.")
    if stdev := file.take("dataset.record_length_bytes_stdev", parse_size, 0):
        if stdev > size:
            file.note(f"dataset.record_length_bytes_stdev is cut to the sample size, {size:,} bytes.")
        file.put("dataset.sample_size_stdev", min(stdev, size), "dataset.record_length_bytes_stdev")
    kind = file.take("dataset.format", word, "tfrecord")
    file.note(f"Files hold raw samples: the headers and decoding of dataset.format ({kind[:20]}) are left out.")


def translate_reader(file: Translation) -> None:
    loader = file.take("reader.data_loader", word, "tensorflow")
    has_a_window = loader == "pytorch" and file.peek("dataset.format", word, "") == "parquet"
    file.put("order", _order(file, is_by_index=not has_a_window and _is_by_index(file, loader)))
    if has_a_window:
        _translate_parquet(file)
    elif request := file.take("reader.transfer_size", parse_size, 0):
        file.put("request_size", request, "reader.transfer_size")
    elif file.peek("dataset.format", word, "tfrecord") == "tfrecord":
        file.put("request_size", _TFRECORD_REQUEST)
        file.note("TFRecord files are read in requests of 256 KiB, as DLIO does without reader.transfer_size.")
    _translate_preprocessing(file)
    file.carry("reader.batch_size", "batch_size", positive, 1, tell_default=True)
    threads = file.take("reader.read_threads", parse_count, 1)
    file.put("readers", max(1, threads), "reader.read_threads")
    if threads and has_a_window:
        file.put("prefetch", _PYTORCH_PREFETCH)
    elif threads:
        # DLIO shares its prefetch_size among the readers, and PyTorch takes 2 in place of none.
        ahead = ceil_div(file.take("reader.prefetch_size", parse_count, 2), threads)
        if not ahead and loader == "pytorch":
            ahead = _PYTORCH_PREFETCH
        file.put("prefetch", ahead, "reader.prefetch_size")
    else:
        file.put("prefetch", 0)
    if loader != "pytorch":
        file.note(f"reader.data_loader ({loader[:20]}) is modelled as PyTorch's DataLoader, with a reader a thread.")
    if file.take("reader.odirect", flag, False):
        file.put("target", {"url": "./iobench-data", "direct": True}, "reader.odirect")
        file.note("reader.odirect applies while the target is a folder.")


def _translate_parquet(file: Translation) -> None:
    rows = file.take("dataset.parquet.row_group_size", positive, _ROWS_A_GROUP, tell_default=True)
    if file.peek(f"{_STORAGE_OPTIONS}.storage_library", word, "") == "s3dlio":
        rows *= file.take(f"{_STORAGE_OPTIONS}.coalesce_rgs", positive, _JOINED_BY_S3DLIO)
        window = workers = file.take(f"{_STORAGE_OPTIONS}.prefetch_workers", positive, _WINDOW_OF_S3DLIO)
    else:
        window = file.take(f"{_STORAGE_OPTIONS}.prefetch_window", positive, _WINDOW)
        workers = file.take(f"{_STORAGE_OPTIONS}.prefetch_workers", positive, _WINDOW)
    settings = {"row_group_size": rows, "prefetch_window": window, "prefetch_workers": workers}
    file.put("library", {"name": "dlio-parquet", **settings}, "dataset.format")
    file.note(
        f"As in MLPerf Storage v3, each reader is {window:,} requests of {rows:,} rows ahead, and reads all columns."
    )


def _translate_preprocessing(file: Translation) -> None:
    if not (file.written_as(_PREPROCESSING) or file.has_section(_PREPROCESSING)):
        return
    mean, stdev = _distribution(file, _PREPROCESSING)[1:]
    if mean:
        file.put("decode_time", float(f"{mean:.9g}"), _PREPROCESSING)
    if stdev:
        file.note(f"Every sample takes the mean of {_PREPROCESSING}, {format_time(mean)}; its spread is left out.")


def _is_by_index(file: Translation, loader: str) -> bool:
    return file.take("reader.data_loader_sampler", word, "") == "index" or loader in ("pytorch", "dali")


def _order(file: Translation, is_by_index: bool) -> str:
    # A streaming loader shuffles samples in memory, which the storage never sees.
    seeks = is_by_index and file.peek("dataset.format", word, "tfrecord") != "tfrecord"
    files = file.take("reader.file_shuffle", _SHUFFLES, "off") in ("seed", "random")
    samples = seeks and file.take("reader.sample_shuffle", _SHUFFLES, "off") in ("seed", "random")
    if samples and file.peek("dataset.num_samples_per_file", positive, 1) > 1:
        return "random-samples"
    return "shuffled-shards" if files or samples else "sequential"


def translate_training(file: Translation) -> None:
    mean, stdev = _compute_time(file)
    file.put("step_time", mean, _TIME)
    if stdev:
        file.put("step_time_stdev", stdev, _TIME)
    file.carry("train.epochs", "epochs", positive, 1)
    if seed := file.take("train.seed", parse_count, 0):
        file.put("seed", seed, "train.seed")
    if mean:
        file.put("mlperf", True)
        if threshold := file.take("metric.au", parse_share, 0.0):
            file.put("require.mlperf.au", f">= {threshold * 100:.10g}%", "metric.au")


def _distribution(file: Translation, key: str) -> tuple[str, float, float]:
    """The kind, mean and standard deviation of one of DLIO's times."""

    def needed(name: str) -> float:
        if not file.written_as(f"{key}.{name}"):
            raise file.error(f"{key}.{name}", "this distribution needs the key. Add it")
        return file.take(f"{key}.{name}", parse_number, 0.0)

    kind = file.take(f"{key}.type", one_of("normal", "uniform", "gamma", "exponential", "poisson"), "normal")
    if kind == "normal":
        mean = needed("mean") if file.has_section(key) else file.take(key, parse_time, 0, tell_default=True)
        return kind, mean, file.take(f"{key}_stdev", parse_time, 0) or file.take(f"{key}.stdev", parse_time, 0)
    if kind == "uniform":
        mean, stdev = (needed("min") + needed("max")) / 2, abs(needed("max") - needed("min")) / math.sqrt(12)
    elif kind == "gamma":
        mean, stdev = needed("shape") * needed("scale"), math.sqrt(needed("shape")) * needed("scale")
    elif kind == "exponential":
        mean = stdev = needed("scale")
    else:
        mean, stdev = needed("lam"), math.sqrt(needed("lam"))
    return kind, mean, stdev


def _compute_time(file: Translation) -> tuple[float, float]:
    """The mean and standard deviation of a step's compute time."""
    kind, mean, stdev = _distribution(file, _TIME)
    if kind == "normal":
        return mean, stdev
    # A normal draw is cut off at zero, which would raise the mean of a wide one.
    spread = min(stdev, mean / 3)
    narrowed = f", narrowed from {format_time(stdev)} so that no step falls below zero" if spread < stdev else ""
    file.note(
        f"The {kind} compute time becomes a normal one with the same mean, {format_time(mean)}, "
        f"and a deviation of {format_time(spread)}{narrowed}."
    )
    return float(f"{mean:.9g}"), float(f"{spread:.9g}")
