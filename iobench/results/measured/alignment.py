"""The sums about requests that are not whole blocks or pages. Each name is followed by that size, and then by where."""

from collections.abc import Mapping

# By place: the bytes of the O_DIRECT reads that were widened, and what those fetched beyond that.
WIDENED, SURPLUS = "direct.widened", "direct.surplus"
# By place: the bytes that O_DIRECT could not write.
BUFFERED = "direct.buffered"
# By activity and place. The readers that went all over their files, through the page cache.
AT_RANDOM = "page_cache.at_random"


def with_size(name: str, size: int) -> str:
    return f"{name}/{size}"


def by_size(sums: Mapping[tuple[str, int], float], name: str, where: str) -> dict[int, float]:
    """Hosts may differ in the size."""
    found: dict[int, float] = {}
    for (whole_name, _), amount in sums.items():
        first, _, rest = whole_name.partition("/")
        size, _, last = rest.partition("/")
        if (first, last) == (name, where):
            found[int(size)] = found.get(int(size), 0.0) + amount
    return found
