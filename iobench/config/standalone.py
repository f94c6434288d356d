"""A checked pattern as keys that mean the same from anywhere."""

from collections.abc import Mapping
from pathlib import Path

from iobench.config import members, overrides
from iobench.config.document import YamlDocument
from iobench.config.writing import Keys, keys_of
from iobench.patterns.abilities import input_files_of
from iobench.patterns.pattern import BasePattern


def standalone_keys(pattern: BasePattern, written: Keys, files: Mapping[Path, str]) -> Keys:
    """`written` are its keys as the user typed them. `files` has the names to write for its input files."""
    keys = keys_of(pattern, written, pins=True)
    for key, path in input_files_of(pattern).items():
        overrides.set_value(YamlDocument(pattern.name, keys), key, files[path], pattern.name)
    members.hand_back_targets(keys)
    return keys
