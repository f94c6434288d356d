"""The S3 clients on a MinIO with a certificate."""

import pytest
import trustme

from iobench.base.errors import StorageError
from tests.support import servers
from tests.support.needs import need_programs
from tests.support.s3_clients import round_trip

CLIENTS = ["native", "s3fs"]
MIB = 2**20


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    need_programs("minio")
    folder = tmp_path_factory.mktemp("tls")
    with servers.start_minio(folder, authority=trustme.CA()) as server:
        yield server.new_bucket(), folder / "ca.pem"


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.usefixtures("without_html")
def test_https_works_with_a_trusted_certificate_only(client, secure, iobench, monkeypatch):
    bucket, authority = secure
    with pytest.raises(StorageError, match="AWS_CA_BUNDLE"):
        round_trip(**bucket.target(client=client))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(authority))
    pattern = {"pattern": "checkpoint", "size_per_gpu": "33MiB", "count": 1, "interval": 0, "verify": "full"}
    metrics = iobench.run(pattern | {"target": bucket.target(client=client), "processes": 1}).metrics
    assert (metrics["write.requests"], metrics["read.bytes"]) == (3, 33 * MIB)
    assert 0 < metrics["read.first_byte_p50"] < metrics["read.latency_max"]
