"""Profiles of small invented jobs, from calls as strace would print them."""

from iobench.commands.profile import this_host
from iobench.profiler.host.part import part_of
from iobench.profiler.host.recording import Recording
from iobench.profiler.job.profile import Profile
from iobench.profiler.job.summary import summarize
from iobench.profiler.tracing.launch import Ending
from iobench.profiler.tracing.tracer import Overhead
from iobench.results.summary import ProfileSummary

FORK, THREAD = "clone(flags=SIGCHLD) = {}", "clone3({{flags=CLONE_VM|CLONE_THREAD}}, 88) = {}"
READ = 'read(3</data/a>, ""..., 1048576) = 1048576'
SEND, RECEIVE = 'write(5<pipe:[1]>, ""..., 8) = 8', 'read(4<pipe:[1]>, ""..., 8) = 8'
END = "+++ exited with 0 +++"


def note(text):
    return f'access("/dev/null/iobench/{text}", F_OK) = -1 ENOTDIR (Not a directory)'


STEP = note("step")


def recorded(folder, calls, per_call=0.0, in_latency=0.0, host="one", clock=100):
    """`calls` are (thread, start, seconds, text). strace prints each as it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    recording = Recording(folder, Overhead(per_call, in_latency))
    for thread, start, seconds, text in sorted(calls, key=lambda call: round(call[1] + call[2], 9)):
        recording.feed(f"{thread} {clock + start:.6f} {text}" + f" <{seconds:.6f}>" * (text != END))
    return part_of(this_host("job", host=host), recording.analyse(), Ending())


def analyse(folder, calls, *overhead):
    return Profile([recorded(folder, calls, *overhead)])


def summary_of(profile):
    summary = summarize(ProfileSummary(name="job", status="failed"), profile.hosts, profile)
    assert summary.problems == []
    return summary


class Script:
    """One process's calls, each as the one before has ended."""

    def __init__(self, pid=1, start=0.0, **variables):
        self.pid, self.now, self.calls = pid, start, []
        for name, value in variables.items():
            self.say(f"{name}/{value}")

    def call(self, text, seconds=0.0):
        self.calls.append((self.pid, self.now, seconds, text))
        self.now += seconds
        return self

    def say(self, text):
        return self.call(note(text))

    def compute(self, seconds):
        self.now += seconds
        return self

    def batch(self, seconds, loader=7, reads=False, is_there=True):
        self.say(f"enters/loader/batch/{loader}")
        self.call(READ, seconds) if reads else self.compute(seconds)
        return self.say(f"leaves/loader/{int(is_there)}/batch/{loader}")

    def save(self, seconds):
        return self.say("enters/save").compute(seconds).say("leaves/save/1")

    def train(self, wait, compute, **batch):
        return self.batch(wait, **batch).compute(compute).say("optimizer")
