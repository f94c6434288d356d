"""Which of the user's headers a request carries."""

from typing import Any

from iobench.targets.s3.keys import S3Spec

_OPERATIONS = (
    "AbortMultipartUpload",
    "CompleteMultipartUpload",
    "CreateMultipartUpload",
    "CreateSession",
    "DeleteObject",
    "DeleteObjects",
    "GetBucketVersioning",
    "GetObject",
    "GetObjectLockConfiguration",
    "HeadObject",
    "ListMultipartUploads",
    "ListObjectVersions",
    "ListObjectsV2",
    "PutObject",
    "UploadPart",
)


class Headers:
    """One of S3's own goes only where its API has it: a GET or a part that names an encryption is refused.

    Any other goes with every request.
    """

    def __init__(self, spec: S3Spec, service_model: Any) -> None:
        self._given, self._bypasses_cache = spec.headers, spec.provider_cache == "bypass"
        self._of_operation = {name: _own_headers(service_model, name) for name in _OPERATIONS if spec.headers}
        self._own: set[str] = set().union(*self._of_operation.values())

    def of(self, operation: str) -> dict[str, str]:
        unwanted = self._own - self._of_operation.get(operation, set())
        added = {}
        # An upload would store this header with the object, and keep it out of caches for good.
        if self._bypasses_cache and operation in ("GetObject", "HeadObject"):
            unwanted, added = unwanted | {"cache-control"}, {"Cache-Control": "no-store"}
        return {name: value for name, value in self._given.items() if name.lower() not in unwanted} | added


def _own_headers(service_model: Any, operation: str) -> set[str]:
    members = service_model.operation_model(operation).input_shape.members.values()
    names = (member.serialization["name"] for member in members if member.serialization.get("location") == "header")
    return {name.lower() for name in names if name.lower().startswith("x-amz-")}
