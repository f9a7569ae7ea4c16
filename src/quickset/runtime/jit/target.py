"""The processor that kernels are compiled for."""

import os
from functools import cache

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
    return repr((__version__, object.__basicsize__, host, features, settings))


def has_feature(name: str) -> bool:
    """Whether kernels may use this LLVM feature."""
    return f"+{name}" in _features()


@cache
def _features() -> list[str]:
    def ask_numba() -> bytes:
        from numba.core.registry import cpu_target

        return cpu_target.target_context.codegen().magic_tuple()[2].encode()

    return cached("features", toolchain(), ask_numba).decode().split(",")
