"""Two or more providers on one page."""

from iobench.analysis.job.guarantees import guarantee_text
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import format_money, format_share, some_of
from iobench.reports.outline.choice import decision, how_many
from iobench.reports.outline.costs import left_out, price_text
from iobench.reports.verdict import badge
from iobench.results.costs import JobCosts
from iobench.results.document import BarChart, Block, Bullets, Cell, Document, Paragraph, ReportSection, Table
from iobench.results.ranking import DAYS_A_YEAR, Provider, Ranking, Row

_UNKNOWN = "not known"
# Of each list on the page, so that it prints on one sheet.
_MOST_ITEMS = 4


def _place(provider: Provider) -> str:
    if provider.status != "complete":
        return "did not finish"
    return str(provider.place or ("ran in part" if provider.skipped else "–"))


def _yearly(per_day: float | None, currency: str, bound: str = "") -> str | None:
    return None if per_day is None else bound + format_money(DAYS_A_YEAR * per_day, currency)


def _money(costs: JobCosts, is_held_back: bool) -> dict[str, str | None]:
    currency, bound = costs.gpu_currency, "at most " if is_held_back else ""
    found = {
        "Lost GPU time": _yearly(costs.lost_per_day, currency, bound),
        "Storage bill": None,
        "Total": _yearly(costs.total_per_day, currency, bound),
    }
    if bill := costs.bill:
        found["Storage bill"] = _yearly(bill.per_day, costs.bill_currency, "at least " if bill.unpriced else "")
    if costs.cost_per_day is not None and costs.is_larger_than_trial:
        unscaled = costs.priced(costs.unscaled.lost) if costs.unscaled else None
        found["Lost if the storage does not grow"] = _yearly(unscaled, currency)
    return found


def _overview(ranking: Ranking) -> Table:
    figures = [
        {
            "Place": _place(one),
            "Clauses held": f"{one.held} of {len(one.checks)}" if one.checks else "none given",
            "GPUs fed": None if one.utilization is None else format_share(one.utilization),
            "Goodput": None if one.goodput is None else format_share(one.goodput),
            **(_money(one.costs, one.is_held_back) if one.costs else {}),
        }
        for one in ranking.providers
    ]
    titles = list(dict.fromkeys(title for own in figures for title in own))
    rows: list[list[Cell]] = [
        [provider.name, *(own.get(title) or _UNKNOWN for title in titles)]
        for provider, own in zip(ranking.providers, figures, strict=True)
    ]
    note = (
        "“GPUs fed” is the measured share of time in which the GPUs did not wait for data. Goodput is the share that "
        "saves and failures leave. Goodput and money are modelled, and each is that of the worst test."
    )
    return Table(["Provider", *titles], rows, note)


def _chart(ranking: Ranking) -> list[Block]:
    if ranking.basis not in ("total", "lost money"):
        return []
    ranked = {one.name: one.costs for one in ranking.providers if one.place and one.costs}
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
    currency = next(iter(ranked.values())).gpu_currency
    totals = [_yearly(sum(own), currency) or "" for own in zip(*parts.values(), strict=True)]
    return [BarChart("costs", "What a year costs with each provider, and where it goes.", list(ranked), parts, totals)]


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


def _of_costs(provider: Provider) -> list[str]:
    costs = provider.costs
    if costs is None:
        return [f"{provider.name} has no modelled costs: its tests must finish, and describe one and the same job."]
    notes = [left_out(costs), guarantee_text(costs.guarantee, costs.job_gpus) if costs.guarantee else None]
    if costs.bill and costs.bill.unpriced:
        notes.append(f"The bill of {provider.name} leaves out {' and '.join(costs.bill.unpriced)}, for lack of prices.")
    return list(filter(None, notes))


def _notes(ranking: Ranking) -> list[str]:
    """The first screen has said how sure the first place is."""
    first, notes = ranking.providers[0], []
    if first.costs and (price := price_text(first.costs)):
        notes.append(f"{price} A year is {DAYS_A_YEAR} days of that job.")
    notes += [note for provider in ranking.providers for note in _of_costs(provider)]
    notes += [f"{' and '.join(pair)} are within noise." for pair in ranking.within_noise if first.name not in pair]
    notes += [
        f"{' and '.join(few.providers)} have too few samples. {how_many(few)}"
        for few in ranking.too_few_samples
        if first.name not in few.providers
    ]
    return list(dict.fromkeys(notes))


def _bullets(items: list[str], is_one_sheet: bool) -> Bullets:
    more = len(items) - _MOST_ITEMS
    if not is_one_sheet or more <= 1:
        return Bullets(items)
    return Bullets([*items[:_MOST_ITEMS], f"`iobench rank` lists {more} more on the terminal."])


def _sources(ranking: Ranking) -> Paragraph:
    def source(one: Provider) -> str:
        day = f" on {one.started.partition('T')[0]}" if one.started else ""
        return f"{one.name} was measured{day}, as {some_of(one.targets, 2)}."

    return Paragraph(" ".join(map(source, ranking.providers)), "note")


def outline(ranking: Ranking, is_one_sheet: bool = False) -> Document:
    """The sheet is for those who decide, and leaves out the single clauses."""
    verdict, answers = decision(ranking)
    names = [provider.name for provider in ranking.providers]
    has_money = any(one.costs and (one.costs.cost_per_day or one.costs.bill) for one in ranking.providers)
    overview = "A year with each provider" if has_money else "Providers"
    sections = [
        ReportSection(overview, [*_chart(ranking), _overview(ranking)]),
        *([] if is_one_sheet else [_details(ranking)]),
        ReportSection("The runs were not alike", [_bullets(ranking.unlike, is_one_sheet)]),
        ReportSection("What it rests on", [_bullets(_notes(ranking), is_one_sheet), _sources(ranking)]),
    ]
    title = " against ".join(names) if len(names) == 2 else f"{len(names)} providers compared"
    return Document("ranking", title, "", verdict, [], sections=sections, answers=answers)
