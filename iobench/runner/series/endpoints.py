"""Keeps all runs of a series on one storage, where the shell and not a file says which that is."""

from collections.abc import Iterable, Mapping

from iobench.base.errors import InputError
from iobench.engine.io.target_registry import make_target
from iobench.engine.runtime import Runtime
from iobench.patterns.pattern import BasePattern
from iobench.results.summary import RunSummary


async def resolved(patterns: Iterable[BasePattern]) -> dict[str, str]:
    """By URL, the endpoint that the environment gives each target which names none."""
    found: dict[str, str] = {}
    for spec in (use.target for pattern in patterns for use in pattern.named_targets().values()):
        if spec.label not in found and (endpoint := await make_target(spec, Runtime()).endpoint_from_environment()):
            found[spec.label] = endpoint
    return found


def check_unchanged(now: Mapping[str, str], at_the_start: Mapping[str, str], runs: Iterable[RunSummary]) -> None:
    """A folder that has no record of its start still has the endpoints of its runs."""
    measured = [(target.url, target.endpoint) for run in runs for target in run.targets if target.endpoint]
    for url, endpoint in now.items():
        earlier = [at_the_start[url]] if url in at_the_start else [own for at, own in measured if at == url]
        if earlier and endpoint not in earlier:
            raise InputError(
                f"--resume: {url} was at {earlier[0]}, and this shell sends it to {endpoint}. Set AWS_ENDPOINT_URL, "
                "AWS_PROFILE and AWS_REGION as they were, or start a new trial"
            )
