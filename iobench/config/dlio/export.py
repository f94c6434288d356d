"""Writes a translated workload as a pattern file that people can read and edit."""

from decimal import Decimal
from typing import Any

import yaml

from iobench.base.redact import redact
from iobench.base.units import written_size
from iobench.config.document import Dumper
from iobench.config.writing import as_comment

_SIZES = ("sample_size", "sample_size_stdev", "request_size", "size")
_TIMES = ("step_time", "step_time_stdev", "decode_time", "interval")
_LAST = ("checkpoint", "mlperf", "require")


def pattern_text(data: dict[str, Any], source_name: str, notes: list[str]) -> str:
    if "steps" in data or "checkpoint" in data or "size" in data:
        notes = [*notes, "Step counts and checkpoint sizes fit these GPUs and this dataset; convert again for others."]
    comment = as_comment(
        f"Converted from the DLIO workload {source_name}", [note.removeprefix("DLIO: ") for note in notes]
    )
    ordered = dict(sorted(data.items(), key=lambda item: _LAST.index(item[0]) if item[0] in _LAST else -1))
    return redact(comment + yaml.dump(_with_units(ordered), Dumper=Dumper, sort_keys=False, allow_unicode=True))


def _with_units(value: Any, key: str = "") -> Any:
    """Units only where they lose nothing."""
    if isinstance(value, dict):
        return {name: _with_units(item, name) for name, item in value.items()}
    if key in _SIZES and isinstance(value, int) and value:
        return written_size(value)
    if key in _TIMES and isinstance(value, float) and value:
        seconds = Decimal(repr(value))
        return f"{seconds.normalize():f}s" if seconds >= 1 else f"{(seconds * 1000).normalize():f}ms"
    return value
