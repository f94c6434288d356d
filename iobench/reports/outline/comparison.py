"""The report of a comparison."""

import re

from iobench.analysis.metrics.catalogue import COLD, WARM, Catalogue, without_warmth
from iobench.base.units import counted
from iobench.results.comparison import Change, Comparison
from iobench.results.document import Badge, Bullets, Cell, Document, Paragraph, ReportSection, Table, Tone

# The general metrics that are shown beside the headline ones. The JSON has every metric.
_CONTEXT = re.compile(
    r"(read|write)\.(throughput|throughput_worst_gpu|latency_p50|latency_p99)|cache\.hit_ratio|gpu\.utilization"
    r"|requests\.(retries|throttled)|job\.\w+"
)
_TONES: dict[str, Tone] = {"regression": "bad", "better": "good"}
# As a share of the value. A larger figure would say only that nothing can be told.
_MOST_NOISE_SHOWN = 10


def _noise(noise: float | None) -> str:
    if noise is None:
        return "–"
    return f"{noise:,.1%}" if noise < _MOST_NOISE_SHOWN else f"over {_MOST_NOISE_SHOWN:,.0%}"


def _row(change: Change, catalogue: Catalogue) -> list[Cell]:
    name, verdict = change.metric, change.verdict
    return [
        catalogue.labelled(name) + ("" if change.headline else " *"),
        catalogue.shown(name, change.old),
        catalogue.shown(name, change.new),
        "from 0" if change.change is None else f"{change.change:+z,.1%}",
        _noise(change.noise),
        Badge(verdict, _TONES[verdict]) if change.headline and verdict in _TONES else verdict,
    ]


def _opening(comparison: Comparison) -> tuple[Badge, str]:
    limits = "the tolerance and any measured noise"
    if comparison.verdict == "unfinished":
        return Badge("Unfinished", "bad"), f"NEW did not finish ({comparison.new.status}), so it cannot pass."
    if worse := sum(change.verdict == "regression" for change in comparison.changes):
        return Badge("Regression", "bad"), f"{counted(worse, 'headline metric')} got worse beyond {limits}."
    if comparison.undecided:
        return Badge("Cannot tell", "doubt"), (
            f"{', '.join(comparison.undecided)} may have got worse beyond the tolerance, but these runs are too noisy "
            "or too short to tell. Run for longer, or compare contracts with more repeats."
        )
    return Badge("No regression", "good"), f"No headline metric got worse beyond {limits}."


def _worth_showing(changes: list[Change], catalogue: Catalogue) -> list[Change]:
    names = {change.metric for change in changes}

    def is_context(name: str) -> bool:
        blends_cold_and_warm = COLD + name in names or WARM + name in names
        return not blends_cold_and_warm and bool(catalogue.is_own(name) or _CONTEXT.fullmatch(without_warmth(name)))

    return [change for change in changes if change.headline or is_context(change.metric)]


def outline(comparison: Comparison) -> Document:
    (verdict, sentence), catalogue = _opening(comparison), Catalogue(comparison.definitions)
    catalogue.currencies = comparison.currencies
    sides = {"OLD": comparison.old, "NEW": comparison.new}
    names = " against ".join(dict.fromkeys(side.name for side in sides.values()))
    document = Document("comparison", names, "", verdict, [sentence])
    document.notes = [f"{label}: {side.folder} ({side.started or 'no date'})" for label, side in sides.items()]
    document.notes.append(f"The tolerance is {100 * comparison.tolerance:g}%.")
    document.sections.append(ReportSection("The runs were not alike", [Bullets(comparison.unlike)]))
    for test in dict.fromkeys(change.test for change in comparison.changes):
        changes = _worth_showing([change for change in comparison.changes if change.test == test], catalogue)
        table = Table(["Metric", "OLD", "NEW", "Change", "Noise", "Verdict"], [_row(one, catalogue) for one in changes])
        document.sections.append(ReportSection("Changes" if test is None else test, [table]))
    if comparison.changes:
        legend = "A metric marked * never fails a comparison. Where the noise is a dash, none could be measured."
        document.sections[-1].blocks.append(Paragraph(legend))
    return document
