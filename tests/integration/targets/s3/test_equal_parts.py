"""A store that, as R2 does, completes an upload only if all parts but the last are equal. It is moto behind a proxy."""

from collections import defaultdict

import pytest

import iobench as api
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.proxy import Fault, Proxy
from tests.support.workloads import MIB

pytestmark = pytest.mark.usefixtures("without_html")
REFUSAL = b"<Error><Code>InvalidPart</Code><Message>All non-trailing parts must have the same length.</Message></Error>"


class Parts:
    """A rule for the proxy, which notes the sizes of each upload's parts."""

    def __init__(self, must_be_equal):
        self._must_be_equal, self._sizes, self.of_saves = must_be_equal, defaultdict(dict), []

    def __call__(self, request):
        if "uploadId" not in request.query:
            return None
        sizes = self._sizes[request.query["uploadId"][0]]
        if request.method == "PUT":
            sizes[int(request.query["partNumber"][0])] = int(request.headers["content-length"])
        elif request.method == "POST":
            *others, last = in_order = [sizes[number] for number in sorted(sizes)]
            self.of_saves += [in_order] if "checkpoint" in request.path else []
            if self._must_be_equal and any(size != others[0] or size < last for size in others):
                return Fault(status=400, body=REFUSAL)
        return None


def saving(library, target):
    model = {"layers": 1, "hidden_size": 256, "heads": 8, "ffn_size": 1024, "vocabulary": 500}
    pattern = {"pattern": "checkpoint", "model": model, "gpus": 1, "count": 1, "interval": 0, "processes": 1}
    return pattern | {
        "library": {"name": library, "block_size": "5MiB"},
        "probes": False,
        "restore": False,
        "target": target,
    }


@pytest.mark.parametrize(
    ("library", "client", "must_be_equal"),
    [("dcp", "native", True), ("torch-save", "s3fs", True), ("dcp", "native", False)],
)
def test_parts_are_equal_where_the_store_wants_that_and_nowhere_else(tmp_path, moto, library, client, must_be_equal):
    bucket = moto.new_bucket()
    with Proxy(moto.url) as proxy:
        proxy.rule = parts = Parts(must_be_equal)
        result = api.run(saving(library, bucket.target(proxy.url, client=client)), out=tmp_path / "result")
    assert (result.summary["error"], bucket.objects(), bucket.uploads()) == (None, {}, [])
    assert ({size for sizes in parts.of_saves for size in sizes[:-1]} == {5 * MIB}) == must_be_equal
    assert any("fixed_upload_size" in note for note in result.summary["assumptions"]) == must_be_equal
    assert result.metrics["write.bytes"] == proxy.bytes_up


def test_a_refusal_of_unequal_parts_names_the_key(tmp_path, moto):
    with Proxy(moto.url) as proxy:
        proxy.rule = Parts(must_be_equal=True)
        pattern = saving("dcp", moto.new_bucket().target(proxy.url, equal_parts=False))
        assert "Set target.equal_parts" in api.run(pattern, out=tmp_path / "result").summary["error"]
