"""Decides whether an S3 failure is worth another attempt, and words it as a cause and a fix."""

import re
import ssl

from iobench.base.errors import NotFoundError, StorageError, TransientError
from iobench.base.open_files import OUT_OF_FILES, too_many
from iobench.base.redact import redact_echo

_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
# By the error's code: the cause, and the fix.
_FIXES = {
    "InvalidAccessKeyId": ("the login was refused", _KEYS),
    "SignatureDoesNotMatch": ("the login was refused", _KEYS),
    "InvalidToken": ("the session token was refused", "Check AWS_SESSION_TOKEN"),
    "InvalidTokenId": ("the session token was refused", "Check AWS_SESSION_TOKEN"),
    "RequestTimeTooSkewed": ("this host's clock is too far from the store's", "Set the clock (NTP)"),
    "EntityTooSmall": ("the store wants larger parts", "Raise target.part_size"),
    "EntityTooLarge": ("the store wants smaller parts or objects", "Lower target.part_size"),
}
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "ExpiredTokenException")
_WRONG_REGION = ("PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException")
_FULL = ("XMinioStorageFull", "QuotaExceeded", "XMinioAdminBucketQuotaExceeded")
_PASSING = ("InternalError", "SlowDown", "RequestTimeout", "ServiceUnavailable", "IncompleteBody", "OperationAborted")


_CERTIFICATE_PROBLEM = re.compile(r"certificate verify failed: (.*?)\.? \(_ssl")
_UNKNOWN_ISSUER = ("unable to get", "self-signed", "self signed")


class DeniedError(StorageError):
    """The login may not do this."""


def expired(where: str, answer: str) -> TransientError:
    return TransientError(f"{where}: the credentials have expired ({answer}). Renew them", "expired")


def may_mean_expired(operation: str, status: int, has_ended: bool) -> bool:
    """A HEAD's answer has no body to say so, and some stores call keys that have ended unknown or not allowed."""
    return (operation == "HeadObject" and status == 400) or (has_ended and status in (400, 401, 403))


def xml_field(body: bytes, name: str) -> str:
    match = re.search(f"<{name}>([^<]{{0,300}})</{name}>".encode(), body)
    return match[1].decode(errors="replace") if match else ""


def refusal(where: str, status: int, code: str, message: str = "", region: str = "") -> StorageError:
    """The error for an answer that is not a success. `where` names the object and the endpoint."""
    answer = " ".join(f"{status} {'' if code == str(status) else redact_echo(code)}".split())
    message, region = redact_echo("".join(filter(str.isprintable, message))), redact_echo(region)
    if code == "NoSuchBucket":
        return StorageError(f"{where}: the bucket does not exist. Create it (iobench never does), or fix its name")
    if code in _FIXES:
        cause, fix = _FIXES[code]
        return StorageError(f"{where}: {cause} ({answer}). {fix}")
    if code in _EXPIRED:
        return expired(where, answer)
    if 300 <= status < 400 or code in _WRONG_REGION:
        fix = f"Set target.region to {region}" if region else "Set target.region and target.endpoint to the bucket's"
        return StorageError(f"{where}: the bucket is in another region ({answer}). {fix}")
    if status == 507 or code in _FULL:
        return StorageError(f"{where}: the storage is full ({answer}). Free some space, or make the pattern smaller")
    if status in (401, 403):
        return DeniedError(f"{where}: access denied ({answer}). {_KEYS}, and the bucket's policy")
    if status == 405:
        return StorageError(
            f"{where}: the store does not allow the request ({answer}: {message or 'no reason given'}). On "
            "CoreWeave that means that the capacity quota is used up, so free some space or raise the quota. "
            "Elsewhere, check the endpoint"
        )
    if code == "InvalidPart" and "same length" in message:
        return StorageError(f"{where}: the store takes only parts of one size ({answer}). Set target.equal_parts")
    if status == 404:
        return NotFoundError(f"{where} does not exist ({answer}). Check the bucket, endpoint and addressing")
    if status in (429, 503):
        return TransientError(
            f"{where}: the store is throttling or unavailable ({answer}). Ask the provider why", str(status)
        )
    if status in (408, 500, 502, 504) or code in _PASSING:
        return TransientError(f"{where}: the store failed ({answer}). Check its health", str(status))
    return StorageError(
        f"{where}: the store answered {answer}: {message or 'no reason given'}. Check the target's settings"
    )


def broken_connection(endpoint: str, error: BaseException) -> StorageError:
    """The error for an attempt that got no whole answer."""
    whole = redact_echo(" ".join(str(error).split()))
    text = whole[:200] or type(error).__name__
    if isinstance(error, OSError) and error.errno in OUT_OF_FILES:
        return StorageError(f"cannot connect to {endpoint}: {too_many()}")
    if isinstance(error, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in whole:
        return _refused_certificate(endpoint, whole)
    if "WRONG_VERSION_NUMBER" in text or "RECORD_LAYER_FAILURE" in text:
        return StorageError(f"{endpoint} does not speak TLS. Write the endpoint with http://")
    if isinstance(error, TimeoutError):
        return TransientError(f"{endpoint} made no progress in time. Check it, or raise target.timeout", "timeout")
    return TransientError(f"cannot reach {endpoint}: {text}. Check that it is up, and target.endpoint", "connection")


def _refused_certificate(endpoint: str, text: str) -> StorageError:
    reason = found[1] if (found := _CERTIFICATE_PROBLEM.search(text)) else text[:200]
    if reason.startswith(_UNKNOWN_ISSUER):
        fix = "Point AWS_CA_BUNDLE at its CA"
    elif "mismatch" in reason:
        fix = "Use a name that it holds as the endpoint, or set target.addressing to path"
    elif "expired" in reason or "not yet valid" in reason:
        fix = "Check this host's clock, or have the certificate renewed"
    else:
        fix = "Check it, and the CA that AWS_CA_BUNDLE names"
    return StorageError(f"{endpoint} has a certificate that is not trusted here ({reason}). {fix}")


def range_ignored(where: str) -> StorageError:
    return StorageError(
        f"{where}: the store ignored the Range header and sent other bytes than were asked for. "
        "Use a store or gateway that supports ranged reads"
    )


def answers_range(status: int, content_range: str, length: int | None, offset: int, wanted: int) -> bool:
    """Whether a successful answer starts at the right byte, and holds no more than was asked for."""
    if length is not None and length > wanted:
        return False
    if status == 206:
        return content_range.startswith(f"bytes {offset}-")
    return offset == 0
