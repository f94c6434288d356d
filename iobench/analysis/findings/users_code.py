"""What held back the user's own loader or load: the storage, the code's own CPU, or the trial's host."""

from collections.abc import Callable

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.code_limits import Cause, all_evidence
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import (
    BandwidthLimit,
    ClientBound,
    DecodeBound,
    LatencyBound,
    RequestRateLimit,
    Unexplained,
)
from iobench.analysis.hooks import Turn, in_turn

_FINDINGS: dict[Cause, tuple[Callable[..., Finding], str]] = {
    Cause.BANDWIDTH: (BandwidthLimit, "The storage's bandwidth is the limit"),
    Cause.REQUEST_RATE: (RequestRateLimit, "The storage's request rate is the limit"),
    Cause.LATENCY: (LatencyBound, "Your code waits for the storage, which has room for more"),
    Cause.CPU: (DecodeBound, "Your code's own CPU is the limit, not the storage"),
    Cause.HOST: (ClientBound, "The trial's host has too few cores for your code"),
    Cause.UNKNOWN: (Unexplained, "GPUs waited for your code, and the evidence shows no cause"),
}
# A host with more cores would change all of these.
_TIMED = ("gpu.", "read.", "job.", "code.", "loader.")


@in_turn(Turn.USERS_CODE)
def users_code(case: Case) -> Finding | None:
    code = case.run.workload.code
    if not (code and code.reads) or (case.paced and not case.is_notable(case.waiting)):
        return None
    verdict = all_evidence(case.run)[0].verdict()
    kind, title = _FINDINGS[verdict.cause]
    # Where nothing computes, something is always the limit, and no GPU time is lost to it.
    finding = kind(title, verdict.evidence, verdict.remedy, case.waiting if case.paced else 0.0)
    if verdict.cause is Cause.HOST:
        finding.doubts = [*_TIMED, *case.own_metrics_beside_saves()]
    if case.missed and not case.has_a_cause:
        finding.matters()
    return finding if case.paced or case.missed or verdict.cause is not Cause.UNKNOWN else None
