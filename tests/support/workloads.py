"""Small patterns whose bytes are known by hand."""

MB, MIB = 10**6, 2**20
COMMON = {"gpus": 3, "verify": "full", "probes": False}
# Pattern, bytes read, bytes written.
SMALL = {
    "training-read": (
        {
            "dataset": {"shards": 6, "samples_per_shard": 20, "sample_size": 10_000},
            "request_size": "64KiB",
            "batch_size": 4,
            "step_time": "5ms",
            "epochs": 2,
        },
        2_400_000,
        0,
    ),
    "checkpoint": (
        {"size_per_gpu": 6_000_001, "count": 3, "interval": "10ms", "keep": 1, "layout": "shared-file"},
        18_000_003,
        54_000_009,
    ),
    "shuffle": (
        {"size_per_gpu": 100_001, "partitions_per_gpu": 2, "rounds": 2, "layout": "file-per-partition"},
        600_006,
        600_006,
    ),
    "throughput": ({"objects": 5, "object_size": 1_000_001, "request_size": "64KiB", "access": "random"}, 5_000_005, 0),
    "small-files": ({"files": 30, "file_size": 1000, "missing_share": 0.25, "files_per_folder": 7}, 30_000, 30_000),
    "model-load": ({"size": 3_000_001, "request_size": "256KiB"}, 9_000_003, 0),
}


def small(name, **keys):
    return {"pattern": name} | COMMON | SMALL[name][0] | keys


def loader(gpus, shards, **keys):
    """Each GPU takes 10 MB/s, in requests of 1 MB. A shard has 100 MB."""
    dataset = {"shards": shards, "samples_per_shard": 1000, "sample_size": "100kB"}
    steps = {"request_size": "1MB", "batch_size": 10, "step_time": "100ms"}
    return {"pattern": "training-read", "gpus": gpus, "dataset": dataset} | steps | keys


def moved(metrics):
    return metrics["read.bytes"], metrics["write.bytes"]


def paced(target, gpus=2, steps=80, **keys):
    """Each GPU needs 4 MB/s: one 200 kB request for each 50 ms step."""
    dataset = {"shards": gpus * 4, "samples_per_shard": steps // 4, "sample_size": 200_000}
    loader = {"request_size": 200_000, "batch_size": 1, "step_time": "50ms", "readers": 2, "probes": False}
    return {"pattern": "training-read", "gpus": gpus, "target": target, "dataset": dataset} | loader | keys


def streaming(target, **keys):
    """One shard, which is far larger than the sockets' buffers."""
    dataset = {"shards": 1, "samples_per_shard": 40, "sample_size": MB, "format": "raw"}
    usual = {"batch_size": 1, "step_time": "1ms", "readers": 1, "processes": 1, "verify": "full", "probes": False}
    return {"pattern": "training-read", "library": "webdataset", "dataset": dataset, "target": target} | usual | keys


SAMPLES = {"pattern": "training-read", "order": "random-samples", "batch_size": 8, "step_time": 0, "probes": False}
SAMPLES["dataset"] = {"shards": 4, "samples_per_shard": 200, "sample_size": 4096}
SAVE = {"pattern": "checkpoint", "size_per_gpu": "11MiB", "count": 1, "interval": 0, "processes": 1, "probes": False}
BLOCKS = {"pattern": "throughput", "object_size": "4MiB", "request_size": "4KiB", "probes": False}
