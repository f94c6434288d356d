"""`iobench validate`: runs each test of a contract, repeats included, and judges its clauses."""

from statistics import median
from typing import Any

from iobench.analysis.checks import judge_repeats, parse_requirement
from iobench.analysis.summary import empty_summary
from iobench.config.contracts import Contract
from iobench.core.errors import InputError
from iobench.core.result import Result
from iobench.runner import output, planning
from iobench.runner.session import Session


async def validate_contract(session: Session, contract: Contract, out: str | None) -> Result | None:
    hosts = session.hosts
    for test in contract.tests:
        planning.make_plan(test.pattern)
        test.pattern.check_hosts(min(test.pattern.hosts or hosts.size, len(set(hosts.names))))
    folder = await session.open_folder(out, "contract", contract.name)
    results: list[list[Result]] = [[] for _ in contract.tests]
    for index, test in enumerate(contract.tests):
        for repeat in range(contract.repeats):
            if await hosts.has_stopped():
                break
            session.progress.note(f"Test {index + 1} of {len(contract.tests)}, run {repeat + 1}: {test.name}")
            # One set of probes explains a stall as well as three.
            pattern = test.pattern.model_copy(update={"probes": test.pattern.probes and repeat == 0})
            inside = folder / f"{index + 1:02d}-{output.slug(test.name)}-{repeat + 1}"
            if result := await session.run(pattern, inside, test.notes):
                results[index].append(result)
    if isinstance(hosts.reason, InputError) and not any(results):
        return await session.finish(folder, None)
    return await session.finish(folder, _summary(contract, results))


def _summary(contract: Contract, results: list[list[Result]]) -> dict[str, Any]:
    summary = empty_summary("contract", contract.name, "complete")
    summary |= {"description": contract.description, "repeats": contract.repeats, "tests": []}
    for test, runs in zip(contract.tests, results, strict=True):
        summaries = [run.summary for run in runs]
        finished = [run.metrics for run in runs if run.summary["status"] == "complete"]
        for name, text in test.pattern.require.items():
            check = judge_repeats(parse_requirement(name, text), summaries)
            if check["verdict"] == "pass" and len(runs) < contract.repeats:
                check |= {"verdict": "inconclusive", "reason": "not all repeats ran"}
            summary["checks"].append({"test": test.name} | check)
        in_all = [name for name in (finished[0] if finished else ()) if all(name in run for run in finished)]
        summary["tests"].append(
            {
                "name": test.name,
                "description": test.description,
                "pattern": test.pattern.model_dump(mode="json", exclude_none=True),
                "metrics": {name: median(run[name] for run in finished) for name in in_all},
                "findings": next((run["findings"] for run in summaries if run["findings"]), []),
                "assumptions": summaries[0]["assumptions"] if runs else [],
                "runs": [
                    {"folder": run.folder.name, "status": run.summary["status"], "metrics": run.metrics} for run in runs
                ],
            }
        )
    return summary | output.common_set_up([run for runs in results for run in runs])
