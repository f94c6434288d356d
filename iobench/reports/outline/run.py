"""The report of a run or a profile."""

import re
from collections.abc import Mapping

from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.analysis.diagnosis.probes import CONTROL
from iobench.analysis.headline import NOTHING_MEASURED
from iobench.analysis.job.own_time import is_held_back
from iobench.analysis.metrics.catalogue import Catalogue, warmth_label, warmths
from iobench.analysis.metrics.levels_table import levels_table
from iobench.base.units import LEAST_VISIBLE_SHARE, counted, format_time
from iobench.reports import verdict
from iobench.reports.outline import answers
from iobench.reports.outline.answers.cost import growth_note
from iobench.reports.outline.costs import costs_section
from iobench.reports.outline.designs import designs_section
from iobench.reports.outline.judgement import (
    MOST_FIGURES,
    checks_table,
    finding_cards,
    key_figures,
    own_key_figures,
    tally,
)
from iobench.reports.outline.network import endpoints_section, networks_section
from iobench.results.document import Block, Chart, Document, Paragraph, ReportSection, Table
from iobench.results.parts import Probe
from iobench.results.summary import MeasuredSummary, ProfileSummary

GPU_TIME = {
    "Computing": "gpu.utilization",
    "Waiting for own data": "gpu.data_stall",
    "Waiting for other GPUs": "gpu.peer_wait",
    "Stopped for saves": "gpu.checkpoint_stall",
}
_TRANSFER = {
    "Bytes": "bytes",
    "Requests": "requests",
    "Throughput": "throughput",
    "Worst GPU": "throughput_worst_gpu",
    "p50": "latency_p50",
    "p95": "latency_p95",
    "p99": "latency_p99",
    "Slowest": "latency_max",
}
_READING = {
    "GPUs busy": "gpu.utilization",
    "Throughput": "read.throughput",
    "p50": "read.latency_p50",
    "p99": "read.latency_p99",
}
_CACHING = {
    "Cache hits": "cache.hit_ratio",
    "From origin": "cache.origin_bytes",
    "In RAM at start": "page_cache.resident_share",
}
_FIRST_EPOCHS, _LAST_EPOCHS = 10, 2
_MOST_STALLED_GPUS = 5


def _figures(summary: MeasuredSummary, catalogue: Catalogue) -> list[tuple[str, str]]:
    titles = key_figures(summary.metrics, catalogue)
    if summary.workload.saving:
        # Saves, drains and restores use several tiers, and their joint rate means little.
        titles.pop("write.throughput", None)
        if not summary.workload.loader:
            titles.pop("read.throughput", None)
        if summary.goodput and not summary.workload.loader:
            # Such a run saves often only to be quick, so its utilization is not the job's.
            titles.pop("gpu.utilization", None)
    figures = [
        (f"{title} (modelled)" if name in summary.modelled else title, catalogue.shown(name, summary.metrics[name]))
        for name, title in titles.items()
    ]
    return figures[:MOST_FIGURES]


def _unused_target(summary: MeasuredSummary) -> str | None:
    """One that the user named, but that existing data elsewhere took the place of."""
    pattern = summary.pattern or {}
    # A plugin's key of that name may be anything.
    reads_existing_data = isinstance(dataset := pattern.get("dataset"), dict) and dataset.get("url")
    if not (re.search(r" --target[ =]", summary.command or "") and reads_existing_data):
        return None
    named: str = pattern["target"]["url"]
    is_used = summary.workload.saving or any(one.url == named for one in summary.targets)
    return None if is_used else named


def _saves_less_as_a_job(summary: MeasuredSummary) -> bool:
    """The run's utilization and the job's losses then do not add up to the whole."""
    costs, in_run = summary.costs, summary.metrics.get("gpu.checkpoint_stall", 0.0)
    return costs is not None and costs.scaled.fed is not None and in_run - costs.scaled.saves >= NOTABLE


def _notes(summary: MeasuredSummary) -> list[str]:
    notes = []
    if "elapsed" in summary.metrics and summary.targets:
        places = ", ".join(dict.fromkeys(verdict.target_text(one, bool(summary.code)) for one in summary.targets))
        notes.append(f"Measured for {format_time(summary.metrics['elapsed'])} on {places}.")
    if unused := _unused_target(summary):
        notes.append(f"The target {unused} was not measured, since the data was read where it already lies.")
    if summary.checks:
        notes.append(tally(summary.checks, "requirement"))
    if modelled := verdict.job_line(summary.metrics):
        notes.append(modelled)
    if _saves_less_as_a_job(summary):
        notes.append("Saves took more of this run's time than they would take of the job's, which saves less often.")
    return notes


def _gpu_time(metrics: Mapping[str, float], catalogue: Catalogue) -> ReportSection:
    prefixes = warmths(metrics) if metrics.get("gpu.utilization") else []
    table = catalogue.table("", GPU_TIME, ((warmth_label(prefix), prefix, metrics) for prefix in prefixes))
    chart = Chart("gpu-time", "From the start of the first step to the end of the last.")
    return ReportSection("Where GPU time went", [chart, table])


def _throughput(summary: MeasuredSummary, catalogue: Catalogue) -> ReportSection:
    metrics, saving = summary.metrics, summary.workload.saving
    blocks: list[Block] = [
        Chart("throughput", "All GPUs together. Each request's bytes are spread evenly over its duration.")
    ]
    # Totals over several tiers would blend unlike storage. The pattern's own section has them apart.
    if summary.workload.loader or not saving or len(saving.tiers) == 1:
        kinds = [*(f"{prefix}read" for prefix in warmths(metrics)), "write"]
        rows = [
            (kind.replace(".", " ").capitalize(), f"{kind}.", metrics)
            for kind in kinds
            if metrics.get(f"{kind}.requests") or metrics.get(f"{kind}.bytes")
        ]
        table = catalogue.table("", _TRANSFER, rows)
        table.note = "Throughput is bytes over the time of the phases that made the requests."
        blocks.append(table)
    retries, errors = int(metrics.get("requests.retries", 0)), int(metrics.get("requests.errors", 0))
    if retries or errors:
        text = f"{counted(retries, 'attempt')} had to be sent again, and {counted(errors, 'request')} failed for good."
        blocks.append(Paragraph(text))
    return ReportSection("Throughput", blocks)


def _stalls(summary: MeasuredSummary, catalogue: Catalogue) -> ReportSection:
    stalled = [gpu for gpu in summary.per_gpu if gpu.metrics.get("gpu.data_stall", 0) >= LEAST_VISIBLE_SHARE]
    worst = sorted(stalled, key=lambda gpu: -gpu.metrics["gpu.data_stall"])[:_MOST_STALLED_GPUS]
    columns = {"Own data stall": "gpu.data_stall", "Throughput": "read.throughput", "p99": "read.latency_p99"}
    rows = [(f"GPU {gpu.rank} on {gpu.host}", "", gpu.metrics) for gpu in worst]
    blocks: list[Block] = [
        Chart("stalls", "A dark row is a slow GPU, and a dark column a stall of all. Start-up is not counted."),
        catalogue.table("Most stalled, over the whole run", columns, rows if len(summary.per_gpu) > 1 else ()),
    ]
    metrics = summary.metrics
    if metrics.get("gpu.utilization") and "steps" in metrics and metrics.get("gpu.data_stall") == 0:
        blocks.append(Paragraph("No GPU waited for data after the first step began."))
    return ReportSection("Stalls by GPU", blocks, on_terminal=False)


def _latency(metrics: Mapping[str, float]) -> ReportSection:
    caption = "Per request, from first attempt to last byte, retries included."
    if len(warmths(metrics)) > 1:
        caption += " The loader's curve holds both cold and warm reads."
    return ReportSection("Latency", [Chart("latency", caption)])


def _goodput(summary: MeasuredSummary) -> list[ReportSection]:
    goodput = summary.goodput
    if goodput is None:
        return []
    caption = (
        f"Modelled from the measured save and restore times, with a failure every {format_time(goodput.mttf)} "
        f"on average and {format_time(goodput.restart)} to restart."
    )
    return [
        ReportSection("Goodput", [Chart("goodput", caption)], modelled=True, on_terminal=False),
        designs_section(goodput, summary.costs.gpu_currency if summary.costs else None),
    ]


def _epochs(summary: MeasuredSummary, catalogue: Catalogue) -> Table:
    epochs = summary.epochs if len(summary.epochs) > 1 else []
    is_cut = len(epochs) > _FIRST_EPOCHS + _LAST_EPOCHS
    if is_cut:
        epochs = epochs[:_FIRST_EPOCHS] + epochs[-_LAST_EPOCHS:]
    rows = ((f"{one.epoch + 1}{' and later' if one.includes_later_epochs else ''}", "", one.metrics) for one in epochs)
    table = catalogue.table("Epoch", _READING | _CACHING, rows)
    table.on_terminal = False
    if is_cut:
        table.note = "These are the first and the last epochs; summary.json has the others."
    return table


def _cache_and_epochs(summary: MeasuredSummary, catalogue: Catalogue) -> ReportSection:
    metrics = summary.metrics
    prefixes = [prefix for prefix in warmths(metrics) if prefix or "cache.hit_ratio" in metrics]
    cache = catalogue.table("", _READING | _CACHING, ((warmth_label(prefix), prefix, metrics) for prefix in prefixes))
    cache.on_terminal = "cache.hit_ratio" in metrics
    return ReportSection("Cache" if cache.rows else "Epochs", [cache, _epochs(summary, catalogue)])


def _of_a_probe(probe: Probe) -> Mapping[str, float]:
    """A control repeats the run's settings for a moment, and its utilization would be a second figure for them."""
    hidden = "gpu.utilization" if probe.name == CONTROL else None
    return {name: value for name, value in probe.metrics.items() if name != hidden}


def _probes(summary: MeasuredSummary, catalogue: Catalogue) -> ReportSection:
    runs = [probe for probe in summary.probes if probe.limits is None]
    rows: list[tuple[str, str, Mapping[str, float]]] = [("The run itself", "", summary.metrics)] if runs else []
    rows += [(probe.setting.replace("`", ""), "", _of_a_probe(probe)) for probe in runs]
    blocks: list[Block] = [levels_table(probe.limits.rungs) for probe in summary.probes if probe.limits]
    own = {title: name for probe in runs for name, title in own_key_figures(probe.metrics, catalogue).items()}
    blocks.append(catalogue.table("Experiment", _READING | own, rows))
    notes = ["Probes are short experiments after the run. None is part of its own figures."] if summary.probes else []
    for probe in summary.probes:
        name = f"The probe of {probe.setting.replace('`', '')}"
        if probe.problem:
            notes.append(f"{name} proves nothing: {probe.problem}.")
        elif probe.fresh is False:
            notes.append(f"{name} had to read bytes that a cache may have seen.")
    return ReportSection("Probes", [*blocks, *map(Paragraph, notes)], on_terminal=False)


def _profile_tables(summary: MeasuredSummary) -> list[ReportSection]:
    tables = summary.sections if isinstance(summary, ProfileSummary) else []
    return [
        ReportSection(one.title, [Table(one.header, [list(row) for row in one.rows], one.note)], on_terminal=False)
        for one in tables
    ]


def fill(document: Document, summary: MeasuredSummary) -> None:
    catalogue = Catalogue.of(summary)
    document.headline = document.headline or ["There are no figures yet." if summary.is_running else NOTHING_MEASURED]
    if summary.is_complete and summary.metrics and NOTHING_MEASURED not in document.headline:
        document.answers = answers.of_a_run(summary)
        said = summary.headline[:1] if verdict.is_inconclusive_profile(summary) else [document.answers[0].text]
        document.headline = [line for line in summary.headline if line not in said]
    document.figures = _figures(summary, catalogue)
    document.notes += _notes(summary) + growth_note(summary.costs if document.answers else None)
    of_the_run = [_gpu_time(summary.metrics, catalogue), _throughput(summary, catalogue)]
    for section in of_the_run:
        # Such a run saves often only to be quick, and a terminal's room is better spent on the job's designs.
        section.on_terminal = bool(summary.workload.loader or not summary.goodput)
    # Where the GPUs hardly waited, the first answer says all that this table would.
    of_the_run[0].on_terminal &= summary.metrics.get("gpu.utilization", 0.0) < 1 - NOTABLE
    is_diagnosed = summary.is_complete and summary.analysis == "whole" and not verdict.is_inconclusive_profile(summary)
    # The general sections say little of these, so their own come first.
    leads_with_own = bool(summary.members or summary.workload.is_on_demand)
    document.sections = [
        ReportSection("Findings", finding_cards(summary.findings, summary.costs, is_diagnosed)),
        *_profile_tables(summary),
        ReportSection("Checks", [checks_table(summary.checks, catalogue)]),
        *costs_section(summary.costs, is_upper_bound=is_held_back(summary)),
        *(summary.own_sections if leads_with_own else ()),
        *of_the_run,
        endpoints_section(summary.endpoints, catalogue),
        _stalls(summary, catalogue),
        _latency(summary.metrics),
        *(() if leads_with_own else summary.own_sections),
        *_goodput(summary),
        _cache_and_epochs(summary, catalogue),
        networks_section(summary.hosts),
        _probes(summary, catalogue),
    ]
