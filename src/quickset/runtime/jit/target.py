"""The processor that kernels are compiled for."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from llvmlite import __version__, binding

from quickset.runtime.jit.cache import cached

_HARMLESS_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS")


@cache
def toolchain() -> str:
    """Everything outside Quickset that can change a kernel's code."""
    names = [name for name in os.environ if name.startswith("NUMBA_")]
    settings = sorted((name, os.environ[name]) for name in names if name not in _HARMLESS_SETTINGS)
    host = binding.get_process_triple(), binding.get_host_cpu_name()
    features = binding.get_host_cpu_features().flatten()
    return repr((__version__, _numba_version(), object.__basicsize__, host, features, settings))


def _numba_version() -> bytes:
    """The file that states it; importing Numba, or reading its metadata, would slow start-up."""
    spec = find_spec("numba")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("Quickset needs Numba, which is not installed.", name="numba")
    return Path(spec.origin).with_name("_version.py").read_bytes()


def has_feature(name: str) -> bool:
    """Whether kernels may use this LLVM feature."""
    return f"+{name}" in _features()


@cache
def _features() -> list[str]:
    def ask_numba() -> bytes:
        from numba.core.registry import cpu_target

        return cpu_target.target_context.codegen().magic_tuple()[2].encode()

    return cached("features", toolchain(), ask_numba).decode().split(",")
