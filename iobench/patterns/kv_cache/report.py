"""The verdict on fetching against recomputing, with its tables and its chart."""

from iobench.analysis.run import Run
from iobench.base.units import counted, format_number, format_share
from iobench.patterns.kv_cache import sums
from iobench.patterns.kv_cache.metrics import SHOWN_PERCENTILES
from iobench.results.document import Cell, LineChart, ReportSection, Table


def _verdict(run: Run, scale: float) -> str:
    rate, needed = run.metrics.get("kv.fetch_rate"), run.metrics.get("kv.break_even_bandwidth", 0.0)
    if rate is None or run.does_no_io:
        return "No fetch from a storage was timed, so whether it beats recomputing is not known."
    fetch_rate, break_even = run.shown("kv.fetch_rate"), run.shown("kv.break_even_bandwidth")
    figures = f"A GPU fetched at {fetch_rate}, and the modelled break-even is {break_even}."
    if rate >= needed:
        return f"Fetching beats recomputing. {figures}"
    if rate < needed * scale:
        return f"Fetching, as it was measured here, is slower than recomputing. {figures}"
    return f"{figures} Full-size chunks may come faster, so only a run with `scale: 1` can tell which is better."


def headline(run: Run, scale: float) -> list[str]:
    metrics, shown = run.metrics, run.shown
    size = "" if scale == 1 else f"With chunks at {format_share(scale)} of their size: "
    lines = [
        _verdict(run, scale),
        f"{size}{shown('kv.hit_ratio')} of the chunks were found. The first token came after {shown('kv.ttft_p50')} at "
        f"the median, against {shown('kv.recompute_ttft_p50')} by recomputing.",
    ]
    if "kv.max_request_rate" in metrics:
        saved = metrics["kv.gpu_time_saved"]
        most, without = (format_number(metrics[f"kv.{name}max_request_rate"]) for name in ("", "recompute_"))
        lines.append(
            f"Modelled: with the cache, prompts take {format_share(abs(saved))} {'less' if saved >= 0 else 'more'} GPU "
            f"time. {counted(run.gpus, 'GPU')} can take up to {most} requests a second with it, and {without} "
            "without."
        )
    return lines


def _chart(run: Run) -> LineChart:
    shares = [percent / 100 for percent in range(1, 101)]
    spreads = {"With the cache": sums.FIRST_TOKEN, "Recomputing (modelled)": sums.FIRST_TOKEN_RECOMPUTING}
    return LineChart(
        "time-to-first-token",
        "From a request's arrival to its first token, with its time in the queue. Lower is better.",
        "Percentile of the requests",
        [100 * share for share in shares],
        "seconds",
        {label: list(map(run.measurement.times[name].quantile, shares)) for label, name in spreads.items()},
    )


def sections(run: Run) -> list[ReportSection]:
    columns = {"Mean": "mean", **{name: name for name in SHOWN_PERCENTILES}, "Slowest": "max"}
    ways = [("With the cache", "kv.ttft_", run.metrics), ("Recomputing (modelled)", "kv.recompute_ttft_", run.metrics)]
    times = run.catalogue.table("", columns, ways)
    times.note = "Fetches are measured. Computing is a wait that follows from the prefill speed."
    chunks, late = run.metrics["kv.chunks"], run.metrics["kv.late_chunks"]
    sources = {
        "RAM": run.metrics["kv.ram_hit_chunks"],
        "The storage": run.metrics["kv.storage_hit_chunks"],
        "Computed, as not yet stored": late,
        "Computed, as new or evicted": chunks - run.metrics["kv.hit_chunks"] - late,
    }
    rows: list[list[Cell]] = [[name, f"{count:,}", format_share(count / chunks)] for name, count in sources.items()]
    return [
        ReportSection("Time to first token", [_chart(run), times]),
        ReportSection("Where the chunks came from", [Table(["Source", "Chunks", "Share"], rows)]),
    ]
