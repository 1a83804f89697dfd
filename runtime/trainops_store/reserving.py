"""Reserves a file's blocks at once, which costs less than finding them page by page."""

import os
from contextlib import suppress

KEEP_SIZE = 1


def reserve(descriptor: int, size: int) -> None:
    """Do nothing where that is not possible, or the file would not fit: a later write says so.

    Not `os.posix_fallocate`, which on such a file system as NFS 3 writes to every block instead.
    """
    with suppress(ImportError, AttributeError, OSError):  # A Python without ctypes, or not Linux.
        import ctypes

        disk = os.fstatvfs(descriptor)
        if size < disk.f_bavail * disk.f_frsize:
            offset, length = ctypes.c_int64(0), ctypes.c_int64(size)
            ctypes.CDLL(None).fallocate64(descriptor, KEEP_SIZE, offset, length)
