"""`iobench compare` and `iobench rank`."""

import os
from collections.abc import Iterable

from iobench.analysis.compare import comparison, ranking
from iobench.results.comparison import Comparison
from iobench.results.files.result import Result
from iobench.results.ranking import Ranking
from iobench.runner.output.reopening import load_whole, open_result

Saved = Result | str | os.PathLike[str]


def compare(old: Saved, new: Saved, tolerance: float) -> Comparison:
    return comparison.compare(load_whole(open_result(old)), load_whole(open_result(new)), tolerance)


def rank(results: Iterable[Saved]) -> Ranking:
    return ranking.rank([load_whole(open_result(result)) for result in results])
