import pytest

from iobench.base.errors import InputError
from iobench.config.host_list import parse_hosts, read_hostfile

BOTH = ["node-1", "node-2"]


@pytest.mark.parametrize(
    ("content", "hosts"),
    [
        (b"node-1\nnode-2", BOTH),
        (b"# Open MPI's\nnode-1 slots=8 max_slots=8\n\n  node-2\tslots = 8 # new\n", BOTH),
        (b"node-1:8\nnode-2:8\n", BOTH),
        (b"node-1\nnode-1\nnode-2\nnode-2\n", BOTH),
        (b"node-1, node-2\n", BOTH),
        ("node-1\r\nnode-2\r\n".encode("utf-8-sig"), BOTH),
        ("node-1\r\nnode-2\r\n".encode("utf-16"), BOTH),
        (
            b"ubuntu@10.0.0.1:4\nfd00::1:8\nme@a.example@b.example\n",
            ["ubuntu@10.0.0.1", "fd00::1:8", "me@a.example@b.example"],
        ),
    ],
)
def test_a_hostfile_of_any_launcher_gives_each_host_once(tmp_path, content, hosts):
    (tmp_path / "hosts").write_bytes(content)
    assert read_hostfile(str(tmp_path / "hosts")) == hosts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,-oProxyCommand=x", "'-oProxyCommand=x' is no host"),
        ("a;b", "is no host"),
        ("node[1-4]", "scontrol show hostnames"),
        ("“a,b”", "curly quotes"),
        (" , ", "names no host"),
    ],
)
def test_what_is_no_host_is_refused_with_the_fix(text, words):
    with pytest.raises(InputError, match=words):
        parse_hosts(text)


def test_a_fault_in_a_file_has_its_line(tmp_path):
    (tmp_path / "hosts").write_text("node-1\n[workers]\n")
    with pytest.raises(InputError, match="hosts:2: "):
        read_hostfile(str(tmp_path / "hosts"))
