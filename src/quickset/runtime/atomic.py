"""Writing a file so that a kill or a full disk leaves the earlier one whole.

The content goes to a draft, which takes the file's name and permissions once it is complete.
"""

import errno
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from quickset.runtime.drafts import PREFIX, draft_path

Result = TypeVar("Result")
IS_WINDOWS = sys.platform == "win32"
SECONDS_FOR_READERS = 5.0
DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)
_NOT_FOR_WINDOWS = re.compile(r'[<>:"|?*]|[. ]$|^.{256}')
_ONLY_FROM_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def replacing(
    path: str | os.PathLike[str], *, overwrite: bool = True, patience: float = SECONDS_FOR_READERS
) -> Iterator[Path]:
    """Yield a draft's path; it takes `path`'s place only if the block succeeds.

    Without `overwrite`, a file that is there by then stays, and FileExistsError is raised.
    """
    with errors_naming(path):
        target = writable_file(path)
        with draft_path(target.parent) as draft:
            if target.exists():
                draft.touch(0o600)
            yield draft
            with errors_naming(path, always=True):
                flush(draft)
                if overwrite:
                    copy_permissions(target, draft)
                    patiently(lambda: draft.replace(target), patience)
                else:
                    _rename_if_free(draft, target)


def writable_file(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` replaces, behind any links. OSError if none can be."""
    shown, name = os.fspath(path), Path(path).name
    if IS_WINDOWS and (DEVICE_NAMES.fullmatch(name) or _NOT_FOR_WINDOWS.search(name)):
        raise OSError(errno.EINVAL, "Windows does not allow this name", shown)
    target = Path(os.path.realpath(path))
    if not os.path.isdir(target.parent):
        raise FileNotFoundError(errno.ENOENT, "The folder does not exist", shown)
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(mode := os.stat(path).st_mode):
            raise IsADirectoryError(errno.EISDIR, "It is a folder", shown)
        if not stat.S_ISREG(mode):
            raise OSError(errno.EINVAL, "It is not an ordinary file", shown)
    return target


@contextmanager
def errors_naming(path: str | os.PathLike[str], always: bool = False) -> Iterator[None]:
    """A failure to write names `path`, and no draft. One to read an input is left as it is."""
    try:
        yield
    except OSError as error:
        if not (always or PREFIX in str(error) or error.errno in _ONLY_FROM_WRITING):
            raise
        reason = os.strerror(error.errno or errno.EIO)
        if IS_WINDOWS and isinstance(error, PermissionError):
            reason += " (it is read-only, or another program has it open)"
        raise OSError(error.errno or errno.EIO, reason, os.fspath(path)) from None


def patiently(action: Callable[[], Result], seconds: float = SECONDS_FOR_READERS) -> Result:
    """Windows refuses to move or remove a file while it is read, or to read one that is moving."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except PermissionError:
            if not IS_WINDOWS or time.monotonic() >= deadline:
                raise
            time.sleep(0.01)


def flush(file: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def copy_permissions(earlier: Path, draft: Path) -> None:
    """Owner, group, mode and access list, if `earlier` exists. Nobody gains access."""
    if sys.platform == "win32":
        return  # there, a file's access list comes from its folder
    with suppress(FileNotFoundError):
        before = earlier.stat()
        for owner in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, *owner)
        with suppress(PermissionError):  # some file systems have no modes
            shutil.copystat(earlier, draft)
            os.utime(draft)
            if draft.stat().st_gid != before.st_gid:
                draft.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)


def _rename_if_free(draft: Path, target: Path) -> None:
    """A link, unlike a rename, fails if the name is taken."""
    try:
        os.link(draft, target)
    except OSError:  # or the file system has no links
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "File exists") from None
        patiently(lambda: draft.rename(target))
