"""Whether a bucket keeps versions, whether this login may remove them, and the requests that do so."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from iobench.base.errors import StorageError, TransientError
from iobench.engine.io.target import OWN_NAMES, Retention, unused_key
from iobench.engine.io.versions import NULL_VERSION, Version, VersionListing, Versions
from iobench.targets.s3.errors import DeniedError

if TYPE_CHECKING:
    from iobench.targets.s3.s3fs_target import S3fsTarget

# Some gateways answer so to every request for a feature that they lack.
_NO_SUCH_FEATURE = "500"
_OTHER_BUCKET = "Use another bucket."
_MAY_NOT_KNOW = Retention(
    "The bucket may be versioned, which this login may not look up.",
    "Allow it s3:GetBucketVersioning and s3:ListBucketVersions.",
    is_certain=False,
)
_MAY_NOT_LIST = Retention(
    "The bucket is versioned, and this login may not list its versions.",
    "Allow it s3:ListBucketVersions and s3:DeleteObjectVersion, and then run `iobench clean`.",
)
_MAY_NOT_DELETE = Retention(
    "The bucket is versioned, and this login may not delete versions.",
    "Allow it s3:DeleteObjectVersion, and then run `iobench clean`.",
)
_NEEDS_MFA = Retention("The bucket is versioned, and deletes a version only with an MFA code.", _OTHER_BUCKET)
_LOCKED = Retention(
    "The bucket has object lock, which holds each new version.",
    "Use another bucket, or run `iobench clean` once the lock has ended.",
)


class S3Versions(Versions):
    def __init__(self, target: "S3fsTarget") -> None:
        self._target = target
        # Whether a DELETE of one object has left its bytes. It is all that the most limited logins can see.
        self._delete_left_bytes: bool | None = None

    def note_delete(self, made_a_marker: bool, version_id: str) -> None:
        """R2 names versions though it keeps none, so only a delete marker is proof."""
        self._delete_left_bytes = self._delete_left_bytes or (made_a_marker and version_id != NULL_VERSION)

    async def _setting(self, method: str) -> dict[str, Any] | None:
        """None where it is not set, or the store or the login cannot ask."""
        try:
            return dict(await self._target.call(method, ""))
        except StorageError as error:
            if isinstance(error, TransientError) and error.reason != _NO_SUCH_FEATURE:
                raise
            return None

    async def _listing_refusal(self, keeps: bool | None) -> StorageError | None:
        try:
            await self._target.call("list_object_versions", "", Prefix=self._target.prefix + OWN_NAMES, MaxKeys=1)
        except StorageError as error:
            if isinstance(error, TransientError) and (keeps or error.reason != _NO_SUCH_FEATURE):
                raise
            return error
        return None

    def _keeps(self, versioning: dict[str, Any] | None) -> bool | None:
        """While versioning is suspended, a write or a delete frees the bytes that it replaces."""
        return self._delete_left_bytes if versioning is None else versioning.get("Status") == "Enabled"

    async def may_exist(self) -> bool:
        """False too where they can be neither listed nor shown to hold bytes."""
        versioning = await self._setting("get_bucket_versioning")
        self.keeps_bytes = bool(self._keeps(versioning))
        was_never_on = versioning is not None and "Status" not in versioning
        return self.keeps_bytes or (not was_never_on and await self._listing_refusal(keeps=False) is None)

    async def retention(self) -> Retention | None:
        versioning = await self._setting("get_bucket_versioning")
        keeps = self._keeps(versioning)
        if keeps is False:
            return None
        if versioning and versioning.get("MFADelete") == "Enabled":
            return _NEEDS_MFA
        if refusal := await self._listing_refusal(keeps):
            if keeps:
                return _MAY_NOT_LIST
            return _MAY_NOT_KNOW if isinstance(refusal, DeniedError) else None
        if not keeps:
            return _MAY_NOT_KNOW
        if await self._is_locked():
            return _LOCKED
        return None if await self._may_delete() else _MAY_NOT_DELETE

    async def _is_locked(self) -> bool:
        lock = await self._setting("get_object_lock_configuration") or {}
        return bool(lock.get("ObjectLockConfiguration", {}).get("Rule"))

    async def _may_delete(self) -> bool:
        """It asks for a version of a key that no one has. Unlike a plain delete, that leaves no delete marker."""
        try:
            await self._target.on_object("delete_object", unused_key(), VersionId=NULL_VERSION)
        except TransientError:
            raise
        except StorageError as error:
            return not isinstance(error, DeniedError)
        return True

    async def list(self, starting_with: str, by_folder: bool = False, more: Any = None) -> VersionListing:
        root = self._target.prefix
        wanted, options = root + starting_with, (more or {}) | ({"Delimiter": "/"} if by_folder else {})
        answer = await self._target.call("list_object_versions", "", Prefix=wanted, **options)
        versions = [
            Version(
                item["Key"].removeprefix(root),
                item.get("VersionId") or NULL_VERSION,
                item.get("Size", 0),
                item.get("IsLatest", True),
                is_delete_marker=kind == "DeleteMarkers",
            )
            for kind in ("Versions", "DeleteMarkers")
            for item in answer.get(kind, [])
            if item["Key"].startswith(wanted)
        ]
        folders = [item["Prefix"] for item in answer.get("CommonPrefixes", []) if item["Prefix"].startswith(wanted)]
        markers = {
            name: answer[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if answer.get(f"Next{name}")
        }
        more = markers if answer.get("IsTruncated") and markers else None
        return VersionListing(versions, [name[len(root) : -1] for name in folders], more)

    async def read(self, version: Version) -> bytes:
        answer = await self._target.on_object("get_object", version.key, VersionId=version.id)
        try:
            with self._target.explained(version.key):
                return bytes(await answer["Body"].read())
        finally:
            answer["Body"].close()

    async def delete(self, versions: Sequence[Version]) -> None:
        await self._target.delete_many([(version.key, version.id) for version in versions])
