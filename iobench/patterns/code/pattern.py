"""What the patterns that can run the user's functions have in common."""

from typing import Self

from pydantic import PrivateAttr

from iobench.analysis.job.facts import RunsCode
from iobench.patterns.pattern import Pattern
from iobench.results.code import CodeFacts

ASSUMPTION = (
    "Your code's bytes come from the kernel's counters, and on S3 include headers. Its requests are not seen, and its "
    "memory and space are not planned for."
)


class PatternWithCode(Pattern, RunsCode):
    _measured: CodeFacts | None = PrivateAttr(None)

    def as_measured(self, code: CodeFacts) -> Self:
        copy = self.model_copy()
        copy._measured = code
        return copy
