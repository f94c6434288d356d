"""The files under a dataset's URL that are not its data, and why."""

import re
from collections import Counter, defaultdict

from iobench.engine.io.target import OWN_FOLDER, OWN_NAMES

OWN_OR_RESULTS = re.compile(f"{OWN_FOLDER.pattern}|{OWN_NAMES}results")
OWN, HIDDEN, EMPTY = "iobench's own", "hidden", "empty"
_BY_NAME = {
    "documents": r"(readme|licen[cs]e|changelog|notice)(\.\w+)?",
    "checksums": r".*\.(crc|crc32c?|md5|sha\d*|checksum|cksum)(sums?)?(\.txt)?|(md5|sha\d*|check)sums?(\.\w+)?",
    "indexes": r".*\.(idx|index|tfindex)|(.*[._-])?index\.json",
    "manifests": (
        r"(.*[._-])?manifest(\.(json|jsonl|txt|csv|tsv|yaml))?|metadata\.(json|jsonl|csv)"
        r"|(dataset_infos?|dataset_dict|state|features|sizes|.*_stats)\.json"
    ),
    "caches of Hugging Face": r"cache-.*\.arrow",
    "unfinished": r".*\.(lock|tmp|partial|incomplete|unfinished)",
    "notes of a file manager": r".*_\$folder\$|thumbs\.db|desktop\.ini",
}
_REASONS = list(_BY_NAME)
_SIDE_FILE = re.compile("|".join(f"(?P<r{at}>{names})" for at, names in enumerate(_BY_NAME.values())), re.IGNORECASE)
_EXAMPLES = 2


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def reason_by_name(name: str) -> str | None:
    if is_hidden(name):
        return HIDDEN
    match = _SIDE_FILE.fullmatch(name)
    return _REASONS[int(match.lastgroup[1:])] if match and match.lastgroup else None


class LeftOut:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, key: str) -> None:
        """A folder's key ends in `/`, and it counts once."""
        self.counts[reason] += 1
        self.examples[reason] = sorted([*self.examples[reason], key])[:_EXAMPLES]

    def __str__(self) -> str:
        return "; ".join(map(self._of, sorted(self.counts)))

    def _of(self, reason: str) -> str:
        more = self.counts[reason] - len(self.examples[reason])
        return f"{', '.join(self.examples[reason])}{f' and {more:,} more' if more else ''} ({reason})"
