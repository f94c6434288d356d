"""What a night adds to a contract: a test of the storage's limits."""

from dataclasses import replace

from iobench.config import overrides
from iobench.config.contracts import Contract, Test
from iobench.config.patterns import open_pattern
from iobench.engine.io.target_registry import target_at
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.pattern import DEFAULT_TARGET

_PATTERN, _NAME = "limits", "Storage limits"
# Each load then lasts a second, which is enough to show a large change.
_SIZE = {"size_per_gpu": "256MiB", "duration": "24s"}
_OF_THE_LAYOUT = {"gpus", "hosts", "processes"}


def names_a_target(contract: Contract) -> bool:
    default = target_at(DEFAULT_TARGET).url
    for test in contract.tests:
        written = overrides.get(test.written, "target")
        is_written = isinstance(written, str) or overrides.get(written, "url") is not None
        if is_written or any(place.target.url != default for place in test.pattern.named_targets().values()):
            return True
    return False


def limit_tests(contract: Contract) -> list[str]:
    return [test.name for test in contract.tests if test.pattern.pattern == _PATTERN]


def _main_target(test: Test) -> TargetSpec | None:
    """The one that `--target` would replace, or else any that may be written to."""
    targets = [place.target for place in test.pattern.named_targets().values() if place.role != "read-only"]
    return next((target for target in targets if target == test.pattern.target), targets[-1] if targets else None)


def with_limits(contract: Contract) -> Contract:
    """On the first target that a test writes to, unless the contract measures its limits itself."""
    writing = [(test, target) for test in contract.tests if (target := _main_target(test))]
    if limit_tests(contract) or not writing:
        return contract
    first, target = writing[0]
    name = _NAME
    while any(test.name == name for test in contract.tests):
        name += ", nightly"
    keys = {"pattern": _PATTERN, "name": name} | _SIZE | first.pattern.model_dump(include=_OF_THE_LAYOUT)
    pattern = open_pattern(keys | {"target": target.model_copy(update={"cache": None, "prices": None})}).build()
    written = _SIZE | {"target": overrides.get(first.written, "target")}
    description = "What the storage could give, whether or not the other tests need it."
    return replace(contract, tests=[*contract.tests, Test(name, description, pattern, [], 1, written)])
