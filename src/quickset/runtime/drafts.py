"""Claims and drafts: hidden files that belong to one running process, and end with it.

    .quickset-<key>.lock    a claim: locked by its owner, who removes it
    .quickset-<key>         a draft: an unfinished file or folder, under the claim of the same key

The system drops a lock when its process ends in any way. So a claim that can be locked has no
owner: the next process takes it over, or removes it and its draft. The filelock package is not
used, as these lock files must vanish without a race, and every save would wait for its import.
"""

import hashlib
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".quickset-"
_OURS = re.compile(re.escape(PREFIX) + r"([0-9a-f]{16})(\.lock)?")
# A process that is only tidying holds a lock for a moment.
SECONDS_OF_DOUBT = 0.2
# A large folder is listed seldom enough that this takes at most a twentieth of the time.
PAUSE_PER_SWEEP = 20
_next_sweep: tuple[Path | None, float] = None, 0.0


class ClaimedError(Exception):
    """Another process, or another thread, holds the claim."""


@contextmanager
def claim(target: Path) -> Iterator[None]:
    """Be the only one to claim this path until the block ends. The path need not exist."""
    target = Path(os.path.realpath(target))
    name = target.name if sys.platform == "linux" else target.name.casefold()
    key = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    with _holding(target.parent, key, SECONDS_OF_DOUBT):
        yield


@contextmanager
def draft_path(parent: Path) -> Iterator[Path]:
    """An unused path in `parent`. What is still there when the block ends is removed."""
    _sweep(parent)
    key = secrets.token_hex(8)
    with _holding(parent, key, 100 * SECONDS_OF_DOUBT):
        try:
            yield parent / f"{PREFIX}{key}"
        finally:
            _remove(parent / f"{PREFIX}{key}")


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A new folder that only this user can enter, and that is removed with all it holds."""
    with draft_path(parent) as folder:
        # On Windows, files would take a private folder's access list to wherever they are moved.
        folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
        yield folder


def _remove(draft: Path) -> None:
    if os.path.isdir(draft):
        shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


def _sweep(parent: Path) -> None:
    """Remove what killed processes left."""
    global _next_sweep
    started = time.monotonic()
    if _next_sweep[0] == parent and started < _next_sweep[1]:
        return
    try:
        keys = {found[1] for name in os.listdir(parent) if (found := _OURS.fullmatch(name))}
    except OSError:  # a folder may allow writing but not listing
        return
    _next_sweep = parent, started + PAUSE_PER_SWEEP * (time.monotonic() - started)
    for key in keys:
        with suppress(ClaimedError, OSError), _holding(parent, key, 0) as is_locked:
            if is_locked:
                _remove(parent / f"{PREFIX}{key}")


@contextmanager
def _holding(parent: Path, key: str, patience: float) -> Iterator[bool]:
    """Yields False on a file system that has no locks, where work goes on without one."""
    path, deadline = parent / f"{PREFIX}{key}.lock", time.monotonic() + patience
    while (held := _try_lock(path)) is None:
        if time.monotonic() >= deadline:
            raise ClaimedError
        time.sleep(SECONDS_OF_DOUBT / 10)
    descriptor, is_locked = held
    try:
        yield is_locked
    finally:
        _release(path, descriptor)


def _try_lock(path: Path) -> tuple[int, bool] | None:
    try:
        descriptor = _opened(path)
    except FileNotFoundError:
        if not path.parent.is_dir():
            raise
        return None  # its owner has just let go
    except PermissionError:  # also for the moment in which Windows removes the file
        time.sleep(SECONDS_OF_DOUBT / 10)
        descriptor = _opened(path)
    is_locked, is_ours = False, False
    try:
        is_locked = _lock(descriptor)
        # A lock on a file that its owner removed after we opened it would exclude nobody.
        is_ours = os.path.samestat(os.fstat(descriptor), path.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        pass
    finally:
        if not is_ours:
            os.close(descriptor)
    return (descriptor, is_locked) if is_ours else None


def _opened(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDWR | getattr(os, "O_NOFOLLOW", 0))
    with suppress(OSError, AttributeError):
        os.fchmod(descriptor, 0o666)  # it is empty, and another user may have to take it over
    return descriptor


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> bool:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        return True

    def _release(path: Path, descriptor: int) -> None:
        """Windows removes only a file that nobody has open, so never the next owner's."""
        os.close(descriptor)
        with suppress(OSError):
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            return False
        return True

    def _release(path: Path, descriptor: int) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
