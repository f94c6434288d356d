"""Small contracts, and their verdicts."""

from tests.support.workloads import small

NO_ERRORS = {"requests.errors": "<= 0"}


def a_test(name, kind="throughput", **keys):
    return {"name": name, "run": small(kind, processes=1, **keys), "require": NO_ERRORS}


def verdicts(summary):
    return {check["test"]: check["verdict"] for check in summary["checks"]}
