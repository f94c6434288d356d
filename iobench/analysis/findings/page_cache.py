"""Whether RAM served reads that were meant for the storage."""

from iobench.analysis.findings.case import MUCH_IN_RAM, Case, Finding
from iobench.analysis.metrics import resident_share


def from_ram(case: Case) -> Finding | None:
    run = case.run
    purposes = [channel[1:] for channel in run.channels("read") if channel.activity != "drain"]
    shares = {purpose: resident_share(run, [purpose]) or 0.0 for purpose in purposes}
    cached = [purpose for purpose, share in shares.items() if share >= MUCH_IN_RAM]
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
    if case.reread_share >= MUCH_IN_RAM:
        return Finding(
            "page-cache",
            "RAM served the reads of bytes that the host had read before",
            f"That was {case.reread_share:.0%} of all bytes read. A real job would gain as much, so the times hold, "
            "but the read rate and latency are not the storage's.",
            "Set `direct: true` to send every read to the storage.",
            doubts=["read."],
        )
    if any(name.startswith("page_cache.unknown") for name, _ in run.measurement.sums):
        return Finding(
            "page-cache",
            "Whether RAM served the reads is unknown",
            "The kernel does not tell what it caches of files that this user cannot write, or on some mounts.",
            "Set `direct: true` to read past the page cache.",
        )
    return None
