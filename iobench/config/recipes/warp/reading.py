"""Reads warp's YAML, its Helm values and its command line into flags."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from iobench.base.errors import InputError
from iobench.base.section import plain_key
from iobench.config import overrides
from iobench.config.document import KeyPath, Text, YamlDocument, parse_document
from iobench.config.recipes.recipe import Option
from iobench.config.recipes.warp import flags

COMMAND = "the warp command"
_VARIABLE = re.compile(r"\{\{-?\s*\.(\w+)\s*-?\}\}")
# The keys in the first begin their flags' names. Those in the second only group them.
_PREFIXES, _GROUPS = ("analyze", "obj", "autoterm", "distribution"), ("io", "remote", "params", "advanced")
# In Helm values of the older kind.
_HELM_NAMES = {
    "operationtobenchmark": "benchmark",
    "s3serverurl": "host",
    "s3servertlsenabled": "tls",
    "s3serverregion": "region",
    "s3accesskey": "access-key",
    "s3secretkey": "secret-key",
}


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _options(document: YamlDocument, path: KeyPath, section: Any, prefix: str = "") -> Iterator[Option]:
    if not isinstance(section, dict):
        raise document.error(path, "expected a mapping of keys here, indented below this one")
    for key, value in section.items():
        name = plain_key(key)
        if value in (None, ""):
            continue
        if name in _GROUPS or (name in _PREFIXES and isinstance(value, dict)):
            yield from _options(document, (*path, key), value, f"{name}." if name in _PREFIXES else prefix)
        else:
            written = _HELM_NAMES.get(name, prefix + key)
            yield flags.known(Option(written, _as_text(value), document.origin((*path, key))))


def _of_helm(values: YamlDocument) -> Iterator[Option]:
    inner = overrides.get(values.data, "configFile")
    if isinstance(inner, str):
        # Blank lines in front keep the lines' numbers those of the file.
        line = int(values.origin(("configFile",)).rpartition(":")[2])
        config = parse_document(values.name, "\n" * line + inner)
        yield from _options(config, ("warp",), overrides.get(config.data, "warp"))
    elif inner:
        yield from _options(values, ("configFile", "warp"), overrides.get(inner, "warp"))
    else:
        for key in ("warpConfiguration", "warpJobArgs"):
            yield from _options(values, (key,), overrides.get(values.data, key) or {})
    if (replicas := overrides.get(values.data, "replicaCount")) is not None:
        count = flags.count_in(Option("replicaCount", str(replicas), values.origin(("replicaCount",))))
        yield Option("warp-client", f"{{1...{min(count, 999_999)}}}", values.origin(("replicaCount",)))
    if overrides.get(overrides.get(values.data, "rdma"), "enabled"):
        yield Option("rdma", "true", values.origin(("rdma",)))


def options_of_file(text: Text, variables: Mapping[str, str]) -> list[Option]:
    content = _VARIABLE.sub(lambda found: variables.get(found[1], flags.UNSET + found[1]), text.content)
    document = parse_document(text.name, content)
    if overrides.get(document.data, "warp") is None:
        return list(_of_helm(document))
    return list(_options(document, ("warp",), overrides.get(document.data, "warp")))


def options_of_command(arguments: Sequence[str]) -> list[Option]:
    found, words = list[Option](), list(arguments)
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            if any(option.name == "benchmark" for option in found):
                place = len(arguments) - len(words)
                raise InputError(f"{COMMAND}: word {place} belongs to no flag. Write each as --NAME=VALUE")
            if word == "run":
                raise InputError(f"{COMMAND} names a file. Give that file to iobench itself")
            found.append(Option("benchmark", word, COMMAND))
            continue
        name, has_value, value = word.lstrip("-").partition("=")
        option = flags.known(Option(name, value if has_value else None, COMMAND))
        if not has_value and option.name not in flags.SWITCHES and words:
            option = option._replace(value=words.pop(0))
        found.append(option)
    return found
