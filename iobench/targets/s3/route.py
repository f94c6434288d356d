"""Where a bucket's requests go, and how they are signed. botocore knows every rule for that, so it is asked."""

import re
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

_ACCESS_POINT = re.compile(r"arn:[^/]*?:(?:outpost[/:][^/:]+[/:])?accesspoint[/:][^/]+")
# How AWS ends the names of directory buckets, and of their access points.
_DIRECTORY_ENDINGS = ("--x-s3", "--xa-s3")
# botocore's name for the signature of a directory bucket.
WITH_SESSION = "v4-s3express"
_EXAMPLE_KEY = "k"
_EVENT = "before-sign.s3.GetObject"


def split_url(url: str) -> tuple[str, str]:
    """The bucket, which may be an access point's ARN with slashes in it, and the prefix."""
    path = url.removeprefix("s3://")
    bucket = arn[0] if (arn := _ACCESS_POINT.match(path)) else path.partition("/")[0]
    return bucket, path[len(bucket) + 1 :]


def is_directory_bucket(bucket: str) -> bool:
    return bucket.endswith(_DIRECTORY_ENDINGS)


def has_tenant(bucket: str) -> bool:
    """Ceph names another tenant's bucket `tenant:bucket`."""
    return bool(re.fullmatch(r"[\w.-]*:[\w.-]+", bucket))


class Route(NamedTuple):
    # Of an object. It ends where the key begins.
    url: SplitResult
    # botocore's name for the way of signing. None for no signature.
    signature: str | None
    service: str
    region: str

    @property
    def port(self) -> int:
        return self.url.port or self._default_port

    @property
    def host_header(self) -> str:
        return self.url.netloc.lower().removesuffix(f":{self._default_port}")

    @property
    def _default_port(self) -> int:
        return 443 if self.url.scheme == "https" else 80


class _Built(Exception):
    def __init__(self, route: Route) -> None:
        self.route = route


def _stop(request: Any, signature_version: object, signing_name: str, region_name: str, **_: Any) -> None:
    signing = request.context.get("signing", {})
    raise _Built(
        Route(
            urlsplit(request.url.removesuffix(_EXAMPLE_KEY)),
            signature_version if isinstance(signature_version, str) else None,
            signing.get("signing_name") or signing_name,
            signing.get("region") or region_name,
        )
    )


async def route_to(client: Any, bucket: str) -> Route:
    """A real GET is built and then stopped. A presigned URL would name the legacy global host in every region."""
    client.meta.events.register_first(_EVENT, _stop)
    try:
        await client.get_object(Bucket=bucket, Key=_EXAMPLE_KEY)
    except _Built as built:
        return built.route
    finally:
        client.meta.events.unregister(_EVENT, _stop)
    raise AssertionError("botocore sent a request without announcing it")
