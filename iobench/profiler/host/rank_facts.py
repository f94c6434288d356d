"""What each of a host's ranks did: its steps, whether its waits were seen, and what its readers were busy with."""

import numpy as np

from iobench.analysis.findings.metadata import LOOK_UPS
from iobench.profiler.host.moved import moved_by_rank
from iobench.profiler.host.recording import Recorded
from iobench.profiler.steps.ledger import Ledger
from iobench.profiler.steps.marks import MARKS
from iobench.profiler.steps.sampled import sampled_tables
from iobench.profiler.steps.unseen import Evidence
from iobench.profiler.tracing import events
from iobench.profiler.watching.stacks import FETCH, LOADER, SAVE
from iobench.results.host_profile import RankFacts, Source, StepTable
from iobench.results.measured.measurement import joined, length_of

# A process that did less than this share of the busiest one's work is a helper, and no reader.
_OF_THE_BUSIEST = 0.25
# A sampled job without a DataLoader is known to be starved from this share of waits on. Fewer may be a part of more.
_CLEARLY_WAITING = 0.05
# A DataLoader that feeds fewer of the steps may be only a validation's. One taking may be only a last join.
_MOST_STEPS, _FEWEST_TAKINGS = 0.5, 2


def _bytes(facts: RankFacts, source: Source, operation: str) -> int:
    return sum(moved.bytes for moved in facts.moved if (moved.source, moved.operation) == (source, operation))


def _pids(found: Recorded, place: int) -> set[int]:
    return {found.seen.processes[number].pid for number, own in found.ranks.places.items() if own == place}


def _in_requests(found: Recorded, place: int) -> float:
    """With the look-ups that go with its reads. Workers may come and go with the epochs, or take turns."""
    readers = [one for number, one in found.activity.by_process["read"].items() if found.ranks.places[number] == place]
    most = max((one.tally.seconds for one in readers), default=0.0)
    readers = [one for one in readers if one.tally.seconds >= _OF_THE_BUSIEST * most and one.last > one.first]
    if not readers:
        return 0.0
    of_each = sum(one.tally.seconds for one in readers) / sum(one.last - one.first for one in readers)
    of_busiest = most / (max(one.last for one in readers) - min(one.first for one in readers))
    seconds = dict.fromkeys(events.OPERATIONS, 0.0)
    for flow, traffic in found.activity.measurement.traffic.items():
        seconds[flow.operation] += traffic.by_gpu[place].seconds if place in traffic.by_gpu else 0.0
    with_look_ups = 1 + sum(seconds.get(name, 0.0) for name in LOOK_UPS) / (seconds["read"] or 1.0)
    return min(1.0, max(of_each, of_busiest) * with_look_ups)


def _workers_busy(found: Recorded, pids: set[int]) -> float | None:
    times = [
        (one.fetch_seconds, one.last_fetch - one.first_fetch)
        for one in found.seen.processes.values()
        if one.pid in pids
    ]
    times += [(one.seconds(FETCH), length_of(one.seen)) for pid, one in found.sampled_workers.items() if pid in pids]
    busy, whole = map(sum, zip((0.0, 0.0), *times, strict=True))
    return busy / whole if whole else None


def _add_readers(found: Recorded, place: int, facts: RankFacts, trainer: int | None) -> None:
    """`trainer` is the id of the process that takes the steps."""
    pids = _pids(found, place)
    faults = [waits for (pid, _), waits in found.watch.blocked.in_faults.items() if pid in pids]
    facts.fault_time = sum(waits.seconds for waits in faults)
    facts.readers_in_faults = min(1.0, facts.fault_time / (sum(waits.span for waits in faults) or np.inf))
    facts.readers_in_requests = _in_requests(found, place)
    workers = [one for pid, one in found.watch.tree.processes.items() if pid in pids and one.parent == trainer]
    most = max((one.cpu_time for one in workers), default=0.0)
    workers = [one for one in workers if one.cpu_time >= _OF_THE_BUSIEST * most]
    lifetimes = sum(one.last_seen - one.first_seen for one in workers)
    facts.readers_on_cpu = min(1.0, sum(one.cpu_time for one in workers) / lifetimes) if lifetimes else 0.0
    facts.workers_busy = _workers_busy(found, pids)
    facts.is_on_gpu = trainer in found.watch.maps.on_gpu


def _evidence(found: Recorded, thread: int, facts: RankFacts, table: StepTable) -> Evidence:
    ledger, blocked = found.ledgers[thread], found.watch.blocked
    process, place = found.seen.processes[ledger.process], found.ranks.places[ledger.process]

    def in_steps(moves: StepTable) -> StepTable:
        during: StepTable = moves[(moves["end"] > ledger.first) & (moves["start"] < ledger.last)]
        return during

    outside, with_store = in_steps(found.network.outside), in_steps(found.network.unattributed)
    own = outside[outside["by"] == ledger.process]
    # Other ranks are among the servers, and a collective sends as much as it receives.
    received = int(own["read"].sum() - own["write"].sum())
    own_with_store = with_store[with_store["by"] == ledger.process]
    of_others = with_store[(found.activity.rank_of[with_store["by"]] == place) & (with_store["by"] != ledger.process)]
    others = [number for number, rank in found.ranks.places.items() if rank == place and number != ledger.process]
    own_faults = blocked.in_faults.get((process.pid, found.seen.thread_ids[thread]))
    in_process = [waits for (pid, _), waits in blocked.in_faults.items() if pid == process.pid]
    mapped = max(process.mapped_bytes, _bytes(facts, "maps", "read"))
    return Evidence(
        process=process,
        seconds=float(table["seconds"].sum()),
        data_stall=float(table["data"].sum()),
        has_loader=bool(np.mean(table["batches"][:-1] > 0) >= _MOST_STEPS),
        takes_from_threads=ledger.takings >= _FEWEST_TAKINGS,
        unexplained=ledger.unexplained,
        seconds_after=found.activity.measurement.elapsed - ledger.last,
        read_after=found.read_since_step[place].total(),
        has_saves=bool(ledger.saves),
        has_received=ledger.has_received,
        received=received,
        from_store=int(own_with_store["read"].sum()),
        sent=int(own_with_store["write"].sum()),
        read_by_threads=found.read_in_steps[ledger.process] - ledger.bytes_read,
        read_by_processes=sum(found.read_in_steps[number] for number in others) + int(of_others["read"].sum()),
        faults_of_threads=sum(waits.seconds for waits in in_process if waits is not own_faults),
        mapped_unsampled=0 if process.pid in blocked.sampled else mapped,
        read_untraced=_bytes(facts, "counters", "read"),
        written_untraced=_bytes(facts, "counters", "write"),
    )


def _add_steps(found: Recorded, thread: int, facts: RankFacts) -> StepTable:
    ledger, kind = found.ledgers[thread], found.marks.by_thread[thread].kind
    # A job that marks its own steps has said where they end.
    table = ledger.table(kind != events.STEP, found.activity.measurement.elapsed)
    facts.steps, facts.marked_by = ledger.count + (thread in found.marks.with_a_batch), MARKS[kind]
    facts.first_step, facts.saves = ledger.first, ledger.saves
    if (loader := ledger.training_loader) is not None:
        facts.first_batch_time = ledger.loaders[loader].first_batch_time
    evidence = _evidence(found, thread, facts, table)
    facts.unseen_reading, facts.unseen_writing = evidence.unseen_reading(), evidence.unseen_writing()
    facts.is_on_gpu |= evidence.process.has_measured_gpu
    facts.may_be_hidden = facts.is_on_gpu and not (evidence.process.has_measured_gpu and evidence.has_loader)
    return table


def _sampled_tables(found: Recorded) -> dict[int, StepTable]:
    seconds, blocked = found.activity.measurement.elapsed, found.watch.blocked
    shares = {}
    for number in found.sampled:
        main_thread = (found.seen.processes[number].pid,) * 2
        shares[number] = sum(waits[main_thread].seconds for waits in (blocked.in_faults, blocked.in_calls)) / seconds
    return sampled_tables(found.sampled, shares, seconds)


def _add_samples(found: Recorded, number: int, facts: RankFacts, table: StepTable) -> None:
    thread = found.sampled[number]
    facts.samples, facts.may_be_hidden = round(length_of(joined(thread.seen)) * thread.rate), facts.is_on_gpu
    facts.saves = len(joined(thread.stretches[SAVE]))
    has_loader = any(other.seconds(LOADER) for other in found.sampled.values())
    if not has_loader and table["data"].sum() < _CLEARLY_WAITING * table["seconds"].sum():
        facts.unseen_reading = (
            "was never seen in a DataLoader, and hardly ever in a read. Watch it for longer, or start it under "
            "`iobench profile`."
        )


def stepping_ledgers(found: Recorded) -> dict[int, tuple[int, Ledger]]:
    """By rank, the thread that timed the most steps."""
    timed = sorted(found.ledgers.items(), key=lambda item: item[1].count)
    return {
        found.ranks.places[one.process]: (thread, one)
        for thread, one in timed
        if one.first is not None and one.last > one.first
    }


def rank_facts(found: Recorded) -> tuple[list[RankFacts], dict[int, StepTable]]:
    moved, ledgers, sampled = moved_by_rank(found), stepping_ledgers(found), _sampled_tables(found)
    by_place = {found.ranks.places[number]: number for number in sampled}
    ranks, tables = [], {}
    for place, rank in enumerate(found.ranks.numbers):
        ranks.append(facts := RankFacts(rank=rank, moved=moved[place]))
        process = ledgers[place][1].process if place in ledgers else by_place.get(place)
        _add_readers(found, place, facts, None if process is None else found.seen.processes[process].pid)
        if place in ledgers:
            tables[place] = _add_steps(found, ledgers[place][0], facts)
        elif process is not None:
            tables[place] = sampled[process]
            _add_samples(found, process, facts, tables[place])
    return ranks, tables
