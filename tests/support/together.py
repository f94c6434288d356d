"""Jobs for `together`."""

from tests.support.workloads import SMALL, paced, small


def loader(steps=200, gpus=1):
    """Each GPU needs 4 MB/s."""
    keys = paced(None, gpus, steps)
    del keys["target"]
    return keys


def jobs(alone=False, starts=None, **runs):
    listed = [{"name": name, "run": run, "start": (starts or {}).get(name, 0)} for name, run in runs.items()]
    return {"pattern": "together", "alone": alone, "jobs": listed}


def weights(size, **keys):
    return {"pattern": "model-load", "size": size, "request_size": 200_000, "readers": 2} | keys


def neighbours(summary):
    return {one["member"]: one for one in summary["findings"] if one["id"] == "noisy-neighbour"}


MIXED = jobs(True, {"save": "200ms"}, train=small("training-read"), save=small("checkpoint"))


def assert_whole(found):
    for job, pattern in (("train", "training-read"), ("save", "checkpoint")):
        for scope in (f"jobs.{job}", f"jobs.{job}.alone"):
            assert (found[f"{scope}.read.bytes"], found[f"{scope}.write.bytes"]) == SMALL[pattern][1:]
    assert found["read.bytes"] == SMALL["training-read"][1] + SMALL["checkpoint"][1]
