"""The sentences that a profile opens with. Without evidence, the first says so, and what would give some."""

from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.analysis.headline import AT_LEAST_BUSY
from iobench.base.units import counted, format_rate, format_share, format_size, format_time, some_of
from iobench.profiler.job.profile import WELL_COVERED, Profile
from iobench.profiler.job.timing import Timing
from iobench.profiler.tracing.paths import EXCLUDED

_NO_STEPS = (
    "no steps were found, so the job may be starved. Name the function that ends a step with --step "
    "MODULE:FUNCTION, or call iobench.step() in each."
)
_STARTS_ELSEWHERE = (
    "no steps were found, since srun's tasks are not its children. Put iobench inside it, as in "
    "srun iobench profile --out FOLDER -- COMMAND."
)
_LAUNCHERS_OF_OTHERS = ("profile-srun", "profile-sbatch")


def _why_inconclusive(profile: Profile) -> str | None:
    if not profile.timing and profile.is_attached:
        cause = next(filter(None, (host.missing for host in profile.hosts)), "no Python thread was sampled")
        return f"the job's waits were not seen, since {cause}. Starting it under iobench profile would show them."
    if not profile.timing:
        return _STARTS_ELSEWHERE if profile.hosts[0].name in _LAUNCHERS_OF_OTHERS else _NO_STEPS
    if profile.missing_ranks:
        return (
            f"this profile has {profile.missing_ranks}, and cannot show their waits for the others. Profile every "
            "host, and join the results with iobench profile --merge FOLDER... --out FOLDER."
        )
    if without := profile.ranks_without_steps:
        return (
            f"no steps were found on rank {some_of(list(map(str, without)))}, for which the others may wait. Mark the "
            "steps on every rank, or on none."
        )
    unseen = profile.unseen_reading or profile.unseen_writing
    return unseen and f"the job's utilization is not known, since its training process {unseen.replace('`', '')}"


def _stepping(profile: Profile, timing: Timing) -> list[str]:
    shares, ranks = timing.shares, len(timing.tables)
    over = counted(timing.samples, "sample") if timing.is_sampled else counted(timing.steps, "step")
    over += f" on {counted(ranks, 'rank')}" * (ranks > 1)
    if profile.unseen_reading:
        return [] if timing.is_sampled else [f"It took {over}."]
    if not profile.has_all_waits:
        return [f"Over {over}, the job waited for its own data {format_share(shares.data)} of the time."]
    is_bound = profile.may_be_hidden and shares.busy < 1 - NOTABLE
    busy = f"{AT_LEAST_BUSY if is_bound else 'busy'} {format_share(shares.busy)}"
    error = f", give or take {100 * timing.sampling_error:.1f} points" if timing.is_sampled else ""
    of_others = f" ({format_share(shares.peer)} for another rank's)" * (shares.peer >= NOTABLE)
    lines = [
        f"Over {over}, the job was {busy} of the time{error}. It waited for data "
        f"{format_share(shares.waiting)}{of_others} and for saves {format_share(shares.saving)}."
    ]
    return lines + ["The waits are the host's, and the GPU may have had queued work during them."] * is_bound


def _moving(profile: Profile) -> list[str]:
    metrics = profile.metrics
    moved = [
        f"{verb} {format_size(metrics[f'{name}.bytes'])} at {format_rate(metrics.get(f'{name}.throughput', 0))}"
        for name, verb in (("read", "read"), ("write", "wrote"))
        if metrics[f"{name}.bytes"] or metrics.get(f"{name}.requests")
    ]
    hosts = len({host.host for host in profile.hosts})
    where = f" on {counted(hosts, 'host')}" * (hosts > 1)
    lines = [
        f"In {format_time(profile.elapsed)}{where}, it {' and '.join(moved) or 'moved no data that could be seen'}."
    ]
    if not moved and (excluded := profile.figures.set_apart.get(EXCLUDED)):
        lines.append(
            f"It made {counted(excluded.calls, 'call')} outside --include; check that path, which cannot be a glob."
        )
    if "profile.mapped_bytes" in metrics:
        about = "" if all(host.are_maps_whole for host in profile.hosts) else "an estimated "
        lines.append(
            f"Memory maps read {about}{format_size(metrics['profile.mapped_bytes'])} of that, and its threads spent "
            f"{format_time(metrics['profile.fault_time'])} in their page faults."
        )
    elif profile.is_traced and metrics.get("profile.coverage", 1) < WELL_COVERED:
        lines.append(f"Only {format_share(metrics['profile.coverage'])} of that traffic is known request by request.")
    return lines


def headline(profile: Profile) -> list[str]:
    metrics, reason = profile.metrics, _why_inconclusive(profile)
    lines = [f"Inconclusive: {reason}"] if reason else []
    lines += (_stepping(profile, profile.timing) if profile.timing else []) + _moving(profile)
    if not profile.is_traced and not profile.is_attached:
        lines.append("Without strace, its file requests, their latencies and a replay of them are missing.")
    if profile.library:
        lines.append(f"Its loader library is {profile.library}.")
    if "checkpoint.bytes" in metrics:
        bursts = counted(int(metrics["checkpoint.count"]), "burst")
        lines.append(f"It wrote {bursts} of {format_size(metrics['checkpoint.bytes'])} on average.")
    if profile.figures.exit_code:
        lines.append(f"It ended with exit code {profile.figures.exit_code}.")
    return lines
