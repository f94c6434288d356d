"""A FUSE mount of a folder that refuses O_DIRECT for all but whole blocks, and counts the bytes read with it.

Arguments: FOLDER MOUNT_POINT FILE_FOR_THE_COUNT BLOCK
"""

import errno
import os
import sys

import mfusepy

STATUS = ("st_mode", "st_size", "st_nlink", "st_uid", "st_gid")


class StrictMount(mfusepy.Operations):
    use_ns = True

    def __init__(self, folder, counter, block):
        self._folder, self._block, self._direct = folder, block, set()
        self._counter, self._sent = os.open(counter, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 0

    def getattr(self, path, fh=None):
        status = os.lstat(self._folder + path)
        return {name: getattr(status, name) for name in STATUS}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self._folder + path)]

    def statfs(self, path):
        return {"f_bsize": 512, "f_frsize": 512} | dict.fromkeys(("f_blocks", "f_bfree", "f_bavail"), 2**30)

    def mkdir(self, path, mode):
        os.mkdir(self._folder + path)

    def rmdir(self, path):
        os.rmdir(self._folder + path)

    def rename(self, old, new):
        os.rename(self._folder + old, self._folder + new)

    def unlink(self, path):
        os.unlink(self._folder + path)

    def truncate(self, path, length, fh=None):
        os.truncate(self._folder + path, length)

    def create(self, path, mode, flags):
        return self.open(path, flags | os.O_CREAT)

    def open(self, path, flags):
        descriptor = os.open(self._folder + path, os.O_RDWR | flags & (os.O_CREAT | os.O_TRUNC), 0o644)
        if flags & os.O_DIRECT:
            self._direct.add(descriptor)
        return descriptor

    def _check(self, descriptor, offset, length):
        if descriptor in self._direct and (offset | length) % self._block:
            raise mfusepy.FuseOSError(errno.EINVAL)

    def read(self, path, size, offset, fh):
        self._check(fh, offset, size)
        data = os.pread(fh, size, offset)
        if fh in self._direct:
            self._sent += len(data)
            os.pwrite(self._counter, self._sent.to_bytes(8), 0)
        return data

    def write(self, path, data, offset, fh):
        self._check(fh, offset, len(data))
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        self._direct.discard(fh)
        os.close(fh)


if __name__ == "__main__":
    folder, point, counter, block = sys.argv[1:]
    mfusepy.FUSE(StrictMount(folder, counter, int(block)), point, foreground=True, nothreads=True, big_writes=True)
