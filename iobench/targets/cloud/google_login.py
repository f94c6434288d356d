"""Makes a gcsfs file system, and keeps Google's libraries from the metadata service unless it is wanted."""

import contextlib
import os
import threading
from collections.abc import Iterator
from datetime import UTC
from typing import Any

from iobench.base.errors import InputError, StorageError, TransientError
from iobench.base.redact import remember_secret
from iobench.targets.cloud.store import CloudSpec, one_line

ADVICE = "Check GOOGLE_APPLICATION_CREDENTIALS or options.token, and that login's roles on the bucket"
# The second is for gcloud, which google-auth runs to learn the project.
NO_METADATA = {"NO_GCE_CHECK": "true", "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false"}
_changing_variables = threading.Lock()


@contextlib.contextmanager
def _without_metadata() -> Iterator[None]:
    """Only for the moment: another target, or the script that called iobench, may want that service."""
    with _changing_variables:
        before = {name: os.environ.get(name) for name in NO_METADATA}
        # google-auth reads the variable once, when this is imported, which a script may have done already.
        from google.auth.compute_engine import _metadata

        was_off = getattr(_metadata, "_NO_GCE_CHECK", False)
        os.environ |= NO_METADATA
        _metadata._NO_GCE_CHECK = True
        try:
            yield
        finally:
            _metadata._NO_GCE_CHECK = was_off
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value


def options_of(spec: CloudSpec) -> dict[str, Any]:
    if spec.instance_credentials:
        return dict(spec.options)
    if spec.options.get("token") == "cloud":
        raise InputError("options.token: cloud asks the metadata service. Set target.instance_credentials to true")
    return {"token": "google_default"} | spec.options


def new_system(spec: CloudSpec, with_grpc: bool = False, **own: Any) -> Any:
    """It blocks. gcsfs's gRPC client, which only zonal buckets need, asks the metadata service of its own accord."""
    options = options_of(spec) | {"skip_instance_cache": True, "use_listings_cache": False} | own
    with contextlib.nullcontext() if spec.instance_credentials else _without_metadata():
        import gcsfs
        from google.auth.exceptions import DefaultCredentialsError

        try:
            return (gcsfs if with_grpc else gcsfs.core).GCSFileSystem(**options)
        except DefaultCredentialsError as error:
            raise StorageError(
                f"no Google credentials were found ({one_line(error).partition('. ')[0].rstrip('.')}). Set "
                "GOOGLE_APPLICATION_CREDENTIALS or options.token, or target.instance_credentials for the machine's own"
            ) from error
        except Exception as error:
            raise StorageError(f"cannot set up gcsfs: {one_line(error)}. Check target.options") from error


def can_be_renewed(credentials: Any) -> bool:
    """All but a bare access token."""
    return bool(getattr(credentials, "refresh_token", True) or getattr(credentials, "refresh_handler", None))


def headers_of(credentials: Any) -> dict[str, str]:
    remember_secret(credentials.token)
    headers: dict[str, str] = {}
    credentials.apply(headers)
    return headers


def renewed(credentials: Any) -> tuple[dict[str, str], float | None]:
    """It blocks. Returns the headers for a request, and when they expire."""
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.auth.transport.requests import Request

    try:
        credentials.refresh(Request())
    except GoogleAuthError as error:
        message = f"Google gave no token: {one_line(error)}. {ADVICE}"
        is_passing = isinstance(error, TransportError) or error.retryable
        raise (TransientError(message, "login") if is_passing else StorageError(message)) from error
    expiry = credentials.expiry
    return headers_of(credentials), expiry.replace(tzinfo=UTC).timestamp() if expiry else None
