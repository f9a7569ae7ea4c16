"""Where compiled kernels are kept.

Numba notices only changes to a function's own file, and its index is not safe against
concurrent writers. So each kernel gets a folder of its own, named by everything that can
change its code, and is compiled under a file lock.
"""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock

PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from quickset\.([\w.]+) import", re.MULTILINE)


def compile_cached(function: Callable[..., Any], build: Callable[[bool], Any]) -> Any:
    """`build(use_cache)`, with Numba's cache pointed at this function's folder."""
    root = cache_root()
    if root is None:
        return build(False)
    folder = root / f"{function.__name__}-{_fingerprint(function)}"
    try:
        lock = FileLock(f"{folder}.lock").acquire()
    except OSError:  # a full disk, or a file system without locks
        return build(False)
    with lock, numba.core.compiler_lock.global_compiler_lock:
        users_setting, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            return build(True)
        except numba.core.errors.NumbaError:
            raise
        except Exception:  # a damaged entry or a full disk
            shutil.rmtree(folder, ignore_errors=True)
            return build(False)
        finally:
            numba.config.CACHE_DIR = users_setting


@cache
def cache_root() -> Path | None:
    """The first usable folder that no other user can write to, since entries are pickles."""
    user = os.getuid() if hasattr(os, "getuid") else None
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = os.environ.get("QUICKSET_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    for parent in filter(None, [chosen, home, tempfile.gettempdir()]):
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


def _fingerprint(function: Callable[..., Any]) -> str:
    variant = [cell.cell_contents for cell in function.__closure__ or ()]
    variant = [getattr(value, "__qualname__", value) for value in variant]
    sources = sorted(_sources(Path(function.__code__.co_filename)).items())
    versions = sys.version, numba.__version__, numba.config.BOUNDSCHECK
    identity = function.__module__, function.__qualname__, variant, sources, versions
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:20]


@cache
def _sources(path: Path) -> dict[Path, str]:
    """A digest of this file and of each module of the package that it imports, at any remove."""
    text = path.read_text(encoding="utf-8")
    digests = {path: hashlib.sha256(text.encode()).hexdigest()}
    for module in _IMPORT.findall(text):
        imported = PACKAGE / f"{module.replace('.', '/')}.py"
        if imported.exists():
            digests |= _sources(imported)
    return digests
