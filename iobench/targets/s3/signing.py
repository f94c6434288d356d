"""AWS Signature Version 4 with an unsigned payload, with all that can be worked out once kept ready."""

import hashlib
import hmac
import re
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

_needs_quoting = re.compile(r"[^A-Za-z0-9/_.~-]").search


def quoted(key: str) -> str:
    return quote(key) if _needs_quoting(key) else key


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None
    token_header: str = "x-amz-security-token"


class Signer:
    def __init__(self, host: str, region: str, headers: Mapping[str, str], service: str = "s3") -> None:
        self._region, self._service = region, service
        self._fixed = {"host": host} | {name.lower(): " ".join(value.split()) for name, value in headers.items()}
        self._second = -1
        self._credentials: Credentials | None = None
        # By key. The range is not signed, so within a second all reads of an object share one signature.
        self._heads: dict[str, bytes] = {}

    def head_of_get(self, root: str, key: str, credentials: Credentials | None) -> bytes:
        """The request line and `header_lines`. `root` is the same in every call."""
        if int(time.time()) != self._second or credentials is not self._credentials or key not in self._heads:
            path = root + quoted(key)
            lines = self.header_lines("GET", path, "", credentials)
            self._heads[key] = f"GET {path} HTTP/1.1\r\n{lines}".encode()
        return self._heads[key]

    def header_lines(self, method: str, path: str, query: str, credentials: Credentials | None) -> str:
        """All headers but Range and Content-Length. `path` and `query` must be canonical already."""
        if (second := int(time.time())) != self._second or credentials is not self._credentials:
            self._prepare(second, credentials)
        if credentials is None:
            return self._lines
        request = hashlib.sha256(f"{method}\n{path}\n{query}\n{self._canonical_tail}".encode()).hexdigest()
        signature = self._keyed.copy()
        signature.update(request.encode())
        return f"{self._lines}{signature.hexdigest()}\r\n"

    def _prepare(self, second: int, credentials: Credentials | None) -> None:
        self._second, self._credentials, self._heads = second, credentials, {}
        headers = dict(self._fixed)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(second))
        if credentials:
            headers |= {"x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": stamp}
            if credentials.token:
                headers[credentials.token_header] = credentials.token
        self._lines = "".join(f"{name}: {value}\r\n" for name, value in ({"user-agent": "iobench"} | headers).items())
        if not credentials:
            return
        signed = sorted(name for name in headers if name != "user-agent")
        names = ";".join(signed)
        self._canonical_tail = "".join(f"{name}:{headers[name]}\n" for name in signed) + f"\n{names}\nUNSIGNED-PAYLOAD"
        scope = f"{stamp[:8]}/{self._region}/{self._service}/aws4_request"
        key = f"AWS4{credentials.secret_key}".encode()
        for part in scope.split("/"):
            key = hmac.digest(key, part.encode(), "sha256")
        self._keyed = hmac.new(key, f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n".encode(), "sha256")
        self._lines += (
            f"authorization: AWS4-HMAC-SHA256 Credential={credentials.access_key}/{scope}, "
            f"SignedHeaders={names}, Signature="
        )
