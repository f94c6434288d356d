"""AWS Signature Version 4 with an unsigned payload, with all that can be worked out once kept ready."""

import hashlib
import hmac
import time
from collections.abc import Mapping
from typing import NamedTuple


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None


class Signer:
    def __init__(self, host: str, region: str, headers: Mapping[str, str]) -> None:
        self._region = region
        self._fixed = {"host": host} | {name.lower(): " ".join(value.split()) for name, value in headers.items()}
        self._prepared_for: tuple[int, Credentials | None] | None = None

    def header_lines(self, method: str, path: str, query: str, credentials: Credentials | None) -> str:
        """All headers but Range and Content-Length. `path` and `query` must be canonical already."""
        if self._prepared_for != (moment := (int(time.time()), credentials)):
            self._prepare(*moment)
        if credentials is None:
            return self._lines
        request = hashlib.sha256(f"{method}\n{path}\n{query}\n{self._canonical_tail}".encode()).hexdigest()
        signature = self._keyed.copy()
        signature.update(request.encode())
        return f"{self._lines}{signature.hexdigest()}\r\n"

    def _prepare(self, second: int, credentials: Credentials | None) -> None:
        self._prepared_for = (second, credentials)
        headers = dict(self._fixed)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(second))
        if credentials:
            headers |= {"x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": stamp}
            if credentials.token:
                headers["x-amz-security-token"] = credentials.token
        self._lines = "".join(f"{name}: {value}\r\n" for name, value in ({"user-agent": "iobench"} | headers).items())
        if not credentials:
            return
        signed = sorted(name for name in headers if name != "user-agent")
        names = ";".join(signed)
        self._canonical_tail = "".join(f"{name}:{headers[name]}\n" for name in signed) + f"\n{names}\nUNSIGNED-PAYLOAD"
        scope = f"{stamp[:8]}/{self._region}/s3/aws4_request"
        key = f"AWS4{credentials.secret_key}".encode()
        for part in scope.split("/"):
            key = hmac.digest(key, part.encode(), "sha256")
        self._keyed = hmac.new(key, f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n".encode(), "sha256")
        self._lines += (
            f"authorization: AWS4-HMAC-SHA256 Credential={credentials.access_key}/{scope}, "
            f"SignedHeaders={names}, Signature="
        )
