"""Stands in, on loopback, for Google's token endpoint and for the metadata services of Google and Azure."""

import base64
import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _token(number, expires):
    """Azurite reads the claims, and checks no signature."""
    claims = {"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/tenant/", "number": number}
    claims |= {"iat": 1, "nbf": 1, "exp": expires}
    parts = (json.dumps(part).encode() for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    return ".".join([*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), "unsigned"])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        self.rfile.read(int(self.headers.get("content-length", 0)))
        issuer.paths.append(self.path)
        issuer.may_answer.wait()
        answer = {"email": "default", "scopes": []}
        if "token" in self.path:
            expires = int(time.time() + issuer.lifetime)
            issuer.tokens.append(_token(len(issuer.tokens), expires))
            issuer.expiries[issuer.tokens[-1]] = expires
            answer = {"access_token": issuer.tokens[-1], "expires_in": issuer.lifetime, "expires_on": expires}
            answer |= {"token_type": "Bearer", "resource": "https://storage.azure.com"}
        body = json.dumps(answer).encode()
        self.send_response(200)
        headers = {"Metadata-Flavor": "Google", "Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Issuer(ThreadingHTTPServer):
    """It holds back its answers while `may_answer` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.paths, self.tokens, self.expiries, self.lifetime = [], [], {}, 3600
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.host = f"127.0.0.1:{self.server_port}"

    @property
    def as_metadata_service(self):
        """The variables that send both clouds' libraries here."""
        google = dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), self.host)
        return google | {"AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{self.host}"}

    def service_account(self):
        """What its key file holds."""
        import trustme

        key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
        found = {"type": "service_account", "client_email": "dummy@example.invalid", "private_key": key}
        return found | {"token_uri": f"http://{self.host}/token", "project_id": "dummy"}


@contextlib.contextmanager
def issuing():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield issuer
        finally:
            issuer.may_answer.set()
            issuer.shutdown()
