"""The S3 clients on a MinIO with a certificate."""

import datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from iobench.base.errors import StorageError
from tests.support import servers
from tests.support.needs import need_programs
from tests.support.s3_clients import round_trip

CLIENTS = ["native", "s3fs"]
MIB = 2**20


def without_key_usage(authority):
    """As `openssl req -x509` makes a CA. Python's default has refused such a one since 3.13, and botocore takes it."""
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    usual, now = x509.load_pem_x509_certificate(authority.cert_pem.bytes()), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(usual.subject, usual.subject, key.public_key(), 1, now - day, now + day)
    for extension in usual.extensions:
        if not isinstance(extension.value, x509.KeyUsage):
            builder = builder.add_extension(extension.value, extension.critical)
    lax = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return trustme.CA.from_pem(lax, authority.private_key_pem.bytes())


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    need_programs("minio")
    folder = tmp_path_factory.mktemp("tls")
    with servers.start_minio(folder, authority=without_key_usage(trustme.CA())) as server:
        yield server.new_bucket(), folder / "ca.pem"


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.usefixtures("without_html")
def test_https_works_with_a_trusted_certificate_only(client, secure, iobench, monkeypatch):
    bucket, authority = secure
    with pytest.raises(StorageError, match=r"\(unable to get local issuer certificate\). Point AWS_CA_BUNDLE"):
        round_trip(**bucket.target(client=client))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(authority))
    with pytest.raises(StorageError, match=r"\(Hostname mismatch, .*'localhost'\). Use a name that it holds"):
        round_trip(**bucket.target(bucket.server.url.replace("127.0.0.1", "localhost"), client=client))
    pattern = {"pattern": "checkpoint", "size_per_gpu": "33MiB", "count": 1, "interval": 0, "verify": "full"}
    metrics = iobench.run(pattern | {"target": bucket.target(client=client), "processes": 1}).metrics
    assert (metrics["write.requests"], metrics["read.bytes"]) == (3, 33 * MIB)
    assert 0 < metrics["read.first_byte_p50"] < metrics["read.latency_max"]
