"""Reasons to doubt the measurement itself."""

from iobench.analysis.findings.case import Case, Finding
from iobench.analysis.metrics import refill_time, resident_share
from iobench.core.units import counted, format_time

_MUCH_IN_RAM = 0.2
_FEWEST_STEPS, _FEWEST_REQUESTS = 10, 10
_LONG_EPOCH = 500


def page_cache(case: Case) -> Finding | None:
    run = case.run
    purposes = [channel[1:] for channel in run.channels("read") if channel.activity != "drain"]
    shares = {purpose: resident_share(run, [purpose]) or 0.0 for purpose in purposes}
    cached = [purpose for purpose, share in shares.items() if share >= _MUCH_IN_RAM]
    # A node-local tier in RAM is meant to be there.
    meant = {tier["name"] for tier in case.facts.get("tiers", []) if not tier["survives_node_loss"]}
    cached = [
        (activity, place)
        for activity, place in cached
        if not (place in meant and run.targets[place].get("kind") == "RAM")
    ]
    if cached:
        activity, place = max(cached, key=shares.__getitem__)
        in_ram = run.targets.get(place, {}).get("kind") == "RAM"
        restores = [f"tier.{place}.restore" for activity, place in cached if activity == "restore"]
        only_restores = len(restores) == len(cached)
        doubts = ["restore.", *restores] * bool(restores) + ["read."] * (not (only_restores and case.has_loader))
        doubts += ["gpu.", "cache.", "mlperf.", "job.", "model_load.", "shuffle.", "files."] * (not only_restores)
        return Finding(
            "page-cache",
            "RAM served the reads",
            f"{shares[activity, place]:.0%} of the data on {run.targets.get(place, {}).get('url', place)} was in this "
            "host's memory when reading began.",
            "This folder is in RAM: point the target at the storage that you mean to test."
            if in_ram
            else "Set `page_cache: evict` or `direct: true`, or use a dataset several times the size of RAM.",
            fixed_severity="warning",
            doubts=doubts,
        )
    if any(name.startswith("page_cache.unknown") for name, _ in run.measurement.sums):
        return Finding(
            "page-cache",
            "Whether RAM served the reads is unknown",
            "The kernel does not tell what it caches of files that this user cannot write, or on some mounts.",
            "Set `direct: true` to read past the page cache.",
        )
    return None


def short_epochs(case: Case) -> Finding | None:
    if not (case.has_loader and case.starved) or case.reader_load() > 0.9:
        return None
    refill = refill_time(case.run) / case.times.total
    if refill < 0.5 * case.waiting or case.facts["steps_per_epoch"] >= _LONG_EPOCH:
        return None
    return Finding(
        "too-short",
        "Epochs are so short that restarting the loader shows",
        f"An epoch has {counted(case.facts['steps_per_epoch'], 'step')}, and the waits for first batches took "
        f"{format_time(refill_time(case.run))} in all.",
        "Use more shards, or `steps` or `duration`, which read on from one epoch into the next.",
        waiting=case.waiting,
        fixed_severity="info",
    )


def too_short(case: Case) -> Finding | None:
    title = "The run is too short to trust"
    if case.has_loader:
        steps, ahead = case.times.steps, case.facts["readers"] * max(1, case.facts["prefetch"])
        if steps >= max(_FEWEST_STEPS, 3 * ahead):
            return None
        return Finding(
            "too-short",
            title,
            f"It had {counted(steps, 'step')}, and up to {ahead} batches can be fetched before the first, "
            "which flatters utilization.",
            f"Run at least {max(100, 10 * ahead)} steps: more shards, `steps` or `duration`.",
            fixed_severity="warning" if steps < _FEWEST_STEPS else "info",
        )
    requests = case.run.total(case.data_channels).requests
    if case.paced or requests >= _FEWEST_REQUESTS:
        return None
    evidence = f"It made {counted(requests, 'request')} in {format_time(case.metrics['elapsed'])}."
    return Finding("too-short", title, evidence, "Move more data, or set a `duration`.", fixed_severity="warning")
