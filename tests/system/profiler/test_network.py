"""Traffic that only the job's sockets show, against the bytes that plain servers on loopback sent and took."""

import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from pytest import approx

from iobench import load_result
from tests.support.namespaces import wait_until
from tests.support.needs import need_programs

pytestmark = pytest.mark.usefixtures("without_html")
MB = 10**6
PRELUDE = """
import iobench, os, shutil, socket, sys, threading, time
from urllib.request import urlopen
STORE, OTHER = os.environ["STORE"], os.environ["OTHER"]
def get(size, server=STORE):
    return urlopen(f"{server}/{size}").read()
def download(size, name):
    os.makedirs("cache", exist_ok=True)
    with open("cache/part", "wb") as file:
        shutil.copyfileobj(urlopen(f"{STORE}/{size}"), file)
    os.rename("cache/part", f"cache/{name}")
"""


class Sized(BaseHTTPRequestHandler):
    """`GET /N` gives N bytes."""

    def do_GET(self):
        self._answer(int(self.path[1:]))

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self._answer(0)

    def _answer(self, size):
        self.wfile.write(f"HTTP/1.0 200 OK\r\ncontent-length: {size}\r\n\r\n".encode() + bytes(size))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def servers():
    running = {name: ThreadingHTTPServer(("127.0.0.1", 0), Sized) for name in ("STORE", "OTHER")}
    for server in running.values():
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield {name: f"http://127.0.0.1:{server.server_port}" for name, server in running.items()}
    for server in running.values():
        server.shutdown()
        server.server_close()


@pytest.fixture
def profile(iobench, servers):
    need_programs("strace")

    def profile(code, *flags, names_the_store=True):
        variables = os.environ | servers | ({"AWS_ENDPOINT_URL": servers["STORE"]} if names_the_store else {})
        iobench("profile", "--out", "out", *flags, "--", sys.executable, "-c", PRELUDE + code, env=variables)
        summary = load_result(iobench.folder / "out").summary
        return summary["metrics"], " ".join(summary["headline"] + summary["assumptions"])

    return profile


def test_only_the_named_store_counts(profile):
    metrics, words = profile("get(5_000_000); urlopen(STORE, bytes(2_000_000)); get(3_000_000, OTHER)")
    assert (metrics["read.bytes"], metrics["write.bytes"]) == approx((5 * MB, 2 * MB), rel=0.01)
    assert metrics["profile.coverage"] == 0 and "read.requests" not in metrics
    assert "Not attributed to objects: 4.77 MiB read" in words
    assert "does not seem to be the store" in words


def test_a_store_that_nothing_names_is_said_to_be_assumed(profile):
    metrics, words = profile("get(5_000_000); get(2000, OTHER)", names_the_store=False)
    assert metrics["read.bytes"] == approx(5 * MB, rel=0.0003)
    assert "it is taken to be 127.0.0.1" in words


def test_connections_that_end_between_two_looks_are_counted(profile):
    metrics, _ = profile("for _ in range(200): get(50_000)")
    assert (metrics["read.bytes"], metrics["write.bytes"]) == (approx(10 * MB, rel=0.01), 0)


def test_what_the_jobs_own_processes_exchange_is_not_storage(profile):
    code = """
listener = socket.create_server(("127.0.0.1", 0))
if not os.fork():
    socket.create_connection(listener.getsockname()).sendall(bytes(8_000_000))
    os._exit(0)
listener.accept()[0].makefile("rb").read()
get(2_000_000)
"""
    metrics, _ = profile(code, names_the_store=False)
    assert (metrics["read.bytes"], metrics["write.bytes"]) == (approx(2 * MB, rel=0.01), 0)


def test_coverage_is_the_share_that_files_account_for(profile, tmp_path):
    (tmp_path / "data.bin").write_bytes(bytes(3 * MB))
    metrics, _ = profile("open('data.bin', 'rb').read(); get(1_000_000)")
    assert (metrics["read.bytes"], metrics["profile.coverage"]) == approx((4 * MB, 0.75), rel=0.01)


def test_a_few_known_requests_do_not_stand_for_the_job(profile, tmp_path):
    (tmp_path / "index.bin").write_bytes(bytes(20_000))
    metrics, _ = profile("open('index.bin', 'rb').read(); get(2_000_000)")
    assert metrics["profile.coverage"] == approx(0.01, rel=0.02)
    assert not {"read.requests", "read.latency_p50"} & set(metrics)


FILLS_A_CACHE = """
for index in range(4):
    download(3_000_000, index)
    open(f"cache/{index}", "rb").read()
"""


def test_a_download_is_read_once_and_is_no_checkpoint(profile):
    metrics, words = profile(FILLS_A_CACHE)
    assert (metrics["read.bytes"], metrics["write.bytes"]) == (approx(12 * MB, rel=0.01), 0)
    assert "checkpoint.count" not in metrics and "Those are downloads" in words


def test_an_included_cache_is_data_but_still_no_checkpoint(profile, tmp_path):
    metrics, _ = profile(FILLS_A_CACHE, "--include", tmp_path / "cache")
    assert (metrics["read.bytes"], metrics["write.bytes"]) == (12 * MB, 12 * MB)
    assert "checkpoint.count" not in metrics


@pytest.mark.parametrize("fetch", ["get(3_000_000)", "download(3_000_000, step); open(f'cache/{step}', 'rb').read()"])
def test_a_save_beside_network_reads_is_still_a_checkpoint(profile, fetch):
    code = f"""
os.mkdir("saves")
for step in range(4):
    {fetch}
    iobench.step()
    if step == 2:
        open("saves/model.pt", "wb").write(bytes(5_000_000))
"""
    metrics, _ = profile(code)
    assert (metrics["checkpoint.count"], metrics["checkpoint.bytes"], metrics["write.bytes"]) == (1, 5 * MB, 5 * MB)


def test_no_utilization_is_given_where_the_waits_were_not_seen(profile):
    metrics, words = profile("for _ in range(5): get(1_000_000); iobench.step()")
    assert metrics["steps"] == 5 and not {"gpu.utilization", "gpu.data_stall"} & set(metrics)
    assert "utilization is not known" in words


@pytest.mark.parametrize("code", ["get(5_000_000)", "for _ in range(100): get(50_000)"])
def test_without_strace_the_sockets_still_give_the_bytes(profile, code):
    metrics, _ = profile(code, "--no-trace")
    assert (metrics["read.bytes"], metrics["write.bytes"]) == (approx(5 * MB, rel=0.01), 0)


WHILE_UNWATCHED = """
import signal
os.kill(os.getppid(), signal.SIGSTOP)
try:
    get(5_000_000)
    time.sleep(0.5)
finally:
    os.kill(os.getppid(), signal.SIGCONT)
"""


def test_without_strace_a_brief_connection_counts_however_rare_the_looks_are(profile):
    """They are seconds apart in a long job, and on a busy host."""
    metrics, words = profile(WHILE_UNWATCHED, "--no-trace")
    assert metrics["read.bytes"] == approx(5 * MB, rel=0.01)
    assert "1 connection to the job's peers ended too soon" in words


BESIDE_A_STRANGER = """
get(2_000_000)
open("began", "w").close()
while not os.path.exists("ended"):
    time.sleep(0.05)
"""


def test_without_strace_a_lasting_connection_of_another_program_does_not_count(profile, servers, tmp_path):
    def fetch():
        wait_until((tmp_path / "began").exists, "the job's start")
        stranger.sendall(f"GET /{3 * MB} HTTP/1.0\r\n\r\n".encode())
        (tmp_path / "ended").write_bytes(stranger.recv(3 * MB, socket.MSG_WAITALL))

    with socket.create_connection(("127.0.0.1", urlsplit(servers["STORE"]).port)) as stranger:
        threading.Thread(target=fetch, daemon=True).start()
        metrics, _ = profile(BESIDE_A_STRANGER, "--no-trace")
    assert (metrics["read.bytes"], (tmp_path / "ended").stat().st_size) == (approx(2 * MB, rel=0.01), 3 * MB)
