"""Writes a recipe as a file that people can read and edit: a pattern, or a contract where it has several groups."""

from pathlib import Path
from typing import Any

import yaml

from iobench.config.contracts import contract_of_groups
from iobench.config.document import Dumper
from iobench.config.patterns import PatternSource
from iobench.config.writing import as_comment


def _without(keys: dict[str, Any], *unwanted: str) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in unwanted}


def recipe_text(source: PatternSource) -> str:
    if contract := contract_of_groups(source):
        tests = [
            {"name": test.name, "run": _without(test.written, "name", "require"), "require": dict(test.pattern.require)}
            for test in contract.tests
        ]
        keys = {"contract": contract.name, "tests": tests}
        notes = list(dict.fromkeys(note for test in contract.tests for note in test.notes))
    else:
        source.build()
        keys, notes = _without(source.written_out().data, "name"), source.notes
    comment = as_comment(
        f"Converted from {Path(source.document.name).name}", [note.partition(": ")[2] for note in notes]
    )
    return comment + yaml.dump(keys, Dumper=Dumper, sort_keys=False, allow_unicode=True)
