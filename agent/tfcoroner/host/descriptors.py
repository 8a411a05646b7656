"""Reaches a job's log files through the descriptors that core holds, never by a path that the job names."""

import os
import re
import stat
from collections.abc import Iterator

from tfcoroner.host import procfs
from tfcoroner.model.programs import base_name

MAX_DESCRIPTORS = 256
DISCARDED = "It went to /dev/null."
_FLAGS = re.compile(rb"^flags:\s*([0-7]+)$", re.MULTILINE)
_CAP_DAC_OVERRIDE = 1 << 1

FileId = tuple[int, int]


class NotAFileError(Exception):
    """The descriptor is a pipe, a terminal or a socket. Opening one could hang the job."""


class UnreadableDescriptorError(Exception):
    """The message says why the file is left alone."""


def file_id(pid: int, fd: int) -> FileId | None:
    try:
        status = os.stat(f"/proc/{pid}/fd/{fd}")
    except OSError:
        return None
    return status.st_dev, status.st_ino


def open_written_file(pid: int, fd: int, user: procfs.ProcessOwner, unless: FileId | None = None) -> int:
    """Opens, for reading, the regular file that the process is writing on `fd`."""
    try:
        # O_PATH pins the file without opening it, so a pipe gains no reader or writer.
        pinned = os.open(f"/proc/{pid}/fd/{fd}", os.O_PATH)
    except OSError as error:
        raise UnreadableDescriptorError(f"Its descriptor could not be reached: {error.strerror}.") from None
    try:
        status = os.fstat(pinned)
        if stat.S_ISCHR(status.st_mode) and status.st_rdev == os.makedev(1, 3):
            raise UnreadableDescriptorError(DISCARDED)
        if not stat.S_ISREG(status.st_mode):
            raise NotAFileError
        if (status.st_dev, status.st_ino) == unless:
            raise UnreadableDescriptorError("It shares a file with output that may hold state.")
        writing = _flags(pid, fd) & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR)
        if not writing or file_id(pid, fd) != (status.st_dev, status.st_ino):
            raise UnreadableDescriptorError("Core does not hold it open for writing.")
        handle = f"/proc/self/fd/{pinned}"
        if not _may_read(user, status, handle):
            raise UnreadableDescriptorError("The job's own user may not read it.")
        return os.open(handle, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        raise UnreadableDescriptorError(f"It could not be opened: {error.strerror}.") from None
    finally:
        os.close(pinned)


def find_log(pid: int, path: str) -> int | None:
    """The descriptor on which core appends to a file of that name."""
    if re.fullmatch(r"/proc/\d{1,10}/fd/\d{1,10}", path):
        # `run`'s private log has no other name.
        path = procfs.link(f"/proc/{pid}/root{path}") or path
    name = base_name(path.encode(errors="surrogateescape").decode(errors="replace"))
    return next(
        (fd for fd, target in open_files(pid) if base_name(target) == name and _flags(pid, fd) & os.O_APPEND),
        None,
    )


def holds_file_lock(pid: int) -> bool:
    """Only the local backend locks its state with fcntl."""
    return any(b"\nlock:" in procfs.read(f"/proc/{pid}/fdinfo/{fd}") for fd, _ in open_files(pid))


def open_files(pid: int) -> Iterator[tuple[int, str]]:
    try:
        numbers = sorted(map(int, os.listdir(f"/proc/{pid}/fd")))
    except OSError:
        return
    for fd in numbers[:MAX_DESCRIPTORS]:
        if fd > 2 and (target := procfs.link(f"/proc/{pid}/fd/{fd}")) and target.startswith("/"):
            yield fd, target


def _flags(pid: int, fd: int) -> int:
    match = _FLAGS.search(procfs.read(f"/proc/{pid}/fdinfo/{fd}"))
    return int(match[1], 8) if match else 0


def _may_read(user: procfs.ProcessOwner, status: os.stat_result, handle: str) -> bool:
    if user.uid == 0 and user.capabilities & _CAP_DAC_OVERRIDE:
        return True
    if user.uid == status.st_uid:
        return bool(status.st_mode & stat.S_IRUSR)
    # With an access list the mode bits no longer say who may read.
    if "system.posix_acl_access" in os.listxattr(handle):
        return False
    return bool(status.st_mode & (stat.S_IRGRP if status.st_gid in user.gids else stat.S_IROTH))
