"""Recipes and a job for `iobench explain`."""

from tests.support.files import sets

WARP = "warp: {benchmark: %s, params: {duration: 3s, concurrent: 16, objects: 32, obj: {size: 500KB}}}"
LOADER = {"pattern": "training-read", "gpus": 2, "readers": 2, "batch_size": 4, "step_time": "400ms", "steps": 20}
LOADER |= {"order": "random-samples", "dataset": {"shards": 8, "samples_per_shard": 20, "sample_size": "100KB"}}
QUICK = ["--duration", "0.2", *sets("fio.size=4m", "fio.numjobs=2", "fio.ramp_time=0")]


def rates(summary):
    return {rung["name"]: rung["throughput"] for rung in summary["rungs"] if rung["folder"]}
