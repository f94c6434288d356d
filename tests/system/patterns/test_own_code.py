"""The shipped examples of the user's own code, with their real libraries, by the proxy's counts."""

import json

import pytest
from pytest import approx

from tests.support.formats import Shape, upload, write_files, write_parquet, written
from tests.support.needs import need_modules
from tests.support.paths import ROOT
from tests.support.users_code import loader, notes, saves, with_traceback, write_code

pytestmark = pytest.mark.usefixtures("without_html")
SHAPE = Shape(shards=4, per_shard=24, sample_size=200_000)
LOADER = {"code": {"loader": "make_loader"}, "batch_size": 4, "readers": 1, "gpus": 2}
# Of the state in the example, for each rank.
STATE_BYTES = 8 * 1024 * 1024 * 4


@pytest.mark.parametrize(("example", "writer"), [("pytorch_dataset", write_files), ("hugging_face", write_parquet)])
def test_a_loaders_bytes_are_those_that_the_store_sent(iobench, bucket, proxy, tmp_path, example, writer):
    need_modules("torch", "datasets")
    url = upload(bucket, written(writer, tmp_path / "data", SHAPE), "data")
    before, pattern = bucket.objects(), loader(**LOADER, dataset={"url": url}, target=bucket.target(proxy.url))
    result = iobench.run(pattern, "--code", ROOT / f"examples/{example}.py").json
    assert result["metrics"]["steps"] == 12 and "torch" in result["code"]["versions"]
    assert result["metrics"]["read.bytes"] == approx(4 * 24 * 200_000, rel=0.03)
    # Before the timing, Hugging Face datasets reads a footer on each rank.
    assert result["metrics"]["read.bytes"] == approx(proxy.bytes_down, rel=0.02)
    assert bucket.objects() == before


@pytest.mark.parametrize(("save", "is_on_s3"), [("save", True), ("save_in_background", False)])
def test_distributed_checkpoint_works_across_two_hosts(iobench, bucket, proxy, mpi, save, is_on_s3):
    need_modules("torch")
    code = {"state": "make_state", "save": save, "restore": "restore"}
    pattern = saves(code=code, gpus=2, target=bucket.target(proxy.url) if is_on_s3 else "target")
    example = ROOT / "examples/distributed_checkpoint.py"
    done = with_traceback(iobench.start(pattern, "--code", example, launcher=["mpiexec", "-n", "2"]))
    assert done.code == 0, done.err
    metrics = done.metrics
    assert metrics["checkpoint.bytes"] == approx(2 * STATE_BYTES, rel=0.01)
    assert [gpu["metrics"]["write.bytes"] for gpu in done.json["per_gpu"]] == approx([STATE_BYTES] * 2, rel=0.02)
    assert metrics["restore.bytes"] == approx(proxy.bytes_down if is_on_s3 else 2 * STATE_BYTES, rel=0.03)
    assert (done.json["workload"]["saving"]["staging_time"] is None) == is_on_s3
    assert not bucket.objects() and not bucket.uploads()


def test_hosts_step_together_and_know_their_places(iobench, hosts, tmp_path):
    text = """
        def batches(rank):
            note("seen", [int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK")])
            print("from", rank, os.environ["MASTER_ADDR"], "PMI_RANK" in os.environ)
            return range(3 + rank)
    """
    arguments = ("--code", write_code(tmp_path, text), "--out", "out")
    done = with_traceback(iobench.start(loader(gpus=3, epochs=2), *arguments, launcher=hosts("", "")))
    assert (done.code, done.metrics["steps"]) == (0, 6)
    assert sorted(notes(tmp_path, "seen")) == [[0, 0, 2, 0], [1, 1, 2, 0], [2, 0, 1, 1]]
    assert "Rank 2: from 2 node-0 False" in (tmp_path / "out/iobench.log").read_text()


def test_connections_that_last_for_one_request_count_once(iobench, bucket, proxy, tmp_path):
    text = """
        import boto3, urllib.request
        def batches(data, rank):
            where = {"Bucket": data.split("/")[2], "Key": "data/one"}
            url = boto3.client("s3").generate_presigned_url("get_object", where)
            return (urllib.request.urlopen(url).read() for _ in range(40))
    """
    bucket.put("data/one", bytes(500_000))
    proxy.delay = 0.02
    pattern = loader(gpus=2, dataset={"url": f"s3://{bucket.name}/data"}, target=bucket.target(proxy.url))
    metrics = iobench.run(pattern, "--code", write_code(tmp_path, text)).metrics
    assert metrics["read.bytes"] == approx(proxy.bytes_down, rel=0.005) and proxy.bytes_down == 80 * 500_000


def test_an_upload_that_the_code_left_unfinished_is_removed(iobench, bucket, tmp_path):
    text = """
        import boto3
        def save(path):
            bucket, key = path.removeprefix("s3://").split("/", 1)
            print(os.environ["AWS_SECRET_ACCESS_KEY"])
            boto3.client("s3").create_multipart_upload(Bucket=bucket, Key=f"{key}/part")
            os._exit(1)
    """
    bucket.server.client.create_multipart_upload(Bucket=bucket.name, Key="trial/theirs")
    theirs = bucket.uploads()
    done = iobench.run(saves(target=bucket.target()), "--code", write_code(tmp_path, text), "--out", "out", expect=3)
    assert bucket.uploads() == theirs and not bucket.objects()
    assert "dummy-secret" not in done.err + json.dumps(done.json) + (tmp_path / "out/iobench.log").read_text()


@pytest.mark.paced
@pytest.mark.parametrize(("rate", "spin", "finding"), [(4e6, 0, "bandwidth-limit"), (None, 0.1, "decode-bound")])
def test_a_planted_limit_gets_the_blame(iobench, bucket, proxy, tmp_path, rate, spin, finding):
    text = f"""
        import boto3
        def batches(data):
            client = boto3.client("s3")
            return (decoded(client.get_object(Bucket=data.split("/")[2], Key="data/one")) for _ in range(25))
        def decoded(answer):
            until = time.thread_time() + {spin}
            while time.thread_time() < until:
                pass
            return answer["Body"].read()
    """
    bucket.put("data/one", bytes(400_000))
    proxy.down.rate = rate
    pattern = loader(dataset={"url": f"s3://{bucket.name}/data"}, target=bucket.target(proxy.url), probes=bool(rate))
    findings = iobench.run(pattern | {"step_time": 0.02}, "--code", write_code(tmp_path, text)).json["findings"]
    assert findings[0]["id"] == finding
