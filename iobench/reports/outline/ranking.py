"""Two or more providers on one page."""

from collections.abc import Callable

from iobench.analysis.job.guarantees import guarantee_text
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import counted, format_money, format_share
from iobench.reports.outline.costs import left_out, lost_text, not_known_beyond, total_text
from iobench.reports.verdict import badge
from iobench.results.costs import JobCosts
from iobench.results.document import Badge, BarChart, Block, Bullets, Cell, Document, ReportSection, Table
from iobench.results.ranking import Basis, Provider, Ranking, Row, TooFewSamples

_UNKNOWN = "not known"
_BY: dict[Basis, str] = {
    "total": "The order is by the modelled total of a day: lost GPU time and the storage's bill.",
    "lost money": "The order is by the modelled lost GPU money alone. A total needs all prices, in one currency.",
    "lost time": "The order is by the lost share of GPU time. Money needs one job size and one currency's prices.",
    "clauses": "The order is by the clauses that held, since the lost GPU time is not known for all.",
    "nothing": "An order needs finished runs of the same tests, with timed steps, a job's saves or clauses.",
}


def _bill(costs: JobCosts) -> str | None:
    if costs.bill is None:
        return None
    return f"{'at least ' if costs.bill.unpriced else ''}{format_money(costs.bill.per_day, costs.bill.currency)}"


def _score_text(provider: Provider, basis: Basis) -> str | None:
    costs = provider.costs
    if costs is None or basis not in ("total", "lost money"):
        return None
    return f"{total_text(costs) if basis == 'total' else lost_text(costs, costs.scaled.lost)} a day"


def _how_many(few: TooFewSamples) -> str:
    return f"It takes {few.repeats_needed} repeats of a contract on each (`--set repeats={few.repeats_needed}`)."


def _opening(ranking: Ranking) -> tuple[Badge, list[str]]:
    first, second, *_ = ranking.providers
    if first.place is None:
        return Badge("No order", "doubt"), ["These results cannot be put in order."]
    if second.place is None:
        return Badge("Unfinished", "doubt"), [
            f"Only {first.name} ran to its end, with no more tests left out than another."
        ]
    scores = [_score_text(provider, ranking.basis) for provider in (first, second)]
    figures = f": {scores[0]}, against {scores[1]}" if all(scores) else ""
    few = next((one for one in ranking.too_few_samples if one.providers == (first.name, second.name)), None)
    if few:
        verdict = Badge("Too few samples", "doubt")
        lines = [f"There are too few samples to order {first.name} and {second.name}{figures}.", _how_many(few)]
    elif first.place == second.place or (first.name, second.name) in ranking.within_noise:
        how = "level" if ranking.basis == "clauses" else "within noise of each other"
        verdict, lines = Badge("Too close to call", "doubt"), [f"{first.name} and {second.name} are {how}{figures}."]
    else:
        verdict, lines = Badge("Ranked", "good"), [f"{first.name} comes first, ahead of {second.name}{figures}."]
    if first.held < len(first.checks):
        lines.append(f"But {first.name} held only {first.held} of {counted(len(first.checks), 'clause')}.")
        verdict = Badge(verdict.text, "doubt")
    if ranking.unlike:
        lines.append("The runs were not alike, so read the list below before you trust the order.")
        verdict = Badge(verdict.text, "doubt")
    return verdict, lines


def _place(provider: Provider) -> str:
    if provider.status != "complete":
        return "did not finish"
    return str(provider.place or ("ran in part" if provider.skipped else "–"))


def _overview(ranking: Ranking) -> Table:
    def of_costs(text: Callable[[JobCosts], str | None]) -> Callable[[Provider], str | None]:
        return lambda provider: text(provider.costs) if provider.costs else None

    def lost(costs: JobCosts) -> str | None:
        return None if costs.cost_per_day is None else lost_text(costs, costs.scaled.lost)

    def lost_unscaled(costs: JobCosts) -> str | None:
        if costs.cost_per_day is None or costs.job_gpus <= costs.trial_gpus:
            return None
        return lost_text(costs, costs.unscaled.lost) if costs.unscaled else not_known_beyond(costs)

    figures: dict[str, Callable[[Provider], str | None]] = {
        "Place": _place,
        "Clauses that held": lambda one: f"{one.held} of {len(one.checks)}" if one.checks else "none given",
        "Utilization": lambda one: None if one.utilization is None else format_share(one.utilization),
        "Goodput (modelled)": lambda one: None if one.goodput is None else format_share(one.goodput),
        "Lost GPU money a day (modelled)": of_costs(lost),
        "Storage bill a day (modelled)": of_costs(_bill),
        "Total a day (modelled)": of_costs(total_text),
    }
    if any(map(of_costs(lost_unscaled), ranking.providers)):
        figures["Lost a day if the storage does not grow (modelled)"] = of_costs(lost_unscaled)
    rows: list[list[Cell]] = [
        [title, *(figure(provider) or _UNKNOWN for provider in ranking.providers)] for title, figure in figures.items()
    ]
    note = "Utilization counts the waits for data, and goodput the saves and failures. Each is that of the worst test."
    return Table(["", *(provider.name for provider in ranking.providers)], rows, note)


def _chart(ranking: Ranking) -> list[Block]:
    ranked = {one.name: one.costs for one in ranking.providers if one.place and one.costs}
    if ranking.basis not in ("total", "lost money"):
        return []
    shares: dict[str, list[float | None]] = {
        "Data stalls": [costs.scaled.stalls for costs in ranked.values()],
        "Saves": [costs.scaled.saves for costs in ranked.values()],
        "Lost work": [costs.scaled.lost_work for costs in ranked.values()],
        "Restarts": [costs.scaled.restarts for costs in ranked.values()],
    }
    parts = {
        title: [costs.priced(share or 0.0) or 0.0 for costs, share in zip(ranked.values(), own, strict=True)]
        for title, own in shares.items()
    }
    if ranking.basis == "total":
        parts["Storage bill"] = [costs.bill.per_day if costs.bill else 0.0 for costs in ranked.values()]
    totals = [_score_text(provider, ranking.basis) or "" for provider in ranking.providers if provider.name in ranked]
    return [BarChart("costs", "Modelled for a day of the job.", list(ranked), parts, totals)]


def _noise_text(row: Row, providers: int) -> str:
    remarks = [(pair, "within noise") for pair in row.within_noise]
    remarks += [(few.providers, f"too few samples; {few.repeats_needed} repeats needed") for few in row.too_few_samples]
    return ". ".join(text if providers == 2 else f"{one} and {other}: {text}" for (one, other), text in remarks)


def _details(ranking: Ranking) -> ReportSection:
    providers, catalogue = ranking.providers, Catalogue(ranking.definitions, ranking.providers[0].costs)
    columns: list[tuple[str, list[Cell]]] = [
        ("Test", [row.test or "" for row in ranking.rows]),
        ("Metric", [catalogue.labelled(row.metric) for row in ranking.rows]),
        ("Required", [row.require or "" for row in ranking.rows]),
    ]
    for index, provider in enumerate(providers):
        verdicts = [row.verdicts[index] for row in ranking.rows]
        columns.append((provider.name, [catalogue.shown(row.metric, row.values[index]) for row in ranking.rows]))
        columns.append(("", [badge(verdict) if verdict else "" for verdict in verdicts]))
    columns.append(("Difference", [_noise_text(row, len(providers)) for row in ranking.rows]))
    used = [(title, cells) for title, cells in columns if any(cells)]
    table = Table([title for title, _ in used], [list(row) for row in zip(*(cells for _, cells in used), strict=True)])
    return ReportSection("Clauses" if any(row.require for row in ranking.rows) else "Measured", [table])


def _growth(provider: Provider) -> str | None:
    costs = provider.costs
    if costs is None or costs.job_gpus <= costs.trial_gpus:
        return None
    trial = counted(costs.trial_gpus, "GPU")
    return f"It assumes that the storage grows from the trial's {trial} to the job's {costs.job_gpus:,}."


def _of_costs(provider: Provider) -> list[str]:
    costs = provider.costs
    if costs is None:
        return [f"{provider.name} has no modelled costs: its tests must finish, and describe one and the same job."]
    notes = [left_out(costs), guarantee_text(costs.guarantee, costs.job_gpus) if costs.guarantee else None]
    if costs.bill and costs.bill.unpriced:
        notes.append(f"The bill of {provider.name} leaves out {' and '.join(costs.bill.unpriced)}, for lack of prices.")
    if costs.bill and costs.bill.currency and not costs.currency and costs.cost_per_day is not None:
        notes.append(f"The price of the GPUs is taken to be in {costs.bill.currency}.")
    return list(filter(None, notes))


def _notes(ranking: Ranking) -> list[str]:
    notes = [f"The difference between {one} and {other} is within noise." for one, other in ranking.within_noise]
    notes += [
        f"{' and '.join(few.providers)} have too few samples. {_how_many(few)}" for few in ranking.too_few_samples
    ]
    notes += [note for provider in ranking.providers for note in _of_costs(provider)]
    return list(dict.fromkeys(notes))


def outline(ranking: Ranking) -> Document:
    verdict, headline = _opening(ranking)
    names = " against ".join(provider.name for provider in ranking.providers)
    sources = Table(
        ["Provider", "Storage", "Measured"],
        [
            [one.name, ", ".join(one.targets), (one.started or "–").replace("T", " ").replace("Z", " UTC")]
            for one in ranking.providers
        ],
        on_terminal=False,
    )
    sections = [
        ReportSection("Providers", [_overview(ranking), *_chart(ranking)]),
        _details(ranking),
        ReportSection("The runs were not alike", [Bullets(ranking.unlike)]),
        ReportSection("What it rests on", [Bullets(_notes(ranking)), sources]),
    ]
    notes = [_BY[ranking.basis], *dict.fromkeys(filter(None, map(_growth, ranking.providers)))]
    return Document("ranking", names, "", verdict, headline, notes, sections=sections)
