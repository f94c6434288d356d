"""strace's lines, written by hand, against answers worked out by hand."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iobench.commands.profile import this_host
from iobench.profiler.host.part import part_of
from iobench.profiler.host.recording import Recording
from iobench.profiler.job.profile import Profile
from iobench.profiler.tracing import events, paths
from iobench.profiler.tracing.follower import Follower
from iobench.profiler.tracing.launch import Ending
from iobench.profiler.tracing.paths import Classifier
from iobench.profiler.tracing.strace_lines import Call, LineParser, unescape
from iobench.profiler.tracing.tracer import Overhead
from tests.support.profiles import summary_of

JOB = r"""
7 100.000000 openat(AT_FDCWD</job>, "a", O_RDONLY|O_CLOEXEC) = 3</job/a> <0.001000>
7 100.010000 read(3</job/a>, ""..., 4096) = 4096 <0.002000>
7 100.020000 lseek(3</job/a>, 10000, SEEK_SET) = 10000 <0.000010>
7 100.030000 dup2(3</job/a>, 9) = 9</job/a> <0.000010>
7 100.040000 clone(child_stack=NULL, flags=CLONE_CHILD_SETTID|SIGCHLD <unfinished ...>
8 100.050000 read(9</job/a>,  <unfinished ...>
7 100.050100 <... clone resumed>, child_tidptr=0x7f) = 8 <0.010100>
8 100.053000 <... read resumed>""..., 4096) = 100 <0.003000>
7 100.060000 readv(3</job/a>, 0x7ffe, 2) = 50 <0.001000>
7 100.070000 pread64(3</job/a>, ""..., 10, 500) = 10 <0.001000>
7 100.080000 preadv2(3</job/a>, 0x7ffe, 1, 510, 0) = 20 <0.001000>
7 100.090000 read(3</job/a>, "", 4096) = 0 <0.001000>
7 100.100000 read(3</job/a>, 0x55, 4096) = -1 EIO (Input/output error) <0.001000>
7 100.110000 read(4</usr/lib/libc.so.6>, ""..., 832) = 832 <0.001000>
7 100.120000 read(5<socket:[99]>, ""..., 64) = 64 <0.001000>
7 100.130000 openat(AT_FDCWD</job>, "b", O_WRONLY|O_CREAT, 0666) = 6</job/b> <0.001000>
7 100.140000 sendfile(6</job/b>, 3</job/a>, [20] => [320], 300) = 300 <0.002000>
7 100.150000 write(6</job/b>(deleted), ""..., 700) = 700 <0.001000>
7 100.160000 close(6</job/b>) = 0 <0.001000>
7 100.170000 mmap(NULL, 8192, PROT_READ, MAP_SHARED, 3</job/a>, 0) = 0x7f00 <0.000010>
7 100.180000 newfstatat(AT_FDCWD</job>, "c", 0x7ffe, 0) = -1 ENOENT (No such file or directory) <0.001000>
7 100.185000 newfstatat(3</job/a>, "", 0x7ffe, AT_EMPTY_PATH) = 0 <0.001000>
7 100.190000 access("/dev/null/iobench/RANK/3", F_OK) = -1 ENOTDIR (Not a directory) <0.000010>
7 100.190100 access("/dev/null/iobench/enters/loader/batch/77", F_OK) = -1 ENOTDIR <0.000010>
7 100.190200 access("/dev/null/iobench/leaves/loader/1/batch/77", F_OK) = -1 ENOTDIR <0.000010>
7 100.190300 access("/dev/null/iobench/optimizer", F_OK) = -1 ENOTDIR <0.000010>
7 100.190400 access("/dev/null/iobench/shift/loader/20/-20", F_OK) = -1 ENOTDIR <0.000010>
7 100.190500 access("/dev/null/iobench/optimizer", F_OK) = -1 ENOTDIR <0.000010>
7 100.195000 access("/dev/null/iobench/s3/read/100191000/3000/0/64/32/1/s3%3A%2F%2Fb%2Fk", F_OK) = -1 ENOTDIR <0.0001>
8 100.200000 read(0<pipe:[5]>,  <unfinished ...>
7 100.205000 --- SIGCHLD {si_signo=SIGCHLD} ---
8 100.210000 <... read resumed> <unfinished ...>) = ?
8 100.210000 +++ killed by SIGKILL +++
7 100.220000 +++ exited with 0 +++
""".strip().splitlines()


def follow(lines, include=()):
    found = []
    follower = Follower(Classifier(include), found.append)
    for line in lines:
        follower.feed(line)
    return found, follower.finish()


def of_kind(found, kind):
    """Process, offset, length and whether it was sequential."""
    return [(event[3], event[8], event[9], bool(event[1] & events.SEQUENTIAL)) for event in found if event[0] == kind]


def test_offsets_follow_seeks_duplicates_and_forks():
    found, _ = follow(JOB)
    assert of_kind(found, events.READ) == [
        (0, 0, 4096, True),
        (1, 10000, 100, False),
        (0, 10100, 50, True),
        (0, 500, 10, False),
        (0, 510, 20, True),
        (0, 20, 300, False),
        (0, 64, 32, False),
    ]
    assert of_kind(found, events.WRITE) == [(0, 0, 300, True), (0, 300, 700, True)]
    assert [event[9] for event in found if event[0] == events.STORED] == [1000]
    assert [len(of_kind(found, kind)) for kind in (events.OPEN, events.MISS, events.STAT)] == [2, 1, 0]


def test_what_is_not_data_is_still_accounted_for():
    _, seen = follow(JOB)
    assert seen.set_apart[paths.LIBRARY].read == 832
    assert (seen.all_read, seen.maps, seen.mapped_bytes, seen.unreadable) == (4576 + 832 + 64, 1, 8192, 0)
    assert [(process.variable("RANK"), process.killed) for process in seen.processes.values()] == [
        (3, False),
        (3, True),
    ]
    assert seen.retries.total() == 1


def test_a_call_cut_in_two_keeps_its_own_start():
    parser = LineParser()
    parser.parse(JOB[5])
    assert parser.parse(JOB[7]) == Call(8, "read", 100.05, 0.003, '9</job/a>, ""..., 4096', 100, "")


def test_names_that_look_like_syntax():
    name = r"/d/x) = 5 \74a\76, \"\303\251\n"
    call = LineParser().parse(f'1 5.0 openat(AT_FDCWD</>, "{name}", O_RDONLY) = 3<{name}> <0.5>')
    assert (call.value, call.detail) == (3, f"<{name}>")
    assert unescape(name).encode("latin-1").decode() == '/d/x) = 5 <a>, "é\n'


@pytest.mark.parametrize(
    ("path", "include", "kind"),
    [
        ("/mnt/ckpt/model.pth", [], paths.DATA),
        ("/dev/shm/dataset/0.tar", [], paths.DATA),
        ("/opt/ml/input/data.bin", [], paths.DATA),
        ("/dev/shm/torch_12_34_0", [], paths.SYSTEM),
        ("/proc/self/maps", [], paths.SYSTEM),
        ("/home/me/env/lib/python3.12/site-packages/botocore/data/s3.json", [], paths.LIBRARY),
        ("/home/me/train.py", [], paths.LIBRARY),
        ("/data/code/sample.py", ["/data"], paths.DATA),
        ("/database/x", ["/data"], paths.EXCLUDED),
        ("s3://b/train/0", ["s3://b/train/"], paths.DATA),
        ("s3://b2/train/0", ["s3://b"], paths.EXCLUDED),
    ],
)
def test_data_is_told_from_the_rest(path, include, kind):
    assert Classifier(include).kind(path) == kind


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("share/é/ssl/cacert.pem", paths.LIBRARY),
        ("share/é/share/zoneinfo/UTC", paths.LIBRARY),
        ("share/é/lib/libdevice.10.bc", paths.LIBRARY),
        ("share/é/dataset/0.tar", paths.DATA),
        ("share/ssl/0.tar", paths.DATA),
        ("share/ssl/openssl.cnf", paths.LIBRARY),
    ],
)
def test_a_conda_environments_own_files_are_not_data(tmp_path, path, kind):
    (tmp_path / "share/é/conda-meta").mkdir(parents=True)
    assert Classifier().kind(paths.as_traced(f"{tmp_path}/{path}")) == kind


@st.composite
def mangled_line(draw):
    line = draw(st.sampled_from(JOB))
    start = draw(st.integers(0, len(line)))
    end = draw(st.integers(start, min(len(line), start + 12)))
    filler = st.text('0123456789<>()[]=,."\\/ -?x', max_size=24) | st.sampled_from(["9" * 30, "-1", "nan", "1e400"])
    return draw(st.sampled_from([line, line[:start] + draw(filler) + line[end:]]))


@given(st.lists(mangled_line() | st.text(max_size=30), max_size=25))
def test_no_line_can_break_the_analysis(tmp_path_factory, lines):
    recording = Recording(tmp_path_factory.mktemp("fuzz"), Overhead(5e-5, 2e-5))
    for line in [*JOB[:2], *lines]:
        recording.feed(line)
    summary = summary_of(Profile([part_of(this_host("fuzz"), recording.analyse(), Ending())]))
    assert summary.metrics["read.bytes"] >= 4096


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 10**9), st.booleans()), max_size=40))
def test_bytes_add_up_however_threads_interleave(reads):
    lines, cut = [], {}
    for moment, (thread, size, is_cut) in enumerate(reads, 1):
        lines += cut.pop(thread, [])
        begin, end = f"{thread} {moment}.0 read(3</d/f>, ", f'""..., {size}) = {size} <0.1>'
        lines.append(f"{begin} <unfinished ...>" if is_cut else begin + end)
        cut[thread] = [f"{thread} {moment}.1 <... read resumed>{end}"] * is_cut
    found, seen = follow(lines + [line for rest in cut.values() for line in rest])
    assert sum(read[2] for read in of_kind(found, events.READ)) == sum(size for _, size, _ in reads)
    assert seen.unreadable == 0


REUSED_DESCRIPTOR = """
7 1.0 clone3({flags=CLONE_FILES|CLONE_THREAD}, 88) = 8 <0.1>
7 2.0 openat(AT_FDCWD</tmp>, "save", O_WRONLY|O_CREAT, 0666) = 3</tmp/save> <0.1>
7 3.0 write(3</tmp/save>, ""..., 700) = 700 <0.1>
7 4.0 close(3</tmp/save> <unfinished ...>
8 5.0 openat(AT_FDCWD</tmp>, "/tmp/a_9xk2mq", O_RDWR|O_CREAT|O_EXCL|O_NOFOLLOW|O_CLOEXEC, 0600) = 3</tmp/a_9xk2mq> <0.1>
7 6.0 <... close resumed>) = 0 <2.0>
8 7.0 write(3</tmp/a_9xk2mq>, ""..., 4) = 4 <0.1>
8 8.0 close(3</tmp/a_9xk2mq>) = 0 <0.1>
8 9.0 unlink("/tmp/a_9xk2mq") = 0 <0.1>
""".strip().splitlines()


def test_a_slow_close_keeps_its_time_and_spares_the_descriptors_next_file():
    found, seen = follow(REUSED_DESCRIPTOR)
    assert [event[0] for event in found] == [events.SPAWN, events.OPEN, events.WRITE, events.STORED]
    _, _, thread, _, start, seconds, _, _, _, length, _, _ = found[-1]
    assert (thread, start, seconds, length) == (0, 3.0, 2.0, 700)
    assert (seen.set_apart[paths.SYSTEM].calls, seen.set_apart[paths.SYSTEM].written) == (3, 4)


@pytest.mark.parametrize("ending", [[], ["7 5.0 +++ killed by SIGKILL +++"]])
def test_a_file_is_stored_even_if_its_close_never_returns(ending):
    found, _ = follow(REUSED_DESCRIPTOR[:4] + ending)
    assert [event[9] for event in found if event[0] == events.STORED] == [700]


def test_a_new_threads_early_calls_keep_their_place_among_the_others():
    lines = """
7 1.0 clone3({flags=CLONE_FILES|CLONE_THREAD}, 88) = 8 <0.1>
7 2.0 clone3({flags=CLONE_FILES|CLONE_THREAD} <unfinished ...>
9 3.0 openat(AT_FDCWD</d>, "a", O_RDONLY) = 3</d/a> <0.1>
9 4.0 close(3</d/a>) = 0 <0.1>
8 5.0 openat(AT_FDCWD</d>, "b", O_RDONLY) = 3</d/b> <0.1>
8 6.0 read(3</d/b>, ""..., 10) = 10 <0.1>
7 7.0 <... clone3 resumed>, 88) = 9 <5.0>
8 8.0 read(3</d/b>, ""..., 20) = 20 <0.1>
"""
    found, _ = follow(lines.strip().splitlines())
    assert of_kind(found, events.READ) == [(0, 0, 10, True), (0, 10, 20, True)]


def reading_thread(thread, descriptors, running):
    """Lines as the kernel allows them: an open takes the lowest free descriptor, and a close frees its own at once."""
    if thread < 4:
        yield "clone3({flags=CLONE_FILES|CLONE_THREAD} <unfinished ...>"
        running[thread + 1] = reading_thread(thread + 1, descriptors, running)
        yield None
        yield f"<... clone3 resumed>, 88) = {thread + 1} <0.1>"
    for _ in range(2):
        descriptors.add(descriptor := min(set(range(3, 9)) - descriptors))
        yield f'openat(AT_FDCWD</d>, "f", O_RDONLY) = {descriptor}</d/f> <0.1>'
        for _ in range(2):
            yield f'read({descriptor}</d/f>, ""..., {thread}) = {thread} <0.1>'
        descriptors.remove(descriptor)
        yield f"close({descriptor}</d/f> <unfinished ...>"
        yield "<... close resumed>) = 0 <0.1>"
    del running[thread]
    # Linux reports the first thread's end after all others'.
    if thread > 1:
        yield "+++ exited with 0 +++"


@pytest.mark.parametrize("seed", range(3))
def test_offsets_hold_however_threads_start_and_reuse_descriptors(seed):
    chance = random.Random(seed)
    for _ in range(100):
        lines, running = ["1 1.0 lseek(0</dev/null>, 0, SEEK_CUR) = 0 <0.1>"], {}
        running[1] = reading_thread(1, set(), running)
        while running:
            thread = chance.choice(list(running))
            for text in filter(None, itertools.islice(running[thread], chance.randint(1, 6))):
                lines.append(f"{thread} {len(lines)}.5 {text}")
        found, seen = follow(lines)
        expected = [(0, offset, size, True) for size in (1, 2, 3, 4) for offset in (0, size)] * 2
        assert sorted(of_kind(found, events.READ)) == sorted(expected), "\n".join(lines)
        assert seen.unreadable == 0
