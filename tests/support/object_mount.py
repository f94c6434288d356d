"""A FUSE mount of a folder that behaves as the documentation of Mountpoint for S3 says it does.

Arguments: FOLDER MOUNT_POINT SUBTYPE [allow-delete] [allow-overwrite]
"""

import contextlib
import errno
import os
import sys
from pathlib import Path

import mfusepy

STATUS = ("st_mode", "st_size", "st_nlink", "st_uid", "st_gid")


def refuse(number):
    raise mfusepy.FuseOSError(number)


class ObjectMount(mfusepy.Operations):
    use_ns = True

    def __init__(self, folder, allowed):
        self._folder, self._allowed = folder, allowed
        # By descriptor: the path, and where the next write must begin. That is None once the upload has ended.
        self._uploads = {}
        # Folders that exist only in the mount, since no object lies in them yet.
        self._local = set()

    def _is_being_written(self, path):
        return any(written == path and at is not None for written, at in self._uploads.values())

    def getattr(self, path, fh=None):
        status = os.lstat(self._folder + path)
        return {name: getattr(status, name) for name in STATUS}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self._folder + path)]

    def statfs(self, path):
        return {"f_bsize": 512, "f_frsize": 512} | dict.fromkeys(("f_blocks", "f_bfree", "f_bavail"), 2**64 // 1024 - 1)

    def mkdir(self, path, mode):
        os.mkdir(self._folder + path)
        self._local.add(path)

    def rmdir(self, path):
        if path not in self._local:
            refuse(errno.EPERM)
        os.rmdir(self._folder + path)

    def rename(self, old, new):
        refuse(errno.ENOSYS)

    def unlink(self, path):
        if "allow-delete" not in self._allowed or self._is_being_written(path):
            refuse(errno.EPERM)
        os.unlink(self._folder + path)
        for folder in map(str, Path(path).parents[:-1]):
            with contextlib.suppress(OSError):
                if folder not in self._local:
                    os.rmdir(self._folder + folder)

    def create(self, path, mode, flags=0):
        descriptor = os.open(self._folder + path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self._uploads[descriptor] = (path, 0)
        self._local -= set(map(str, Path(path).parents))
        return descriptor

    def open(self, path, flags):
        if self._is_being_written(path):
            refuse(errno.EPERM)
        if flags & os.O_ACCMODE == os.O_RDONLY:
            return os.open(self._folder + path, os.O_RDONLY)
        if "allow-overwrite" not in self._allowed or not flags & os.O_TRUNC:
            refuse(errno.EPERM)
        return self.create(path, 0)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        at = self._uploads[fh][1]
        if at != offset:
            refuse(errno.EIO if at is None else errno.EINVAL)
        self._uploads[fh] = (path, offset + len(data))
        return os.pwrite(fh, data, offset)

    def flush(self, path, fh):
        if fh in self._uploads:
            self._uploads[fh] = (path, None)

    def fsync(self, path, datasync, fh):
        self.flush(path, fh)

    def release(self, path, fh):
        self._uploads.pop(fh, None)
        os.close(fh)


if __name__ == "__main__":
    folder, point, subtype, *allowed = sys.argv[1:]
    names = {"subtype": subtype} if subtype else {"fsname": "mountpoint-s3"}
    operations = ObjectMount(folder, allowed)
    mfusepy.FUSE(operations, point, foreground=True, nothreads=True, entry_timeout=0, attr_timeout=0, **names)
