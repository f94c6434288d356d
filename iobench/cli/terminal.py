"""Results on a terminal. Users' names and paths are printed as text, never as markup."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from iobench.analysis.catalogue import FILE_PHASES, format_metric
from iobench.core.redact import redact
from iobench.core.result import Result, Summary
from iobench.core.units import counted, format_share, format_time
from iobench.reports import verdict

STYLES = {
    "critical": "bold red",
    "warning": "bold yellow",
    "info": "cyan",
    "pass": "bold green",
    "fail": "bold red",
    "inconclusive": "bold yellow",
}
_MOST_FINDINGS = 3
_ASSUMPTION_LETTERS = 260


def console() -> Console:
    shown = Console(markup=False, highlight=False, emoji=False)
    if not shown.is_terminal:
        shown.width = 110
    return shown


def plain(text: object) -> str:
    return "".join(character if character.isprintable() else "?" for character in redact(str(text)))


def say(text: object = "", style: str = "", indent: int = 0, wrap: bool = True) -> None:
    line = text if isinstance(text, Text) else Text(plain(text), style)
    console().print(Padding(line, (0, 0, 0, indent), expand=False) if indent else line, soft_wrap=not wrap)


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = (), right: bool = True) -> None:
    grid = Table(box=None, show_header=bool(header), header_style="dim", padding=(0, 0, 0, 2))
    listed = list(rows)
    for index in range(max(map(len, [header, *listed]))):
        title = header[index] if header else ""
        grid.add_column(title, justify="right" if right and index else "left", overflow="fold")
    for row in listed:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    if listed:
        console().print(grid)


def _cells(metrics: dict[str, float], names: Iterable[str]) -> list[str]:
    return [format_metric(name, metrics[name]) if name in metrics else "-" for name in names]


def _print_tables(summary: Summary) -> None:
    metrics = summary["metrics"]
    keys = ("bytes", "requests", "throughput", "throughput_worst_gpu", "latency_p50", "latency_p99")
    stages = [stage for stage in ("cold.", "warm.") if f"{stage}read.throughput" in metrics] or [""]
    kinds = [*(f"{stage}read" for stage in stages), "write"]
    tiers = [tier["name"] for tier in summary.get("facts", {}).get("tiers", [])]
    if len(tiers) > 1 and "steps" not in metrics:
        kinds = []
    table(
        (
            [kind.replace(".", " "), *_cells(metrics, (f"{kind}.{key}" for key in keys))]
            for kind in kinds
            if metrics.get(f"{kind}.requests")
        ),
        ("", "bytes", "requests", "throughput", "worst GPU", "p50", "p99"),
    )
    if len(tiers) > 1:
        keys = ("durable_time", "write_throughput", "restore_time", "restore_throughput")  # type: ignore[assignment]
        rows = ([tier, *_cells(metrics, (f"tier.{tier}.{key}" for key in keys))] for tier in tiers)
        table(rows, ("tier", "committed after", "written at", "restore", "read at"))
    if "files.load_time" in metrics:
        rows = ([key, *_cells(metrics, (f"files.{phase}_{key}" for phase in FILE_PHASES))] for key in ("time", "rate"))
        table(rows, ("", *FILE_PHASES))
    extras = [
        f"{counted(int(metrics[f'requests.{key}']), noun)}"
        for key, noun in (("retries", "retried attempt"), ("errors", "failed request"))
        if metrics.get(f"requests.{key}")
    ]
    extras += [
        f"{stage.replace('.', ' ')}cache hits {format_share(metrics[name])}"
        for stage in stages
        if (name := f"{stage}cache.hit_ratio") in metrics
    ]
    if extras:
        say(", ".join(extras), indent=2)


def print_findings(findings: list[dict[str, Any]]) -> None:
    for place, finding in enumerate(findings[:_MOST_FINDINGS]):
        cost = verdict.cost_text(finding)
        title = f" {finding['id']}: {plain(finding['title'])}{f'. It costs {cost}' if cost else ''}."
        say(Text.assemble((finding["severity"].upper(), STYLES[finding["severity"]]), title))
        if place == 0 or finding["severity"] != "info" or (finding["id"] == "drain-backlog" and finding["worst_case"]):
            say(finding["evidence"], indent=2)
            say(f"Fix: {finding['remedy']}", indent=2)
    if len(findings) > _MOST_FINDINGS:
        say(f"{counted(len(findings) - _MOST_FINDINGS, 'more finding')} in the report.", "dim")


def print_checks(checks: list[dict[str, Any]]) -> None:
    for check in checks:
        value = "not measured" if check["value"] is None else format_metric(check["metric"], check["value"])
        if len(values := check.get("values", [])) > 1:
            value += (
                f" ({format_metric(check['metric'], min(values))} to {format_metric(check['metric'], max(values))})"
            )
        text = f" {check['metric']} {check['require']}: {value}{'; ' + check['reason'] if check['reason'] else ''}"
        say(Text.assemble((check["verdict"].upper(), STYLES[check["verdict"]]), plain(text)))


def _print_assumptions(assumptions: list[str]) -> None:
    """As many as fit on the screen. Those about scale change the figures most, so they come first."""
    ranked = sorted(assumptions, key=lambda note: "scale" not in note and "slice" not in note)
    shown = max(1, sum(length <= _ASSUMPTION_LETTERS for length in accumulate(map(len, ranked))))
    more = [f"{len(ranked) - shown} more assumed in the report."] if len(ranked) > shown else []
    say(" ".join(ranked[:shown] + more), "dim")


def print_ending(result: Result) -> None:
    for url in result.summary.get("kept", []):
        say(f"Kept {url}", wrap=False)
    say(f"Report: {result.folder / 'report.html'}", "dim", wrap=False)


def print_run(result: Result) -> None:
    summary, metrics = result.summary, result.metrics
    if summary["status"] != "complete":
        say(f"{summary['status'].upper()}: these figures are partial.", "bold red") if metrics else None
    for line in verdict.headline(summary):
        say(line, "bold")
    if metrics.get("gpu.utilization") and not any(name.startswith(("cold.", "warm.")) for name in metrics):
        shares = (("data", "data_stall"), ("other GPUs", "peer_wait"), ("saves", "checkpoint_stall"))
        say("Waiting for " + ", ".join(f"{what} {format_share(metrics[f'gpu.{key}'])}" for what, key in shares) + ".")
    if metrics:
        places = ", ".join(dict.fromkeys(map(verdict.target_text, summary["targets"])))
        say(f"{summary['name']}: {format_time(metrics['elapsed'])} on {places}", "dim")
        say()
        _print_tables(summary)
        say()
    if modelled := verdict.job_line(summary):
        say(modelled)
    if summary.get("goodput") and len(summary["goodput"]["choices"]) > 1:
        best = summary["goodput"]["recommended"]
        say(f"Best choice: {verdict.choice_text(best)}, for {format_share(best['goodput'])} goodput.")
    print_findings(summary["findings"])
    if summary["status"] == "complete" and not summary["findings"]:
        say("No findings.", "green")
    print_checks(summary["checks"])
    if summary["assumptions"] and metrics:
        _print_assumptions(summary["assumptions"])
    print_ending(result)
