"""What a user hands to a command, from the command line or from a script."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from iobench.config.contracts import Contract, load_contract
from iobench.config.overrides import Setting
from iobench.config.patterns import PatternSource, open_pattern


@dataclass(frozen=True)
class Given:
    """A pattern or a contract, with its settings. It is not read yet, since only task 0 needs to have the files."""

    # A file, a shipped name or the keys themselves.
    source: str | Mapping[str, Any]
    target: Setting | None = None
    settings: tuple[Setting, ...] = ()

    def pattern(self) -> PatternSource:
        return replace(open_pattern(self.source), target=self.target, settings=self.settings)

    def contract(self) -> Contract:
        return load_contract(self.source, self.target, self.settings)
