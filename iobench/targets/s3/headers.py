"""Which of the user's headers a request carries."""

from collections.abc import Mapping
from typing import Any

_OPERATIONS = (
    "AbortMultipartUpload",
    "CompleteMultipartUpload",
    "CreateMultipartUpload",
    "CreateSession",
    "DeleteObject",
    "DeleteObjects",
    "GetBucketVersioning",
    "GetObject",
    "HeadObject",
    "ListMultipartUploads",
    "ListObjectsV2",
    "PutObject",
    "UploadPart",
)


class Headers:
    """One of S3's own goes only where its API has it: a GET or a part that names an encryption is refused.

    Any other goes with every request.
    """

    def __init__(self, given: Mapping[str, str], service_model: Any) -> None:
        self._given = given
        self._of_operation = {name: _own_headers(service_model, name) for name in _OPERATIONS if given}
        self._own: set[str] = set().union(*self._of_operation.values())

    def of(self, operation: str) -> dict[str, str]:
        unwanted = self._own - self._of_operation.get(operation, set())
        return {name: value for name, value in self._given.items() if name.lower() not in unwanted}


def _own_headers(service_model: Any, operation: str) -> set[str]:
    members = service_model.operation_model(operation).input_shape.members.values()
    names = (member.serialization["name"] for member in members if member.serialization.get("location") == "header")
    return {name.lower() for name in names if name.lower().startswith("x-amz-")}
