"""A result's verdict, and the sentences about the job that go with it."""

from collections.abc import Mapping

from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.base.units import counted, format_money, format_share, format_time
from iobench.results.document import Badge, Tone
from iobench.results.parts import ReportedFinding, TargetFacts, TierChoice
from iobench.results.summary import ContractSummary, Summary

_TONES: dict[str, Tone] = {
    "pass": "good",
    **dict.fromkeys(("fail", "failed", "critical"), "bad"),
    **dict.fromkeys(("inconclusive", "interrupted", "warning"), "doubt"),
}


def badge(word: str) -> Badge:
    return Badge(word, _TONES.get(word, "plain"))


def is_inconclusive_profile(summary: Summary) -> bool:
    """Without its steps and their waits, a profile cannot clear a job."""
    return summary.kind == "profile" and "gpu.utilization" not in summary.metrics


def verdict_of(summary: Summary) -> Badge:
    if summary.is_running:
        return Badge("Still running", "doubt")
    if not summary.is_complete:
        return Badge("Did not finish", "bad")
    if is_inconclusive_profile(summary):
        return Badge("Inconclusive", "doubt")
    words: set[str] = {check.verdict for check in summary.checks}
    if isinstance(summary, ContractSummary) and summary.skipped and words <= {"pass"}:
        return Badge("Pass, in part", "doubt")
    words = words or {finding.severity for finding in summary.findings}
    for word in ("fail", "inconclusive", "pass", "critical", "warning"):
        if word in words:
            return Badge(word.capitalize(), _TONES[word])
    if summary.problems:
        return Badge("See the notes", "doubt")
    return Badge("No warnings", "good") if summary.kind == "run" else Badge("Complete", "plain")


def exit_code(summary: Summary) -> int:
    """For a command that was not interrupted."""
    if not summary.is_complete or summary.left_behind:
        return 3
    return int(any(check.verdict != "pass" for check in summary.checks))


def job_line(metrics: Mapping[str, float]) -> str | None:
    parts = []
    if "job.mfu" in metrics:
        parts.append(f"MFU {format_share(metrics['job.mfu'])}")
    if "job.goodput" in metrics:
        parts.append(
            f"goodput {format_share(metrics['job.goodput'])} saving every {format_time(metrics['job.interval'])}"
        )
    return f"Modelled for the job: {', '.join(parts)}." if parts else None


def choice_text(choice: TierChoice, mode: str = "") -> str:
    """One tier choice of the goodput model, with its intervals."""
    first, *later = choice.tiers
    if not choice.survives_node_loss:
        return f"{first} alone, which loses all work with a node"
    text = f"save to {first}{mode} every {format_time(choice.interval)}"
    if choice.replicas:
        return f"{text}, with {counted(choice.replicas, 'replica')}"
    drained = "every save" if choice.drain_every == 1 else f"one save in {choice.drain_every}"
    return f"{text}, and drain {drained} to {later[0]}" if later else text


def cost_text(finding: ReportedFinding, currency: str | None) -> str:
    measured = f"{format_share(finding.gpu_time_lost)} of GPU time" if finding.gpu_time_lost else ""
    if finding.id == ClientBound.id:
        # A stored result may have put a price on iobench's own time.
        return measured
    modelled = []
    if finding.mfu_points_lost:
        modelled.append(f"{finding.mfu_points_lost:.1f} MFU points")
    if finding.cost_per_day:
        modelled.append(f"{format_money(finding.cost_per_day, currency)} a day")
    if finding.job_interval:
        figures = ", ".join(filter(None, [measured, *modelled]))
        return figures and f"{figures} (modelled for the job, saving every {format_time(finding.job_interval)})"
    return f"{measured} (modelled for the job: {', '.join(modelled)})" if modelled else measured


def change_text(finding: ReportedFinding, with_source: bool = True) -> str:
    change = finding.change
    if change is None:
        return ""
    flags = " ".join(f"--set {key}={str(value).lower()}" for key, value in change.set.items())
    how = " (measured in a probe)" if change.measured else " (modelled)"
    where = " at this run's interval" if finding.job_interval else ""
    return f"`{flags}` gives {format_share(change.utilization)} utilization{where}{how * with_source}."


def target_text(target: TargetFacts, by_users_code: bool = False) -> str:
    """The user's code has a client of its own."""
    client = [f"{target.client} client", "O_DIRECT" if target.direct else None]
    how = [target.kind] if by_users_code else [target.kind, *client]
    return f"{target.url} ({', '.join(filter(None, how))})"
