"""`training-read.yaml` for a job whose loader library was recognised."""

from statistics import median

from iobench.base.units import KIB, MIB, ceil_div
from iobench.profiler.profile import Profile
from iobench.profiler.tracing.job_state import LoaderSettings

# What is assumed where the profile shows nothing better.
_SAMPLE, _SHARD, _BATCH = 128 * KIB, 64 * MIB, 32
_NO_DATA_LOADER = LoaderSettings(workers=0, batch_size=0, prefetch=0)
_ONLY_ON_S3 = ("webdataset-s3fs", "s3torchconnector")
# Smaller files, against the mean, are an index or a configuration.
_SIDE_FILE = 1 / 16


def step_time(profile: Profile, steps: int) -> tuple[float, str]:
    """The seconds that a step computes, and where that figure comes from."""
    paced = profile.steps.values()
    if not paced:
        return max(0.0, profile.think_seconds_reading / steps), "assumed: the job's think time, spread evenly"
    busy = sum(one.times.seconds - one.data_stall - one.checkpoint_stall for one in paced)
    origin = "the mean step, with waits that were not seen" if any(profile.unseen) else "the mean step, less its stalls"
    return max(0.0, busy / sum(one.times.requests for one in paced)), origin


def _shard_size(profile: Profile, library: str, sample: int) -> tuple[float, str]:
    if library == "s3torchconnector":
        return sample, "an object for each sample"
    survey, unattributed = profile.survey, profile.network.total("read")
    sizes = profile.downloads.sizes or survey.sizes[survey.is_input].tolist()
    if sizes and sum(sizes) > unattributed / 2:
        least = _SIDE_FILE * sum(sizes) / len(sizes)
        return median(size for size in sizes if size >= least), "from the sizes of the job's files"
    if library == "webdataset" and unattributed:
        # It opens a connection for each shard.
        store = max(profile.network.peers, key=lambda peer: peer.received)
        return store.received / store.connections, "from the bytes on each connection"
    return _SHARD, "assumed"


def library_pattern(profile: Profile, library: str) -> str:
    ranks, total = len(profile.ranks), int(profile.metrics["read.bytes"])
    loader = profile.seen.loader or _NO_DATA_LOADER
    batch = loader.batch_size or _BATCH
    steps = int(profile.metrics.get("steps", 0))
    sample, sample_origin = _SAMPLE, "assumed"
    if steps and total:
        sample = max(1, total // (steps * ranks * batch))
        sample_origin = "the bytes read over the samples used, which is right for one whole epoch"
    steps = steps or max(1, total // (sample * ranks * batch))
    shard, shard_origin = _shard_size(profile, library, sample)
    per_shard = max(1, round(shard / sample))
    seconds, origin = step_time(profile, steps)
    lines = [
        "# A model of the profiled job's loader, to edit. For its true shape, replace the dataset's keys with `url`.",
        "pattern: training-read",
        f"library: {library}",
        *["target: null://  # give --target s3://BUCKET/PREFIX"] * (library in _ONLY_ON_S3),
        f"gpus: {ranks}",
        "dataset:",
        f"  shards: {ranks * ceil_div(steps * batch, per_shard)}",
        f"  samples_per_shard: {per_shard}  # {shard_origin}",
        f"  sample_size: {sample}  # {sample_origin}",
        f"batch_size: {batch}  # {'as in its first DataLoader' if loader.batch_size else 'assumed'}",
        f"step_time: {seconds:.6f}  # {origin}",
        f"readers: {max(1, loader.workers)}",
        f"prefetch: {loader.prefetch}",
        f"steps: {steps}",
    ]
    return "\n".join(lines) + "\n"
