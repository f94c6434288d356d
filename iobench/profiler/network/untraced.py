"""Finds the job's connections where no trace shows them being made: by the sockets that its processes hold."""

from collections import Counter
from collections.abc import Mapping

from iobench.profiler.network.peers import Hints
from iobench.profiler.network.sampler import Sampler
from iobench.profiler.tracing.job_state import Dial, Sightings


def find_sockets(sampler: Sampler, held: Mapping[int, int], hints: Hints, seen: Sightings) -> None:
    """`held` has a process's number by inode.

    A connection to one of the job's peers that no look at its descriptors could have seen is taken to be its own.
    """
    firsts: dict[int, tuple[int, int, str, int, bool, float]] = {}
    for chunk in sampler.samples.chunks():
        for cookie, inode, port, address, peer_port, is_listening, start, *_ in chunk.tolist():
            firsts.setdefault(cookie, (inode, port, address.decode(), peer_port, is_listening, start))
    listening = {port for inode, port, *_, is_listening, _ in firsts.values() if is_listening and inode in held}
    holders: dict[tuple[str, int], Counter[int]] = {}
    followed_peers = set()
    for inode, port, address, peer_port, _, start in firsts.values():
        if inode in held and port in listening:
            seen.sockets[inode] = None
        elif inode in held:
            seen.sockets[inode] = Dial(held[inode], start, address, peer_port)
            holders.setdefault((address, peer_port), Counter())[held[inode]] += 1
            followed_peers |= {(address, peer_port)} if inode in seen.followed else set()
    is_botocores = bool(seen.followed)
    for cookie, (inode, _, address, peer_port, is_listening, start) in firsts.items():
        peer = (address, peer_port)
        is_a_peer = peer in holders or not hints.endpoints.isdisjoint([peer, (None, peer_port)])
        if inode in held or is_listening or not is_a_peer or cookie in sampler.lasting:
            continue
        # A socket that was closed before the first look at it has no inode.
        name = inode or -cookie
        process = holders[peer].most_common(1)[0][0] if peer in holders else 0
        seen.sockets[name] = Dial(process, start, address, peer_port)
        if peer in followed_peers or (is_botocores and peer not in holders):
            seen.followed.add(name)
        else:
            seen.assumed_sockets += 1
    seen.followed &= seen.sockets.keys()
