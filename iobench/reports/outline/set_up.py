"""How every report ends: the assumptions, and the pattern, targets and hosts that it came from."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from iobench.base.section import SIZES_THAT_COUNT
from iobench.base.units import counted, format_rate, format_size, some_of
from iobench.reports.verdict import target_text
from iobench.results.document import Block, Bullets, Cell, Paragraph, ReportSection, Table
from iobench.results.parts import HostFacts, TargetFacts
from iobench.results.summary import ResumableSummary, Summary, SweepSummary

_TARGET_DETAILS = (
    "endpoint",
    "region",
    "mount_source",
    "part_size",
    "read_ahead",
    "cache",
    "provider_cache",
    "bypasses_cache",
    "prestaged",
    "commit",
)


def _setting(key: str, value: Any) -> str:
    name = key.rsplit(".", 1)[-1]
    if isinstance(value, int | float) and not isinstance(value, bool):
        # A rounded figure is for reading. Where it is not exact, the exact one follows, so the run can be repeated.
        if ("size" in name.split("_") and name not in SIZES_THAT_COUNT) or name in ("capacity", "read_ahead"):
            return format_size(value) if _is_round(value) else f"{format_size(value)} ({value:,} bytes)"
        if name.rpartition("_")[2] == "rate":
            return format_rate(value)
        if name in ("interval", "duration", "warmup", "patience", "timeout", "mttf", "restart") or "time" in name.split(
            "_"
        ):
            return f"{value:g} s"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_round(size: float) -> bool:
    """Whether `format_size` shows it exactly, in three digits."""
    while size >= 1000 and size % 1024 == 0:
        size //= 1024
    return size < 1000


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if key.endswith("tensors") and isinstance(value, list):
        value = counted(len(value), "kind")
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{key}.{name}" if key else str(name))
    elif value is not None and value != []:
        yield key, value


def _settings(mapping: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}: {_setting(key, value)}" for key, value in _leaves(dict(mapping), ""))


def pattern_table(resolved: Mapping[str, Any] | None, varied: Sequence[str] = ()) -> Table:
    """Plain keys share one row, and each nested section has its own."""
    nested = {key: value for key, value in (resolved or {}).items() if isinstance(value, dict)}
    nested |= {
        f"{key}.{index}": item
        for key, value in (resolved or {}).items()
        if isinstance(value, list)
        for index, item in enumerate(value)
        if isinstance(item, dict)
    }
    groups = {key.split(".")[0] for key in nested}
    plain = {key: value for key, value in (resolved or {}).items() if key not in groups}
    rows: list[list[Cell]] = [
        [key, text] for key, value in {"workload": plain, **nested}.items() if (text := _settings(value))
    ]
    note = f"The table of points has each run's own {' and '.join(varied)}." if varied else None
    return Table(["Pattern", "Settings"], rows, note, on_terminal=False)


def _targets_table(targets: Iterable[TargetFacts]) -> Table:
    rows = []
    for target in targets:
        facts = target.model_dump()
        details = _settings({key: facts[key] for key in _TARGET_DETAILS if facts.get(key)})
        rows.append((target.name or "", target_text(target), details))
    return Table(["Target", "Where", "Details"], [list(row) for row in dict.fromkeys(rows)])


def _hosts_table(hosts: Iterable[HostFacts]) -> Table:
    """Hosts that are alike share a row."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for host in hosts:
        counts = map(str, (host.gpus, host.processes, host.cores))
        groups.setdefault((*counts, format_size(host.memory), f"{host.kernel} {host.machine}"), []).append(host.name)
    rows: list[list[Cell]] = [[some_of(names), *alike] for alike, names in groups.items()]
    return Table(["Hosts", "GPUs each", "Processes", "Cores", "Memory", "Kernel"], rows)


def closing_sections(summary: Summary) -> list[ReportSection]:
    varied = summary.varied if isinstance(summary, SweepSummary) else ()
    blocks: list[Block] = [
        pattern_table(summary.pattern, varied),
        _targets_table(summary.targets),
        _hosts_table(summary.hosts),
    ]
    if versions := ", ".join(f"{name} {version}" for name, version in summary.versions.items()):
        blocks.append(Paragraph(f"Versions: {versions}.", "note"))
    if code := summary.code:
        versions = ", ".join(f"{name} {version}" for name, version in code.versions.items())
        blocks.append(Paragraph(f"Your code: {code.file}, with the SHA-256 {code.sha256}. {versions}".strip(), "note"))
    if summary.command:
        blocks += [Paragraph("To repeat it", "heading"), Paragraph(summary.command, "command")]
    # A profile's assumptions say what it could not see, so none of them may be missed.
    # A contract's stand at its top.
    assumptions = Bullets(
        [] if summary.kind == "contract" else summary.assumptions, may_be_cut=summary.kind != "profile"
    )
    return [
        ReportSection("Assumptions", [assumptions], on_terminal=bool(summary.metrics)),
        ReportSection("Set-up", blocks, on_terminal=False),
    ]


def resumptions(summary: ResumableSummary) -> list[str]:
    notes = []
    for one in summary.resumed:
        version = "" if one.version == summary.versions.get("iobench") else f", with iobench {one.version}"
        notes.append(f"It was resumed at {one.started}, on {counted(one.hosts, 'host')}{version}.")
        if one.removed:
            notes.append(f"These tests had been taken out of the contract by then: {', '.join(one.removed)}.")
    return notes + [
        f"A run was made again, since it had not finished: {(one.error or '').rstrip('.')}. It is kept in {one.folder}."
        for one in summary.earlier_attempts
    ]
