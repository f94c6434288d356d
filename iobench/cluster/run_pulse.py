"""The pulse of a whole assignment, which the roll call adds up for task 0."""

from iobench.cluster.hosts import Hosts
from iobench.cluster.pulse import Pulse, total


class RunPulse:
    def __init__(self, hosts: Hosts, assignment: int) -> None:
        self._hosts, self._assignment = hosts, assignment
        self._latest = Pulse()
        # A hang's words and a task's name cannot be added up. They seldom change, so they go straight to task 0.
        self._told = ("", False)
        self._hangs: dict[int, str] = {}
        self.tasks_with_finished_workers: set[int] = set()
        hosts.handlers["state"] = self._on_state

    def exchange(self, own: Pulse) -> Pulse | None:
        """Task 0 gets the pulse of all tasks, if there is a new one."""
        hosts = self._hosts
        if (state := (own.hang, own.finished > 0)) != self._told:
            self._told = state
            hosts.send(0, "state", self._assignment, hosts.rank, *state)
        if hosts.link is None:
            return own
        hosts.link.roll_call.numbers = (self._assignment, *own.numbers())
        if not hosts.is_root or not (sums := hosts.link.roll_call.take_sums()):
            return None
        # A task may still have brought the numbers of the assignment before.
        if sums[0] != self._assignment * hosts.size:
            return None
        self._latest = Pulse.of_numbers(sums[1:], hang=next(iter(self._hangs.values()), ""))
        return self._latest

    async def conclude(self, own: Pulse) -> Pulse:
        """All tasks call it when their workers are done. Without a lost task's part, the totals would go back."""
        pulses = await self._hosts.gather(own, root_only=True)
        return total(pulses.values()) if len(pulses) == self._hosts.size else self._latest

    def _on_state(self, assignment: int, task: int, hang: str, has_finished_workers: bool) -> None:
        if assignment != self._assignment:
            return
        if hang:
            self._hangs[task] = hang
        else:
            self._hangs.pop(task, None)
        if has_finished_workers:
            self.tasks_with_finished_workers.add(task)
