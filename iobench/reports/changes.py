"""A comparison of two results, as a document."""

import re
from typing import Any

from iobench.core.units import counted
from iobench.reports import tables
from iobench.reports.document import Badge, Bullets, Cell, Document, Paragraph, Section, Table

# Shown beside the headline metrics. The JSON has every metric.
_CONTEXT = re.compile(
    r"((cold|warm)\.)?((read|write)\.(throughput|throughput_worst_gpu|latency_p50|latency_p99)|cache\.hit_ratio"
    r"|gpu\.utilization)|requests\.(retries|throttled)|job\.\w+|files\.\w+_time"
)
_TONES = {"regression": "bad", "better": "good"}


def _row(change: dict[str, Any]) -> list[Cell]:
    name, verdict = change["metric"], change["verdict"]
    return [
        tables.labelled(name) + ("" if change["headline"] else " *"),
        tables.shown(name, change["old"]),
        tables.shown(name, change["new"]),
        "from 0" if change["change"] is None else f"{change['change']:+z,.1%}",
        "–" if change["noise"] is None else f"{change['noise']:,.1%}" if change["noise"] < 10 else "over 1,000%",
        Badge(verdict, _TONES[verdict]) if change["headline"] and verdict in _TONES else verdict,
    ]


def _opening(comparison: dict[str, Any]) -> tuple[Badge, str]:
    limits = f"the tolerance of {100 * comparison['tolerance']:g}% and the measured noise"
    if comparison["verdict"] == "unfinished":
        return Badge("Unfinished", "bad"), f"NEW did not finish ({comparison['new']['status']}), so it cannot pass."
    if worse := sum(change["verdict"] == "regression" for change in comparison["changes"]):
        return Badge("Regression", "bad"), f"{counted(worse, 'headline metric')} got worse beyond {limits}."
    return Badge("No regression", "good"), f"No headline metric got worse beyond {limits}."


def outline(comparison: dict[str, Any]) -> Document:
    verdict, sentence = _opening(comparison)
    names = " against ".join(dict.fromkeys(str(comparison[side]["name"]) for side in ("old", "new")))
    document = Document("comparison", names, "", verdict, [sentence])
    document.notes = [
        f"{side.upper()}: {comparison[side]['folder']} ({comparison[side]['started'] or 'no date'})"
        for side in ("old", "new")
    ]
    document.sections.append(Section("The runs were not alike", [Bullets(comparison["unlike"])]))
    shown = [
        change
        for change in comparison["changes"]
        if change["headline"]
        or (
            _CONTEXT.fullmatch(change["metric"])
            and not any(
                other["test"] == change["test"] and other["metric"].partition(".")[2] == change["metric"]
                for other in comparison["changes"]
            )
        )
    ]
    for test in dict.fromkeys(change["test"] for change in shown):
        rows = [_row(change) for change in shown if change["test"] == test]
        table = Table(["Metric", "OLD", "NEW", "Change", "Noise", "Verdict"], rows)
        document.sections.append(Section("Changes" if test is None else test, [table]))
    if shown:
        note = "A metric marked * never fails a comparison. Where the noise is a dash, none could be measured."
        document.sections[-1].blocks.append(Paragraph(note, "note"))
    return document
