"""What a ranking opens with: the choice, the difference a year, and how sure that is."""

from iobench.base.units import counted, format_money, some_of
from iobench.results.document import NOT_KNOWN, Answer, Badge, Tone
from iobench.results.ranking import Basis, Provider, Ranking, TooFewSamples

_CHOICE, _DIFFERENCE, _HOW_SURE = "Choice", "Difference", "How sure"
_WHY_NO_MONEY: dict[Basis, str] = {
    "lost time": "The order is by the lost share of GPU time. Money needs one job size and prices in one currency.",
    "clauses": "The order is by the clauses that held, since the lost GPU time is not known for all.",
}
_NO_ORDER = "An order needs finished runs of the same tests, with timed steps, a job's saves or clauses."
# By whether the first's and the second's losses are upper bounds.
_BOUNDS = {(False, False): "", (True, False): "At least ", (False, True): "At most "}


def how_many(few: TooFewSamples) -> str:
    return f"It takes {few.repeats_needed} repeats of a contract on each (`--set repeats={few.repeats_needed}`)."


def _a_year(amount: float, provider: Provider) -> str:
    assert provider.costs
    return f"{format_money(amount, provider.costs.gpu_currency)} a year"


def _difference(ranking: Ranking, first: Provider, second: Provider) -> Answer:
    if ranking.difference_per_year is None:
        return Answer(_DIFFERENCE, "Not known in money.", _WHY_NO_MONEY[ranking.basis])
    bound = _BOUNDS.get((first.is_held_back, second.is_held_back))
    if bound is None:
        return Answer(_DIFFERENCE, NOT_KNOWN, "In both trials, some of the lost time was the test's own.")
    if not ranking.difference_per_year:
        return Answer(_DIFFERENCE, "None.", f"{first.name} and {second.name} cost the same.", "modelled")
    counted_in = "lost GPU time and the storage's bill"
    if ranking.basis != "total":
        counted_in = "lost GPU time alone. The bills count only when all are known, in one currency"
    text = f"less with {first.name} than with {second.name}, in {counted_in}."
    return Answer(_DIFFERENCE, bound + _a_year(ranking.difference_per_year, first), text, "modelled")


def _noise(ranking: Ranking, first: Provider) -> str:
    if ranking.noise_per_year is None:
        return ""
    return f"Chance alone could make a difference of up to {_a_year(ranking.noise_per_year, first)}."


def _growth(first: Provider) -> str:
    costs = first.costs
    if costs is None or not costs.is_larger_than_trial:
        return ""
    trial = counted(costs.trial_gpus, "GPU")
    return f"The figures assume that each storage grows from the trial's {trial} to the job's {costs.job_gpus:,}."


def _missed_clauses(providers: list[Provider]) -> str:
    missing = [one for one in providers if one.held < len(one.checks)]
    return "".join(f" But {one.name} held only {one.held} of {counted(len(one.checks), 'clause')}." for one in missing)


def _level_with_the_first(ranking: Ranking) -> list[Provider]:
    first = ranking.providers[0]
    return [
        one for one in ranking.providers if one.place == first.place or (first.name, one.name) in ranking.within_noise
    ]


def decision(ranking: Ranking) -> tuple[Badge, list[Answer]]:
    first, second, *_ = ranking.providers
    if first.place is None:
        return Badge("No order", "doubt"), [Answer(_CHOICE, "None.", _NO_ORDER, tone="doubt")]
    if second.place is None:
        only = f"Only {first.name} ran to its end, with no more tests left out than another."
        return Badge("Unfinished", "doubt"), [Answer(_CHOICE, "None yet.", only, tone="doubt")]
    level = _level_with_the_first(ranking)
    word, sure, remarks = "Ranked", "Beyond chance.", [_noise(ranking, first)]
    lead, text = first.name, f"comes first, ahead of {second.name}."
    if few := next((one for one in ranking.too_few_samples if first.name in one.providers), None):
        word, sure, remarks = "Too few samples", "Not yet sure.", [how_many(few)]
        lead, text = "None yet.", f"There are too few samples to order {' and '.join(few.providers)}."
    elif len(level) > 1:
        word, sure, remarks = "Too close to call", "No clear lead.", []
        how = "level" if ranking.basis == "clauses" else "within noise of each other"
        lead, text = "A tie.", f"{some_of([one.name for one in level[:-1]])} and {level[-1].name} are {how}."
    elif ranking.basis == "clauses":
        sure, remarks = NOT_KNOWN, ["A count of clauses has no measure of chance."]
    if ranking.unlike:
        sure = "In doubt."
        remarks.insert(0, "The runs were not alike, so read the list below before you trust the order.")
    missed = _missed_clauses(level)
    tone: Tone = "doubt" if word != "Ranked" or missed or ranking.unlike else "good"
    return Badge(word, tone), [
        Answer(_CHOICE, lead, text + missed, tone=tone),
        _difference(ranking, first, second),
        Answer(_HOW_SURE, sure, " ".join(filter(None, [*remarks, _growth(first)]))),
    ]
