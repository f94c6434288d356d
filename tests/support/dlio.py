"""The DLIO workload files among the fixtures."""

from tests.support.paths import FIXTURES

FILES = FIXTURES / "dlio"
VOLUMES, RECORDS, TRANSFORMER, TOKENS = (
    FILES / f"{name}.yaml" for name in ["volumes", "records", "transformer", "tokens"]
)
# 2Vh + h + L(2h + h(h + 2kv) + h² + 3hf)
PARAMETERS = 2 * 1000 * 64 + 64 + 4 * (2 * 64 + 64 * (64 + 2 * 16) + 64 * 64 + 3 * 64 * 256)


def notes(plan):
    return "\n".join(plan["assumptions"])
