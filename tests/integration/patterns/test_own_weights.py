"""`model-load` on the user's own files, in a folder and on S3."""

import os

import pytest

from tests.support.command import tree
from tests.support.models import safetensors, write_weights
from tests.support.proxy import Proxy

TENSORS = {"layers.0.up_proj.weight": ("BF16", 1024, 512), "layers.0.down_proj.weight": ("BF16", 512, 1024)}
SIZE = len(safetensors(TENSORS))
REFUSING_O_DIRECT = """
import errno, os

def refusing(path, flags, *more, real=os.open, **named):
    if flags & os.O_DIRECT:
        raise OSError(errno.EINVAL, "Invalid argument")
    return real(path, flags, *more, **named)

os.open = refusing
"""
pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize("library", [None, "safetensors", "runai-streamer"])
def test_the_users_files_are_read_where_they_are_and_left_as_they_were(iobench, tmp_path, library):
    before = tree(write_weights(tmp_path / "mine", TENSORS))
    summary = iobench.run({"pattern": "model-load", "model": "mine", "library": library, "gpus": 2}).json
    assert (summary["metrics"]["read.bytes"], summary["targets"][0]["url"]) == (2 * SIZE, str(tmp_path / "mine"))
    assert tree(tmp_path / "mine") == before and not (tmp_path / "iobench-data").exists()


@pytest.mark.parametrize("weights", [{"model": "mine"}, {"size": "1MiB"}])
@pytest.mark.parametrize("is_refused", [False, True])
def test_the_streamer_uses_o_direct_where_the_mount_allows_it(iobench, tmp_path, monkeypatch, weights, is_refused):
    write_weights(tmp_path / "mine", TENSORS)
    if is_refused:
        (site := tmp_path / "site").mkdir()
        (site / "sitecustomize.py").write_text(REFUSING_O_DIRECT)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    summary = iobench.run(
        {"pattern": "model-load", "library": "runai-streamer", "gpus": 1, "probes": False} | weights
    ).json
    assert summary["targets"][0]["direct"] == summary["pattern"]["target"]["direct"] == (not is_refused)
    assert any("refuses O_DIRECT" in note for note in summary["assumptions"]) == is_refused
    assert not (tmp_path / "iobench-data").exists()


def test_a_replica_streams_the_users_files_once_as_its_contract_does(iobench, tmp_path):
    write_weights(tmp_path / "mine", TENSORS)
    pattern = {"pattern": "model-load", "model": "mine", "library": "runai-streamer", "gpus": 3, "gpus_per_replica": 3}
    assert iobench.run(pattern).metrics["read.bytes"] == 2 * 2**20 + 3 * (SIZE - 2 * 2**20)
    write_weights(tmp_path / "other", {"a": ("U8", 1)})
    assert "are not those of `model`" in iobench.run(pattern | {"weights": "other"}, expect=2).complaint


def test_a_target_elsewhere_gets_weights_with_the_same_tensors(iobench, tmp_path, ram):
    write_weights(tmp_path / "mine", TENSORS)
    pattern = {"pattern": "model-load", "model": "mine", "library": "safetensors", "target": str(ram)}
    summary = iobench.run(pattern | {"gpus": 4, "gpus_per_replica": 4, "verify": "full"}).json
    assert (summary["targets"][0]["url"], summary["targets"][0]["client"]) == (str(ram), "mmap")
    header = summary["metrics"]["dataset.bytes"] - 2 * 2**20
    assert summary["metrics"]["read.bytes"] == 2 * 2**20 + 4 * header


def test_a_host_cannot_map_the_users_files_for_several_nodes(iobench, tmp_path):
    write_weights(tmp_path / "mine", TENSORS)
    outcome = iobench.run({"pattern": "model-load", "model": "mine", "library": "safetensors", "gpus": 9}, expect=2)
    assert "stand for 2 nodes" in outcome.complaint


def test_a_plan_reads_only_the_headers_from_s3(iobench, moto):
    bucket = moto.new_bucket()
    bucket.put("llama/model.safetensors", safetensors(TENSORS))
    with Proxy(moto.url) as proxy:
        pattern = {"pattern": "model-load", "model": f"s3://{bucket.name}/llama", "target": bucket.target(proxy.url)}
        assert iobench("plan", iobench.write(pattern), "--json").metrics["model.parameters"] == 2**20
        assert proxy.bytes_down < 4096
        before = bucket.objects()
        assert iobench.run(pattern).metrics["read.bytes"] == SIZE
    assert bucket.objects() == before
