"""What a command would leave behind if it were killed now. Task 0 keeps that in the saved summary."""

from collections.abc import Callable, Sequence

from iobench.base.log import log
from iobench.cluster.hosts import Hosts


class Leftovers:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        # By task and folder: what to say of it.
        self._left: dict[tuple[int, str], str] = {}
        self.on_change: Callable[[list[str]], None] = lambda left: None
        hosts.handlers["cleaned"] = self._set

    @property
    def sentences(self) -> list[str]:
        return list(self._left.values())

    async def announce(self, urls: Sequence[str]) -> None:
        """All tasks call it, each with the folders that it is about to make. It returns once they are on record."""
        hosts = self._hosts
        for task, theirs in (await hosts.exchange(urls)).items():
            made_by = f" by {hosts.names[task]}" if hosts.size > 1 else ""
            self._left |= {(task, url): f"{url} is left: it was made{made_by}, and not cleaned up" for url in theirs}
        self.on_change(self.sentences)
        await hosts.exchange(None)

    def settle(self, url: str, problem: str | None) -> None:
        """One of this task's folders has been removed or kept, or has this problem."""
        if problem:
            log.warning("%s", problem)
        self._set(self._hosts.rank, url, problem)
        if not self._hosts.is_root:
            self._hosts.send(0, "cleaned", self._hosts.rank, url, problem)

    def take_over(self, url: str) -> bool:
        """If task 0 announced this folder, it is this task's from now on."""
        if (0, url) in self._left:
            self._left[self._hosts.rank, url] = self._left.pop((0, url))
        return (self._hosts.rank, url) in self._left

    async def compare_notes(self) -> None:
        """All tasks call it. Each then knows all that is left, in case task 0 is lost."""
        rank = self._hosts.rank
        answers = await self._hosts.gather({key: text for key, text in self._left.items() if key[0] == rank})
        self._left = {key: text for key, text in self._left.items() if key[0] not in answers}
        for theirs in answers.values():
            self._left |= theirs

    def _set(self, task: int, url: str, problem: str | None) -> None:
        if problem:
            self._left[task, url] = problem
        else:
            self._left.pop((task, url), None)
        self.on_change(self.sentences)
