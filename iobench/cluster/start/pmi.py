"""Answers the questions that MPICH asks its launcher, in version 1 of the Process Management Interface.

MPICH's own launcher cannot serve here. Its port stays open to all for the whole run, and a few stray bytes hang it.
"""

from collections.abc import Callable

# The lengths that MPICH's launcher allows.
_LIMITS = "kvsname_max=256 keylen_max=64 vallen_max=1024"
_FIXED_ANSWERS = {
    "init": "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": f"cmd=maxes {_LIMITS} rc=0",
    "get_appnum": "cmd=appnum appnum=0 rc=0",
    "get_universe_size": "cmd=universe_size size=-1 rc=0",
    "get_my_kvsname": "cmd=my_kvsname kvsname=iobench rc=0",
    "finalize": "cmd=finalize_ack rc=0",
}
# iobench's own command, for when MPI has connected.
STARTED = "started"
BARRIER_PASSED = "cmd=barrier_out rc=0"


class Pmi:
    """For one task. What it puts, the others can get after the next barrier."""

    def __init__(self, enter_barrier: Callable[[dict[str, str]], None], on_start: Callable[[], None]) -> None:
        self._enter_barrier, self._on_start = enter_barrier, on_start
        self.values: dict[str, str] = {}
        self._unshared: dict[str, str] = {}
        self.has_aborted = False

    def answer(self, request: str) -> str | None:
        """None where the answer comes later, or never."""
        fields = dict(word.partition("=")[::2] for word in request.split())
        match fields["cmd"]:
            case "put":
                self.values[fields["key"]] = self._unshared[fields["key"]] = fields["value"]
                return "cmd=put_result rc=0"
            case "get" if fields["key"] in self.values:
                return f"cmd=get_result rc=0 value={self.values[fields['key']]}"
            case "get":
                return "cmd=get_result rc=1 msg=not_found"
            case "barrier_in":
                self._enter_barrier(self._unshared)
                self._unshared = {}
                return None
            case "abort":
                self.has_aborted = True
                return None
            case command if command == STARTED:
                self._on_start()
                return None
            case command:
                return _FIXED_ANSWERS.get(command, f"cmd={command}_result rc=1 msg=not_supported")
