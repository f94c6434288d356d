"""What the checks' outcomes mean: the metrics, the finding and the table."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import OneHost
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.run import Run
from iobench.base.units import counted, format_time
from iobench.patterns.consistency.ledger import ONLY_ON_FOLDERS, ConsistencyCheck, Outcome, outcome_of
from iobench.results.document import Badge, Bullets, Cell, ReportSection, Table
from iobench.results.metric import Metric

DEFINITIONS = {
    "consistency.violations": Metric("count", "lower", title="Violations"),
    "consistency.visibility_max": Metric("seconds", "lower", title="Longest until a change was seen"),
    "consistency.checks": Metric("count"),
    "consistency.not_offered": Metric("count", "lower", headline=False),
}
# Mount options, with their values, that keep a kind of lock on its own host: NFS's and Lustre's.
_LOCAL_LOCKS = {
    ConsistencyCheck.FLOCK: (("nolock", ""), ("local_lock", "all"), ("local_lock", "flock"), ("localflock", "")),
    ConsistencyCheck.FCNTL: (("nolock", ""), ("local_lock", "all"), ("local_lock", "posix"), ("localflock", "")),
}


def _outcome(run: Run, check: ConsistencyCheck) -> Outcome:
    outcome, target = outcome_of(run, check), run.main_target
    options = (target.mount_options if target else None) or {}
    for name, value in _LOCAL_LOCKS.get(check, ()) if outcome.violations else ():
        if options.get(name) == value:
            option = f"{name}={value}" if value else name
            return Outcome(0, 0, 0.0, "", f"The mount option {option} keeps each lock on its own host.")
    return outcome


def _outcomes(run: Run) -> dict[ConsistencyCheck, Outcome]:
    return {check: _outcome(run, check) for check in ConsistencyCheck}


def metrics(run: Run) -> dict[str, float]:
    outcomes = _outcomes(run).values()
    tries = sum(one.tries for one in outcomes)
    if not tries:
        return {}
    return {
        "consistency.violations": sum(one.violations for one in outcomes),
        "consistency.visibility_max": max(one.delay for one in outcomes),
        "consistency.checks": tries,
        "consistency.not_offered": sum(bool(one.refusal) for one in outcomes),
    }


def _listed(checks: list[ConsistencyCheck]) -> str:
    return ", ".join(check[0].lower() + check[1:] for check in checks)


def inconsistent(case: Case) -> Finding | None:
    wrong = {check: one for check, one in _outcomes(case.run).items() if one.violations}
    if not wrong:
        return None
    worst = max(wrong.values(), key=lambda one: one.delay)
    remedy = "Ask the provider what the store promises, and whether a gateway or a cache lies in front of it."
    if case.run.main_target and case.run.main_target.mount_point:
        remedy = (
            "Check the mount's caches of names, attributes and data, and its options for locks. On NFS those are "
            "`lookupcache`, `actimeo` and `local_lock`."
        )
    return Finding(
        "inconsistent",
        "GPUs do not all see the same storage",
        f"These went wrong: {_listed(list(wrong))}. For example, {worst.example}",
        f"{remedy} Until then, do not let one host rely on another's checkpoint, marker or lock.",
        fixed_severity="critical",
    )


def _has_one_view(run: Run) -> bool:
    """All GPUs of a host share its kernel's caches of a mount, and any cache that a provider keeps on it."""
    target = run.main_target
    is_cached_on_the_host = bool(target and target.shared and (target.mount_point or target.hidden_cache))
    return is_cached_on_the_host and len(set(run.hosts)) == 1


@in_turn(Turn.TOO_SHORT)
def on_one_host(case: Case) -> Finding | None:
    doubts = ("consistency.violations", "consistency.visibility_max", "consistency.not_offered")
    if not (_has_one_view(case.run) and any(clause.name in doubts for clause in case.run.requirements)):
        return None
    return OneHost(
        "Consistency between hosts was not tested",
        "All GPUs were on one host, which sees its own changes whatever other hosts would see.",
        "Run it on two hosts or more.",
        fixed_severity="warning",
        doubts=doubts,
    )


def headline(run: Run) -> list[str]:
    if "consistency.checks" not in run.metrics:
        return ["The run ended before any check had."]
    violations, delay = int(run.metrics["consistency.violations"]), run.metrics["consistency.visibility_max"]
    between = f"{counted(run.gpus, 'GPU')} on {counted(len(set(run.hosts)), 'host')}"
    found = counted(violations, "violation") if violations else "no violation"
    lines = [f"{run.shown('consistency.checks')} checks between {between} found {found}."]
    if delay:
        lines.append(f"A change stayed unseen for up to {format_time(delay)}.")
    if refused := [check for check, one in _outcomes(run).items() if one.refusal]:
        lines.append(f"The storage does not offer these: {_listed(refused)}.")
    if _has_one_view(run):
        lines.append("One host has one view of this storage, so run this on two hosts to test what they share.")
    return lines


def _verdict(check: ConsistencyCheck, outcome: Outcome) -> Cell:
    if outcome.violations:
        return Badge("wrong", "bad")
    if outcome.refusal:
        return Badge("not offered", "doubt")
    if outcome.tries:
        return Badge("sound", "good")
    return "only for folders" if check in ONLY_ON_FOLDERS else "not checked"


def section(run: Run) -> ReportSection:
    outcomes = _outcomes(run)
    rows: list[list[Cell]] = [
        [
            check,
            _verdict(check, one),
            f"{one.tries:,}",
            f"{one.violations:,}",
            format_time(one.delay) if one.delay else "–",
        ]
        for check, one in outcomes.items()
    ]
    remarks = [
        f"{check}: {one.example or one.refusal}" for check, one in outcomes.items() if one.example or one.refusal
    ]
    table = Table(["Check", "Result", "Tries", "Violations", "Longest unseen"], rows)
    return ReportSection("Consistency", [table, Bullets(remarks)])
