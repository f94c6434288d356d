"""No file runs code by itself, no result holds its text, and no failure leaves a process."""

import json
import signal

import pytest

from tests.support.command import tree
from tests.support.namespaces import wait_until
from tests.support.users_code import are_gone, loader, notes, saves, with_traceback, write_code

pytestmark = pytest.mark.usefixtures("without_html")
RUNS = "note('ran', 1)\ndef batches(): return range(3)"
PLAIN = {"pattern": "training-read", "dataset": {"shards": 1, "samples_per_shard": 64, "sample_size": 100}}
JUDGED = loader(require={"steps": "== 3"})
CONTRACT = {"repeats": 1, "tests": [{"name": "plain", "run": PLAIN}, {"name": "own", "run": JUDGED}]}
TOGETHER = {"pattern": "together", "jobs": [{"name": "a", "run": PLAIN}, {"name": "b", "run": loader()}]}


@pytest.mark.parametrize(
    ("command", "keys", "more"),
    [
        ("run", loader(), []),
        ("run", saves(), []),
        ("run", TOGETHER, []),
        ("sweep", loader(), ["--vary", "gpus=1,2"]),
        ("validate", CONTRACT, []),
        ("nightly", CONTRACT, ["--target", "target", "--history", "nights"]),
    ],
)
def test_a_file_that_names_a_function_is_refused_without_code(iobench, tmp_path, command, keys, more):
    write_code(tmp_path, RUNS, "batches.py")
    file = iobench.write(keys)
    before = {name for name, content in tree(tmp_path).items() if content}
    assert "give its file with --code" in iobench(command, file, *more, expect=2).complaint
    assert {name for name, content in tree(tmp_path).items() if content} == before


def test_a_result_folder_runs_no_code_and_goes_on_only_with_the_same(iobench, tmp_path):
    code = write_code(tmp_path, RUNS)
    contract = {"repeats": 1, "tests": [{"name": name, "run": JUDGED} for name in ("one", "two")]}
    iobench("validate", iobench.write(contract), "--code", code, "--only", "one", "--out", "out")
    assert "--code" in iobench("validate", "--resume", "out", expect=2).complaint
    assert "--code" in iobench("validate", "out/contract.yaml", expect=2).complaint
    other = write_code(tmp_path, f"{RUNS}\n", "other.py")
    assert "not the file" in iobench("validate", "--resume", "out", "--code", other, expect=2).complaint
    (tmp_path / "out/01-one-1/summary.json").rename(tmp_path / "aside")
    assert "1 GPU was busy" in iobench("report", "out/01-one-1").out
    (tmp_path / "aside").rename(tmp_path / "out/01-one-1/summary.json")
    assert len(notes(tmp_path, "ran")) == 1
    assert iobench("validate", "--resume", "out", "--code", code, "--json").metrics["tests.two.steps"] == 3


def test_a_job_beside_another_runs_its_code(iobench, tmp_path):
    result = iobench.run(TOGETHER, "--code", write_code(tmp_path, RUNS)).json
    assert result["metrics"]["jobs.b.steps"] == 3 and not result["problems"]


@pytest.mark.parametrize(
    ("keys", "text", "more", "advice"),
    [
        (loader(), "def batchs(): pass", [], "no function 'batches'. It has note, batchs"),
        (loader(), "def batches(epoch): pass", [], "the argument 'epoch'"),
        (loader(), "def batches(data): pass", [], "Add `dataset"),
        (loader(), "def batches(): pass", [], "returned NoneType"),
        (loader(), "async def batches(): pass", [], "async"),
        (loader(), RUNS, ["--python", "nowhere"], "no program"),
        (loader(), RUNS, ["--code", "nowhere.py"], "cannot read"),
        (loader(code={"loader": "mine.py:batches"}), RUNS, [], "only a function's name"),
        (loader(code="mine.py"), RUNS, [], "name the functions"),
        (loader(code={"loader": "batches", "gpus": 1}, gpus=2), RUNS, [], "`library`"),
        (loader(code={"loader": "batches", "save": "save"}), RUNS, [], "how often"),
        (loader(gpus=1024), RUNS, [], "64 is the most"),
        (saves(code={"restore": "restore"}), RUNS, [], "only with `save`"),
        (saves(target="null://"), RUNS, [], "Give a folder"),
        (PLAIN, RUNS, [], "names no function"),
    ],
)
def test_bad_input_names_its_fix(iobench, tmp_path, keys, text, more, advice):
    assert advice in iobench.run(keys, "--code", write_code(tmp_path, text), *more, expect=2).complaint
    assert not (tmp_path / "iobench-data").exists()


FAILS = """
    def batches(rank):
        child = subprocess.Popen(["sleep", "300"], start_new_session=True)
        note("pids", os.getpid())
        note("pids", child.pid)
        for step in range(10**6):
            if (rank, step) == (1, 4):
                note("came", 1)
                {}
            yield step
"""


def started(iobench, tmp_path, statement, **keys):
    code = write_code(tmp_path, FAILS.format(statement))
    return iobench.start(loader(gpus=2, **keys), "--code", code, "--out", "out")


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        (
            "raise ValueError('bad ' + 'sample')",
            "code.loader failed on rank 1 (mine.py, line 15): ValueError: bad sample",
        ),
        ("sys.exit('enough')", "SystemExit: enough"),
        ("os.kill(os.getpid(), 11)", "rank 1 was killed by SIGSEGV"),
        ("os._exit(5)", "rank 1 exited with code 5"),
        ("time.sleep(300)", "code.loader hung on rank 1"),
    ],
)
def test_a_failure_leaves_a_partial_result_and_no_process(iobench, tmp_path, statement, complaint):
    done = with_traceback(started(iobench, tmp_path, statement, target={"url": "target", "timeout": "3s"}))
    assert done.code == 3 and complaint in done.complaint
    assert (done.json["status"], done.metrics["steps"], done.json["problems"]) == ("failed", 4, [])
    assert are_gone(notes(tmp_path, "pids"), seconds=0) and not (tmp_path / "target").exists()
    assert (statement in done.err) == statement.startswith(("raise", "sys"))
    assert not any(statement.encode() in content for content in tree(tmp_path / "out").values() if content)
    assert ('mine.py", line 15' in (tmp_path / "out/iobench.log").read_text()) == ("_exit" not in statement)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_iobench(iobench, tmp_path, number):
    iobench.forked = False
    process = started(iobench, tmp_path, "time.sleep(300)")
    wait_until(lambda: notes(tmp_path, "came"), "the fifth batch")
    process.send_signal(number)
    done = with_traceback(process)
    assert are_gone(notes(tmp_path, "pids"), seconds=0 if number == signal.SIGINT else 10)
    if number == signal.SIGINT:
        summary = json.loads((tmp_path / "out/summary.json").read_text())
        assert (done.code, summary["status"], summary["metrics"]["steps"]) == (130, "interrupted", 4)


def test_a_rank_that_waits_for_a_busy_one_has_not_hung(iobench, tmp_path):
    text = """
        def save(path, rank):
            for _ in range(0 if rank else 40):
                with open(f"{path}/all", "ab") as file:
                    file.write(bytes(2**16))
                time.sleep(0.1)
            if not rank:
                Path(path, "done").touch()
            while not Path(path, "done").exists():
                time.sleep(0.05)
    """
    pattern = saves(gpus=2, target={"url": "target", "timeout": "2s"})
    assert iobench.run(pattern, "--code", write_code(tmp_path, text)).metrics["write.bytes"] == 40 * 2**16
