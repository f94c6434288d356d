"""What a ranking opens with: the choice, the difference a year, and how sure that is."""

from iobench.base.units import USUAL_CURRENCY, counted, format_money
from iobench.results.document import Answer, Badge, Tone
from iobench.results.ranking import Basis, Provider, Ranking, TooFewSamples

_CHOICE, _DIFFERENCE, _HOW_SURE = "Choice", "Difference", "How sure"
_WHY_NO_MONEY: dict[Basis, str] = {
    "lost time": "The order is by the lost share of GPU time. Money needs one job size and prices in one currency.",
    "clauses": "The order is by the clauses that held, since the lost GPU time is not known for all.",
}
_NO_ORDER = "An order needs finished runs of the same tests, with timed steps, a job's saves or clauses."


def currency_of(ranking: Ranking, provider: Provider) -> str:
    """That of the GPUs' price. Where the order is by money, all providers have the same."""
    costs = [one.costs for one in (provider, *ranking.providers) if one.costs]
    named = [*(one.currency for one in costs), *(one.bill.currency for one in costs[1:] if one.bill)]
    return next(filter(None, named), USUAL_CURRENCY)


def how_many(few: TooFewSamples) -> str:
    return f"It takes {few.repeats_needed} repeats of a contract on each (`--set repeats={few.repeats_needed}`)."


def _difference(ranking: Ranking, first: Provider, second: Provider) -> Answer:
    if ranking.difference_per_year is None:
        return Answer(_DIFFERENCE, "Not known in money.", _WHY_NO_MONEY[ranking.basis])
    money = format_money(ranking.difference_per_year, currency_of(ranking, first))
    counted_in = "lost GPU time and the storage's bill"
    if ranking.basis != "total":
        counted_in = "lost GPU time alone. The bills count only when all are known, in one currency"
    text = f"less with {first.name} than with {second.name}, in {counted_in}."
    return Answer(_DIFFERENCE, f"{money} a year", text, "modelled")


def _noise(ranking: Ranking, first: Provider) -> str:
    if ranking.noise_per_year is None:
        return ""
    money = format_money(ranking.noise_per_year, currency_of(ranking, first))
    return f"Chance alone could make a difference of up to {money} a year."


def _growth(first: Provider) -> str:
    costs = first.costs
    if costs is None or costs.job_gpus <= costs.trial_gpus:
        return ""
    trial = counted(costs.trial_gpus, "GPU")
    return f"The figures assume that each storage grows from the trial's {trial} to the job's {costs.job_gpus:,}."


def _missed_clauses(first: Provider) -> str:
    if first.held == len(first.checks):
        return ""
    return f" But {first.name} held only {first.held} of {counted(len(first.checks), 'clause')}."


def decision(ranking: Ranking) -> tuple[Badge, list[Answer]]:
    first, second, *_ = ranking.providers
    pair = (first.name, second.name)
    if first.place is None:
        return Badge("No order", "doubt"), [Answer(_CHOICE, "None.", _NO_ORDER, tone="doubt")]
    if second.place is None:
        only = f"Only {first.name} ran to its end, with no more tests left out than another."
        return Badge("Unfinished", "doubt"), [Answer(_CHOICE, "None yet.", only, tone="doubt")]
    both, missed = " and ".join(pair), _missed_clauses(first)
    word, sure, remarks = "Ranked", "Beyond chance.", [_noise(ranking, first)]
    lead, text = first.name, f"comes first, ahead of {second.name}."
    if few := next((one for one in ranking.too_few_samples if one.providers == pair), None):
        word, sure, remarks = "Too few samples", "Not yet sure.", [*remarks, how_many(few)]
        lead, text = "None yet.", f"There are too few samples to order {both}."
    elif first.place == second.place or pair in ranking.within_noise:
        word, sure = "Too close to call", "No clear lead."
        lead, text = "Either.", f"{both} are {'level' if ranking.basis == 'clauses' else 'within noise of each other'}."
    elif ranking.basis == "clauses":
        sure, remarks = "Not known.", ["A count of clauses has no measure of chance."]
    if ranking.unlike:
        sure = "In doubt."
        remarks.insert(0, "The runs were not alike, so read the list below before you trust the order.")
    tone: Tone = "doubt" if word != "Ranked" or missed or ranking.unlike else "good"
    return Badge(word, tone), [
        Answer(_CHOICE, lead, text + missed, tone=tone),
        _difference(ranking, first, second),
        Answer(_HOW_SURE, sure, " ".join(filter(None, [*remarks, _growth(first)]))),
    ]
