"""Which sections a run's, a contract's and a sweep's report has, and in what order."""

from typing import Any

from iobench.core.result import Summary
from iobench.core.units import counted, format_rate, format_share, format_time
from iobench.reports import tables, verdict
from iobench.reports.document import Badge, Bullets, Cell, Chart, Document, Link, Paragraph, Section, Table

_TIMES = {
    "checkpoint.blocked_time": "Blocked per save",
    "checkpoint.durable_time": "Save committed after",
    "restore.time": "Restore",
    "shuffle.time": "Shuffle round",
    "model_load.time": "Model load",
    "files.load_time": "Look-ups and reads",
}
_MOST_FIGURES = 5


def outline(summary: Summary) -> Document:
    kind = summary.get("kind", "run")
    document = Document(kind, summary.get("name", ""), summary.get("started", ""), _verdict(summary), [])
    if summary["status"] != "complete":
        cause = f": {summary['error']}" if summary.get("error") else ""
        document.notes.append(f"The {kind} did not finish{cause.rstrip('.')}. Any figures here are partial.")
    if summary.get("left_behind"):
        document.notes.append(f"Not cleaned up: {', '.join(map(str, summary['left_behind']))}")
    {"contract": _contract, "sweep": _sweep}.get(kind, _run)(summary, document)
    return document


def _verdict(summary: Summary) -> Badge:
    if summary["status"] != "complete":
        return Badge("Did not finish", "bad")
    verdicts = {check["verdict"] for check in summary["checks"]}
    for word in ("fail", "inconclusive", "pass"):
        if word in verdicts:
            return Badge(word.capitalize(), tables.TONES[word])
    severities = {finding["severity"] for finding in summary["findings"]}
    for word in ("critical", "warning"):
        if word in severities:
            return Badge(word.capitalize(), tables.TONES[word])
    return Badge("No warnings", "good") if summary.get("kind", "run") == "run" else Badge("Complete", "plain")


def _figures(metrics: dict[str, float]) -> list[tuple[str, str]]:
    labels: dict[str, str] = {}
    for key, label in (("gpu.utilization", "GPUs busy"), ("read.throughput", "Read throughput")):
        labels |= {stage + key: f"{label}, {stage[:-1]}" if stage else label for stage in tables.stages(metrics)}
    if "checkpoint.blocked_time" not in metrics:
        labels["write.throughput"] = "Write throughput"
    elif "steps" not in metrics:
        # Without a loader, the reads are drains and restores from several tiers, and their joint rate means little.
        labels.pop("read.throughput", None)
    found = [
        (label, tables.shown(name, metrics[name])) for name, label in (labels | _TIMES).items() if metrics.get(name)
    ]
    return found[:_MOST_FIGURES]


def _findings(listed: list[dict[str, Any]], finished: bool) -> list[Any]:
    return [*tables.findings(listed)] or ([Paragraph("No findings.")] if finished else [])


def _closing(summary: Summary) -> list[Section]:
    versions = ", ".join(f"{name} {version}" for name, version in (summary.get("versions") or {}).items())
    blocks: list[Any] = [
        tables.pattern(summary.get("pattern"), summary.get("varied", ())),
        tables.targets(summary.get("targets", [])),
        tables.hosts(summary.get("hosts", [])),
    ]
    if versions:
        blocks.append(Paragraph(f"Versions: {versions}.", "note"))
    if summary.get("command"):
        blocks += [Paragraph("To repeat it", "heading"), Paragraph(summary["command"], "command")]
    return [Section("Assumptions", [Bullets(summary.get("assumptions", []))]), Section("Set-up", blocks)]


def _run(summary: Summary, document: Document) -> None:
    metrics, goodput = summary["metrics"], summary.get("goodput")
    document.headline = list(summary.get("headline") or verdict.headline(summary))
    document.figures = _figures(metrics)
    if summary["checks"]:
        document.notes.append(tables.tally(summary["checks"], "requirement"))
    if modelled := verdict.job_line(summary):
        document.notes.append(modelled)
    extra = [
        Section(one["title"], [Table(one["header"], one["rows"], one.get("note"))])
        for one in summary.get("sections", [])
    ]
    shares = {
        "Computing": "gpu.utilization",
        "Waiting for own data": "gpu.data_stall",
        "Waiting for other GPUs": "gpu.peer_wait",
        "Stopped for saves": "gpu.checkpoint_stall",
    }
    by_tier, by_stage = tables.tiers(summary), tables.cold_and_warm(metrics)
    paced = tables.stages(metrics) if metrics.get("gpu.utilization") else []
    mixed = " The loader's curve holds both cold and warm reads." if len(tables.stages(metrics)) > 1 else ""
    never_stalled = paced and "steps" in metrics and metrics.get("gpu.data_stall") == 0
    document.sections = [
        Section("Findings", _findings(summary["findings"], summary["status"] == "complete")),
        *extra,
        Section("Checks", [tables.checks(summary["checks"])]),
        Section(
            "Where GPU time went",
            [
                Chart("gpu-time", "From the start of the first step to the end of the last."),
                tables.grid("", shares, ((stage[:-1].capitalize() or "Whole run", stage, metrics) for stage in paced)),
            ],
        ),
        Section(
            "Throughput",
            [
                Chart("throughput", "All GPUs together. Each request's bytes are spread evenly over its duration."),
                # Totals over several tiers would blend unlike storage. The table of tiers has them apart.
                *([tables.transfers(metrics)] if "steps" in metrics or len(by_tier.rows) < 2 else []),
                tables.file_phases(metrics),
            ],
        ),
        Section(
            "Stalls by GPU",
            [
                Chart("stalls", "A dark row is a slow GPU, and a dark column a stall of all. Start-up is not counted."),
                tables.slowest_gpus(summary["per_gpu"]),
                *([Paragraph("No GPU waited for data after the first step began.")] if never_stalled else []),
            ],
        ),
        Section(
            "Latency", [Chart("latency", f"Per request, from first attempt to last byte, retries included.{mixed}")]
        ),
        Section(
            "Saves and drains",
            [
                Chart("saves", "Each bar ends with the slowest GPU, and carries its save's number."),
                by_tier,
            ],
        ),
        Section("Goodput", _goodput(goodput) if goodput else [], modelled=True),
        Section("Cache" if by_stage.rows else "Epochs", [by_stage, tables.epochs(summary.get("epochs", []))]),
        Section("Probes", [tables.probes(summary)]),
        *_closing(summary),
    ]


def _goodput(goodput: dict[str, Any]) -> list[Any]:
    caption = (
        f"Modelled from the measured save and restore times, with a failure every {format_time(goodput['mttf'])} "
        f"on average and {format_time(goodput['restart'])} to restart."
    )
    return [Chart("goodput", caption), tables.choices(goodput)]


def _contract(summary: Summary, document: Document) -> None:
    checks, tests = summary["checks"], summary.get("tests", [])
    document.headline = [tables.tally(checks, "clause") if checks else "No clause was judged."]
    if summary.get("description"):
        document.notes.append(summary["description"])
    if places := ", ".join(dict.fromkeys(str(target["url"]) for target in summary.get("targets", []))):
        document.notes.append(f"Measured on {places}.")
    document.figures = [
        (label, str(sum(check["verdict"] == word for check in checks)))
        for word, label in (("pass", "Held"), ("fail", "Failed"), ("inconclusive", "Inconclusive"))
    ]
    document.figures += [("Tests", str(len(tests))), ("Repeats", str(summary.get("repeats", 1)))]
    caption = "Each dot is one repeat, and the shaded side of the limit fails. Every row has its own scale, from zero."
    document.sections = [
        Section("Clauses", [tables.checks(checks)]),
        Section("Measured values against limits", [Chart("clauses", caption)]),
        *(Section(f"Test {number}: {test['name']}", _test(test)) for number, test in enumerate(tests, 1)),
        *_closing(summary),
    ]


def _test(test: dict[str, Any]) -> list[Any]:
    runs, metrics = test.get("runs", []), test.get("metrics", {})
    names = [stage + key for key in ("gpu.utilization", "read.throughput") for stage in tables.stages(metrics)]
    names = [name for name in (*names, "write.throughput", *_TIMES) if metrics.get(name)][:_MOST_FIGURES]
    rows: list[list[Cell]] = [
        [
            Link(f"Run {number}", run["folder"]) if run.get("folder") else f"Run {number}",
            tables.badge(run["status"]),
            *(tables.shown(name, run["metrics"].get(name)) for name in names),
        ]
        for number, run in enumerate(runs, 1)
    ]
    return [
        *([Paragraph(test["description"])] if test.get("description") else []),
        Table(["", "Status", *names], rows) if runs else Paragraph("This test did not run."),
        *_findings(test.get("findings", []), any(run["status"] == "complete" for run in runs)),
        tables.pattern(test.get("pattern")),
        *(Paragraph(assumption, "note") for assumption in test.get("assumptions", [])),
    ]


def _sweep(summary: Summary, document: Document) -> None:
    points, varied = summary.get("points", []), summary.get("varied", [])
    document.headline = list(summary.get("headline") or [f"{counted(len(points), 'point')} measured."])
    if summary.get("max_gpus"):
        document.figures.append(("Most GPUs that met every requirement", f"{summary['max_gpus']:,}"))
    document.sections = [
        Section(
            "Points",
            [Chart("sweep", "Each dot is one finished run. A ring marks a knee."), _points(summary, points, varied)],
        ),
        Section("Findings", [*tables.findings(summary["findings"])]),
        Section("Checks", [tables.checks(summary["checks"])]),
        Section("At the job's size", _scaling(summary), modelled=True),
        *_closing(summary),
    ]


def _points(summary: Summary, points: list[dict[str, Any]], varied: list[str]) -> Table:
    wanted = dict.fromkeys((summary.get("plotted") or "", "gpu.utilization", "read.throughput", "read.latency_p99"))
    staged = (
        stage + name if stage + name in point["metrics"] else name
        for name in wanted
        for point in points
        for stage in tables.stages(point["metrics"])
    )
    names = [name for name in dict.fromkeys(staged) if any(point["metrics"].get(name) for point in points)]
    rows: list[list[Cell]] = [
        [
            Link(str(number), point["folder"]) if point.get("folder") else str(number),
            *(str(point["settings"].get(key, "")) for key in varied),
            *(tables.shown(name, point["metrics"].get(name)) for name in names),
            tables.badge(_outcome(point)),
            ", ".join(filter(None, (point.get("finding"), "knee" if point.get("knee") else None))),
        ]
        for number, point in enumerate(points, 1)
    ]
    return Table(["Run", *varied, *map(tables.labelled, names), "Result", "Remarks"], rows)


def _outcome(point: dict[str, Any]) -> str:
    if point["status"] != "complete" or point.get("passed") is None:
        return str(point["status"])
    verdicts = {check["verdict"] for check in point.get("checks", [])}
    return "pass" if point["passed"] else "inconclusive" if verdicts - {"pass"} == {"inconclusive"} else "fail"


def _scaling(summary: Summary) -> list[Any]:
    if not (scaling := summary.get("scaling")):
        return []
    parts: tuple[tuple[str, str, Any], ...] = (
        ("job_gpus", "GPUs in the job", "{:,}".format),
        ("proven_gpus", "GPUs proven by measurement", "{:,}".format),
        ("required_bandwidth", "Bandwidth that the job needs", format_rate),
        ("ceiling", "Ceiling of the storage", format_rate),
        ("utilization", "GPUs busy at the job's size", format_share),
        ("utilization_range", "Its range", lambda pair: " to ".join(map(format_share, pair))),
    )
    rows = [[label, show(scaling[key])] for key, label, show in parts if scaling.get(key) is not None]
    return [Paragraph(scaling["text"]), Table(["", "Value"], rows)]
