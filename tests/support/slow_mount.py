"""A read-only FUSE mount of a folder that delays each read, and counts the bytes and the reads that it serves.

Arguments: FOLDER MOUNT_POINT FILE_FOR_THE_COUNTS DELAY BYTES_A_SECOND KEEPS_CACHE
A read of a file fails while a file of its name and `.fails` lies beside it.
"""

import errno
import os
import sys
import threading
import time

import mfusepy


class SlowMount(mfusepy.Operations):
    use_ns = True

    def __init__(self, folder, counter, delay, rate):
        self._folder, self._delay, self._rate = folder, delay, rate
        self._counter, self._sent = os.open(counter, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 0
        self._lock, self._link_free, self._reads = threading.Lock(), 0.0, 0

    def getattr(self, path, fh=None):
        status = os.lstat(self._folder + path)
        return {name: getattr(status, name) for name in ("st_mode", "st_size", "st_nlink", "st_uid", "st_gid")}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self._folder + path)]

    def open(self, path, flags):
        return os.open(self._folder + path, os.O_RDONLY)

    def read(self, path, size, offset, fh):
        if os.path.exists(f"{self._folder}{path}.fails"):
            raise mfusepy.FuseOSError(errno.EIO)
        data = os.pread(fh, size, offset)
        with self._lock:
            self._sent += len(data)
            self._reads += 1
            os.pwrite(self._counter, self._sent.to_bytes(8) + self._reads.to_bytes(8), 0)
            done = self._link_free = max(self._link_free, time.monotonic()) + (self._rate and len(data) / self._rate)
        time.sleep(max(0.0, done + self._delay - time.monotonic()))
        return data

    def release(self, path, fh):
        os.close(fh)


if __name__ == "__main__":
    folder, point, counter, delay, rate, keeps_cache = sys.argv[1:]
    options = {"kernel_cache": True} if keeps_cache == "True" else {}
    mfusepy.FUSE(SlowMount(folder, counter, float(delay), float(rate)), point, foreground=True, ro=True, **options)
