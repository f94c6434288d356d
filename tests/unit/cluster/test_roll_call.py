"""The roll call and the pulse that it carries, with a stand-in for MPI's all-reduce."""

import asyncio
from array import array
from types import SimpleNamespace

from iobench.cluster import pool
from iobench.cluster.hosts import Hosts
from iobench.cluster.pulse import Pulse, total
from iobench.cluster.roll_call import RollCall
from iobench.cluster.run_pulse import RunPulse
from iobench.engine import layout
from iobench.results.live import LiveFigures

MPI = SimpleNamespace(IN_PLACE=None, SUM=None)


class Task:
    """It stands in for its communicator and for its `Hosts`."""

    def __init__(self, rank, size, everyone):
        self.rank, self.size, self.is_root, self._everyone = rank, size, rank == 0, everyone
        self.brought, self.sent, self.handlers = [], [], {}
        self.link, self.roll_call = self, RollCall(self, MPI, 1 + len(Pulse().numbers()))

    def Get_size(self):
        return self.size

    def Iallreduce(self, _, buffer, operation):
        number = len(self.brought)
        self.brought.append(list(buffer))

        def has_ended():
            if any(len(task.brought) <= number for task in self._everyone):
                return False
            buffer[:] = array("d", map(sum, zip(*(task.brought[number] for task in self._everyone), strict=True)))
            return True

        return SimpleNamespace(Test=has_ended)

    def send(self, task, kind, *message):
        self.sent.append(message)
        self._everyone[task].handlers[kind](*message)


def tasks_of(size):
    everyone = []
    everyone += [Task(rank, size, everyone) for rank in range(size)]
    return everyone


def call_the_roll(tasks, now, leaving=()):
    for task in tasks * 2:
        task.roll_call.move(now, task.rank in leaving)


def exchange(run_pulses, pulses):
    of_task_0, *others = map(RunPulse.exchange, run_pulses, pulses)
    assert not any(others)
    return of_task_0


def test_it_shows_life_only_at_the_time_it_began_and_only_if_all_answer():
    tasks = tasks_of(3)
    call_the_roll(tasks, 1)
    call_the_roll(tasks[:2], 2)
    call_the_roll(tasks[:2], 9)
    assert [(task.roll_call.answered_at, len(task.brought)) for task in tasks] == [(1, 2), (1, 2), (1, 1)]
    call_the_roll(tasks, 10)
    assert tasks[0].roll_call.answered_at == 2


def test_one_that_ends_without_a_dead_task_shows_nothing_and_is_the_last():
    tasks = tasks_of(3)
    call_the_roll(tasks, 1)
    tasks[0].roll_call.take_sums()
    tasks.pop()
    call_the_roll(tasks, 2)
    roll_call = tasks[0].roll_call
    assert (roll_call.answered_at, roll_call.take_sums(), roll_call.is_over) == (1, None, True)


def test_all_stop_after_the_same_one_when_any_leaves():
    tasks = tasks_of(3)
    for now in range(5):
        call_the_roll(tasks, now, leaving=[1] if now >= 2 else [])
    assert [(task.roll_call.is_over, len(task.brought)) for task in tasks] == [(True, 3)] * 3


def test_task_0_gets_the_exact_total_of_64_tasks_once_and_no_message():
    tasks = tasks_of(64)
    run_pulses = [RunPulse(task, 1) for task in tasks]
    pulses = [Pulse(0.5, rank, 2, 1, 0, LiveFigures(10**13 + rank, compute_time=0.25), 3) for rank in range(64)]
    assert exchange(run_pulses, pulses) is None
    call_the_roll(tasks, 1)
    found = exchange(run_pulses, pulses)
    assert repr(found) == repr(total(pulses))
    assert exchange(run_pulses, pulses) is None and not any(task.sent for task in tasks)


def test_the_numbers_of_an_earlier_assignment_are_not_shown():
    tasks = tasks_of(2)
    run_pulses = [RunPulse(tasks[0], 2), RunPulse(tasks[1], 1)]
    exchange(run_pulses, [Pulse(), Pulse(moved=9)])
    call_the_roll(tasks, 1)
    assert run_pulses[0].exchange(Pulse()) is None


def test_a_hang_and_a_finished_task_reach_task_0_when_they_change():
    tasks = tasks_of(3)
    run_pulses, hangs = [RunPulse(task, 1) for task in tasks], []
    for now, hang in enumerate(["stuck", "stuck", ""]):
        exchange(run_pulses, [Pulse(), Pulse(finished=1), Pulse(hang=hang)])
        call_the_roll(tasks, now)
        hangs.append(run_pulses[0].exchange(Pulse()).hang)
    assert (hangs, run_pulses[0].tasks_with_finished_workers) == (["stuck", "stuck", ""], {1})
    assert [len(task.sent) for task in tasks] == [0, 1, 2]


def test_the_last_totals_do_not_go_back_when_a_task_is_lost():
    tasks = tasks_of(2)
    run_pulses, own = [RunPulse(task, 1) for task in tasks], Pulse(moved=5)
    exchange(run_pulses, [own, own])
    call_the_roll(tasks, 1)
    exchange(run_pulses, [own, own])
    for survivors, moved in (([0], 10), ([0, 1], 12)):
        tasks[0].gather = lambda pulse, root_only, ranks=survivors: asyncio.sleep(0, dict.fromkeys(ranks, pulse))
        assert asyncio.run(run_pulses[0].conclude(Pulse(moved=6))).moved == moved


def test_a_deadlock_is_found_while_task_0_has_no_worker_at_work(monkeypatch):
    monkeypatch.setattr(pool, "patience", lambda: -pool._DEADLOCK_MARGIN)
    monkeypatch.setattr(pool, "_LOOK_INTERVAL", 0.001)
    monkeypatch.setattr(pool.Pool, "_grow", lambda self, count: asyncio.sleep(0))
    hosts = Hosts(alone=True)
    gather = hosts.gather

    async def others_come_only_when_stopped(value, root_only=False):
        if isinstance(value, Pulse):
            await asyncio.wait_for(hosts.stopped.wait(), 5)
        return await gather(value, root_only)

    hosts.gather = others_come_only_when_stopped
    elsewhere = layout.Layout(1, [layout.Task("node-0", 0), layout.Task("node-1", 1)])
    asyncio.run(pool.Pool(hosts, "").run(None, elsewhere, lambda pulse: None))
    assert "all GPUs wait for each other" in str(hosts.reason)
