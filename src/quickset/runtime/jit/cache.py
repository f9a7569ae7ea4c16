"""Keeping compiled kernels on disk, each in a file named by all that could change it."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_dir

from quickset.runtime.atomic import replacing
from quickset.runtime.jit.identity import PACKAGE_DIGEST, package_digest

_DIGEST_BYTES = 32
KEPT_SECONDS = 30 * 24 * 3600


def cached(name: str, identity: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this identity and this package. A damaged entry is made again."""
    root = cache_root()
    if root is None:
        return make()
    path = root / f"{name}-{hashlib.sha256((PACKAGE_DIGEST + identity).encode()).hexdigest()[:20]}"
    with suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            with suppress(OSError):
                os.utime(path)
            return entry[_DIGEST_BYTES:]
    _remove_unused(root)
    content = make()
    with suppress(OSError):  # a full disk only costs time
        if package_digest() == PACKAGE_DIGEST:  # or else a module imported since may be newer
            with replacing(path) as draft:
                draft.write_bytes(hashlib.sha256(content).digest() + content)
    return content


@cache
def _remove_unused(root: Path) -> None:
    """Entries are touched when read, so those of other installations stay while they are in use.

    An entry is read whole and never mapped, so removing one can at worst cost a compilation.
    """
    oldest = time.time() - KEPT_SECONDS
    for path in root.glob("*"):
        with suppress(OSError):
            if path.lstat().st_mtime < oldest:
                path.unlink()


@cache
def cache_root() -> Path | None:
    """The first usable folder that no other user can write to, since entries are run as code."""
    user = os.getuid() if hasattr(os, "getuid") else None
    chosen = os.environ.get("QUICKSET_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    for parent in filter(None, [chosen, user_cache_dir(), tempfile.gettempdir()]):
        folder = Path(parent) / f"quickset-kernels-{user or 0}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        status = folder.lstat()
        if user is None or (status.st_uid == user and not status.st_mode & 0o022):
            return folder
    return None
