"""All that is watched from outside while a job runs."""

from collections.abc import Callable

from iobench.profiler.tracing.paths import Classifier
from iobench.profiler.watching.blocked import BlockedThreads
from iobench.profiler.watching.looks import Looks
from iobench.profiler.watching.maps import Maps
from iobench.profiler.watching.tree import Tree

# In seconds. What a new map fetches before the next look is missed.
_BETWEEN_LOOKS = 0.05


class Watch:
    def __init__(self, root: int, classifier: Classifier, is_training: Callable[[int], bool] | None) -> None:
        """`is_training` is None where strace shows the job's calls."""
        self.tree = Tree(root, is_training)
        self.maps = Maps(self.tree, classifier)
        self.blocked = BlockedThreads(self.tree, self.maps, is_training or (lambda _: False))
        self._looks = [
            Looks(self.tree.look, lambda: _BETWEEN_LOOKS),
            Looks(self.maps.look, lambda: _BETWEEN_LOOKS),
            Looks(self.blocked.look, self.blocked.interval),
        ]

    @property
    def problem(self) -> str | None:
        return next(filter(None, (looks.problem for looks in self._looks)), None)

    def start(self) -> None:
        for looks in self._looks:
            looks.start()

    def finish(self) -> None:
        for looks in self._looks:
            looks.finish()
        self.maps.close()
