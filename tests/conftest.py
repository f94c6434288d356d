import gc
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import namespaces, servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.forks import fork_workers, read_s3_models_once
from tests.support.needs import need, need_privilege, need_programs
from tests.support.proxy import Proxy

servers.isolate_environment()
read_s3_models_once()
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_state(tmp_path_factory, request, monkeypatch):
    """`check` keeps its figures there, and `plan` reads them."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / str(id(request.node))))


def pytest_collection_modifyitems(items):
    """Tests that depend on a link's speed run last, and `make test-system` gives them the machine alone."""
    items.sort(key=lambda item: (bool(item.get_closest_marker("paced")), not item.get_closest_marker("long")))


@pytest.fixture(scope="session")
def minio():
    need_programs("minio")
    # In RAM, the server's own disk cannot be mistaken for a planted fault.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, servers.start_minio(folder) as server:
        yield server


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with servers.start_moto(tmp_path_factory.mktemp("moto")) as server:
        yield server


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    need_programs("weed")
    with servers.start_seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def proxy(minio):
    with Proxy(minio.url) as running:
        yield running


@pytest.fixture
def ram():
    folder = Path(tempfile.mkdtemp(dir="/dev/shm"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def without_html(monkeypatch, iobench):
    """Drawing takes longer than a small run does."""
    iobench.program = PROGRAM_WITHOUT_HTML
    monkeypatch.setattr("iobench.runner.output.files.save_report", lambda result: None)


@pytest.fixture
def iobench(tmp_path):
    """Set `forked` to False where the start-up, or the memory of a process, is under test."""
    return Command(tmp_path, forked=True)


@pytest.fixture(scope="module")
def shared_iobench(tmp_path_factory):
    """For a run that the tests of a module share."""
    return Command(tmp_path_factory.mktemp("shared"), forked=True)


@pytest.fixture(scope="module")
def forked_workers():
    """For the runs that a test makes in its own process."""
    with pytest.MonkeyPatch.context() as patch:
        fork_workers(patch.setattr)
        yield


@pytest.fixture(scope="session")
def moosefs(tmp_path_factory):
    with namespaces.moosefs(tmp_path_factory.mktemp("moosefs")) as mounts:
        yield mounts


@pytest.fixture
def small_disk(tmp_path):
    need_programs("mount", "umount")
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True, check=False
    )
    need_privilege(mounted.returncode == 0, "the right to mount")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


@pytest.fixture
def mpi(monkeypatch):
    need_programs("mpiexec")
    need(importlib.util.find_spec("mpi4py"), "mpi4py")
    # Keep MPI itself to shared memory and loopback.
    monkeypatch.setenv("UCX_TLS", "self,sysv,posix")
    monkeypatch.setenv("FI_PROVIDER", "tcp")
    monkeypatch.setenv("FI_TCP_IFACE", "lo")


@pytest.fixture
def hosts(tmp_path, mpi):
    """Gives a launcher for tasks named node-0, node-1 and so on. Each first runs its own shell command."""
    need_programs("unshare", "hostname", "mount")
    need_privilege(subprocess.run(["unshare", "-um", "true"], check=False).returncode == 0, "UTS and mount namespaces")

    def launcher(*setups, start=("mpiexec",), prefixes=None):
        cases = "".join(
            f'{rank}) {setup or ":"}; exec {shlex.join(prefixes[rank]) if prefixes else ""} "$@";;\n'
            for rank, setup in enumerate(setups)
        )
        script = tmp_path / "host.sh"
        script.write_text(f'set -e\nhostname "node-$PMI_RANK"\ncase $PMI_RANK in\n{cases}esac\n')
        return [*start, "-n", str(len(setups)), "unshare", "-um", "sh", str(script)]

    return launcher


def pytest_collection_finish():
    """As the command line does. Scanning all that was imported, again and again, would take a tenth of the time."""
    gc.freeze()
    gc.set_threshold(100_000)
