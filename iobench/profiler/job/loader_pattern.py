"""`training-read.yaml`: a short model of the job's loader."""

from dataclasses import dataclass, field

from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.base.units import GIB, KIB, MIB, ceil_div
from iobench.profiler.job.profile import WELL_COVERED, Profile
from iobench.results.host_profile import LoaderFacts

# What is assumed where the profile shows nothing better.
_SAMPLE, _SHARD, _BATCH = 128 * KIB, 64 * MIB, 32
# Without steps, any batch size gives the same demand.
_BATCH_OF_READS, _FEWEST_SAMPLES, _MOST_READERS = 8, 16, 4096
_OBJECT_A_SAMPLE = ("s3torchconnector", "s3fs", "boto3")
_ONLY_ON_S3 = ("webdataset-s3fs", *_OBJECT_A_SAMPLE)
# By library, the settings that the hook reports.
_SETTINGS = {
    "webdataset": ("shuffle_buffer",),
    "webdataset-s3fs": ("shuffle_buffer", "block_size"),
    "hf-datasets": ("shuffle_buffer", "block_size"),
    "mosaic-streaming": ("predownload", "shuffle"),
    "litdata": ("max_pre_download",),
}
# A map-style dataset reads one object for each sample, within this share. Its workers also read ahead.
_ONE_FOR_EACH = 0.5
# Readers that spend this share of their time on work of their own may be what holds the job up.
_MOSTLY = 0.5
_NO_STEP_TIME = "step_time:  # not known: give the time that one step computes, without its waits, such as 120ms"


@dataclass
class _Dataset:
    shards: int
    per_shard: int
    sample: int
    origin: str


@dataclass
class _Model:
    """The loader of one rank."""

    profile: Profile
    loader: LoaderFacts
    # Of all hosts together.
    totals: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        names = ("files", "file_bytes", "bytes_read", "downloads", "download_bytes", "reads_in_flight")
        self.totals = {name: sum(getattr(host.loader, name) for host in self.profile.hosts) for name in names}
        self.ranks, self.steps = len(self.profile.ranks), int(self.profile.metrics.get("steps", 0))
        self.batch = self.loader.batch_size or self.loader.settings.get("batch_size") or _BATCH
        timing = self.profile.timing
        self.batches_a_step = timing.batches_a_step if timing and self.loader.batches else 1
        # The samples that all ranks took: in all, and in their longest epoch.
        self.taken = (self.loader.batches or self.steps) * self.batch * self.ranks
        self.in_an_epoch = self.loader.longest_epoch * self.batch * self.ranks or self.taken

    @property
    def whole_epochs(self) -> int:
        """0 unless the job ended with an epoch."""
        epochs, rest = divmod(self.loader.batches, self.loader.longest_epoch or 1)
        return epochs if not rest and (self.loader.has_ended or epochs > 1) else 0

    @property
    def library(self) -> str | None:
        run = self.profile.run
        reads, look_ups = (run.total(run.flows(operation, place="s3")) for operation in ("read", "stat"))
        is_map_style = self.loader.batches and abs(reads.requests - self.taken) <= _ONE_FOR_EACH * self.taken
        if self.profile.library or not is_map_style or reads.bytes < WELL_COVERED * run.metrics["read.bytes"]:
            return self.profile.library
        return "s3fs" if look_ups.requests >= reads.requests / 2 else "boto3"

    def _objects(self, total: int) -> _Dataset:
        reads = self.profile.run.requests("read")
        if reads.bytes >= WELL_COVERED * total:
            return _Dataset(self.in_an_epoch, 1, round(reads.mean_size), "the mean object")
        ahead = 0 if self.whole_epochs else (self.loader.workers or 0) * self.loader.prefetch * self.batch * self.ranks
        return _Dataset(self.in_an_epoch, 1, total // (self.taken + ahead), "the bytes read, over the samples")

    def _shard_size(self) -> float:
        for count, size in (("downloads", "download_bytes"), ("files", "file_bytes")):
            if self.totals[size] > self.profile.bytes_by("sockets") / 2:
                return self.totals[size] / self.totals[count]
        if self.library == "webdataset" and (peers := self.profile.figures.peers):
            # It opens a connection for each shard.
            store = max(peers, key=lambda peer: peer.received)
            return store.received / store.connections or _SHARD
        return _SHARD

    def dataset(self, library: str) -> _Dataset:
        total, settings = int(self.profile.metrics["read.bytes"]), self.loader.settings
        if not (total and self.taken):
            return _Dataset(max(self.ranks, total // _SHARD), _SHARD // _SAMPLE, _SAMPLE, "assumed")
        if library in _OBJECT_A_SAMPLE:
            return self._objects(total)
        shard = self._shard_size()
        if settings.get("shards") and settings.get("samples") and self.totals["downloads"]:
            per_shard = max(1, round(settings["samples"] / settings["shards"]))
            return _Dataset(settings["shards"], per_shard, round(shard / per_shard), "from the library's index")
        sample = max(1, total // self.taken)
        if self.whole_epochs:
            shards = max(self.ranks, round(sample * self.in_an_epoch / shard))
            return _Dataset(shards, ceil_div(self.in_an_epoch, shards), sample, "the bytes read, over the samples")
        per_shard = max(1, round(shard / sample))
        origin = "the bytes read, over the samples; too high by what was read ahead and never used"
        return _Dataset(self.ranks * ceil_div(self.in_an_epoch // self.ranks, per_shard), per_shard, sample, origin)

    def decode_time(self, samples: float, library: str | None) -> float:
        """The readers' own work on each of all the samples, where it may be what starved the job."""
        profile, timing = self.profile, self.profile.timing
        if not (timing and samples and profile.has_all_waits) or timing.shares.waiting < NOTABLE:
            return 0.0
        is_known = profile.metrics.get("profile.coverage", 0) >= WELL_COVERED and library in (None, *_OBJECT_A_SAMPLE)
        outside_requests = 1 - profile.share_of_stalls("in_requests", "readers_in_requests")
        share = outside_requests if is_known else profile.share_of_stalls(None, "readers_on_cpu")
        readers = self.loader.workers or timing.shares.data
        return share * readers * self.ranks * timing.seconds / samples if share >= _MOSTLY else 0.0


def _step_time(profile: Profile) -> str:
    """A guess would hold the job's own stalls, and the pattern would then clear any storage."""
    seconds = profile.metrics.get("profile.step_time")
    return _NO_STEP_TIME if seconds is None else f"step_time: {seconds:.6f}  # measured, without its waits"


def _decoding(seconds: float) -> list[str]:
    return [f"decode_time: {seconds:.6f}  # the readers' own work on a sample"] if seconds else []


def _with_library(model: _Model, library: str) -> list[str]:
    loader, data, accumulated = model.loader, model.dataset(library), model.batches_a_step
    decode_time = model.decode_time(model.taken, library)
    settings: dict[str, object] = {name: loader.settings.get(name) for name in _SETTINGS.get(library, ())}
    settings = {name: "true" if name == "shuffle" else value for name, value in settings.items() if value}
    settings |= {"cpu_scale": 0} if decode_time else {}
    named = ", ".join(f"{name}: {value}" for name, value in {"name": library, **settings}.items())
    origin = "as in its DataLoader" if loader.batch_size or "batch_size" in loader.settings else "assumed"
    origin += f", times the {accumulated} batches of a step" * (accumulated > 1)
    steps = model.steps or max(1, data.shards * data.per_shard // (model.ranks * model.batch))
    return [
        "# A model of the profiled job's loader, to edit. For its true shape, replace the dataset's keys with `url`.",
        "pattern: training-read",
        f"library: {{{named}}}" if settings else f"library: {library}",
        *["target: null://  # give --target s3://BUCKET/PREFIX"] * (library in _ONLY_ON_S3),
        f"gpus: {model.ranks}",
        "dataset:",
        f"  shards: {data.shards}",
        f"  samples_per_shard: {data.per_shard}",
        f"  sample_size: {max(1, data.sample)}  # {data.origin}",
        f"batch_size: {model.batch * accumulated}  # {origin}",
        _step_time(model.profile),
        *_decoding(decode_time),
        f"readers: {max(1, loader.workers or 0)}",
        f"prefetch: {ceil_div(loader.prefetch, accumulated)}",
        f"epochs: {model.whole_epochs}" if model.whole_epochs > 1 else f"steps: {steps}",
    ]


def _of_requests(model: _Model) -> list[str]:
    profile, ranks, steps, loader = model.profile, model.ranks, model.steps, model.loader
    files, total = model.totals["files"], model.totals["bytes_read"]
    if total < max(MIB, profile.metrics["read.bytes"] / 2):
        return []
    size, request = round(model.totals["file_bytes"] / files), round(profile.run.requests("read").mean_size)
    access = profile.figures.access["read"]
    is_random = access["random"].bytes >= access["sequential"].bytes
    whole_files = not is_random and size < GIB and total / size >= max(_FEWEST_SAMPLES, steps) * ranks
    sample = size if whole_files else max(1, min(size, request, total // max(1, steps * ranks)))
    samples, per_shard = total / sample / ranks, max(1, size // sample)
    if samples < _FEWEST_SAMPLES:
        return []
    batch = max(1, min(round(samples / steps) if steps else _BATCH_OF_READS, files * per_shard // ranks))
    readers = max(1, min(model.totals["reads_in_flight"] // ranks, _MOST_READERS))
    # A thread that reads for itself reads nothing ahead.
    shares = profile.timing.shares if profile.timing else None
    reads_itself = loader.workers == 0 or (shares is not None and shares.in_requests > _MOSTLY * shares.data)
    prefetch = 0 if reads_itself else ceil_div(loader.prefetch, model.batches_a_step) or None
    return [
        "# A model of the profiled job's loader, to edit. A sample here is a file or a read, not the job's own.",
        "pattern: training-read",
        f"gpus: {ranks}",
        "dataset:",
        f"  shards: {max(files, ceil_div(ranks, per_shard))}",
        f"  samples_per_shard: {per_shard}",
        f"  sample_size: {sample}",
        f"order: {'random-samples' if is_random else 'shuffled-shards'}",
        f"request_size: {max(request, sample)}",
        f"batch_size: {batch}",
        _step_time(profile),
        *_decoding(model.decode_time(samples * ranks, None)),
        f"readers: {readers}  # the reads that were in flight at the same time",
        *([] if prefetch is None else [f"prefetch: {prefetch}"]),
        f"steps: {steps or max(1, round(samples / batch))}",
    ]


def loader_pattern(profile: Profile) -> str:
    """Empty where the job read no dataset whose requests are known or imitated."""
    loaders = [host.loader for host in profile.hosts]
    model = _Model(profile, next((loader for loader in loaders if loader.batches), loaders[0]))
    lines = _with_library(model, library) if (library := model.library) else _of_requests(model)
    return "".join(f"{line}\n" for line in lines)
