"""The kernel cache, tried on one tiny kernel in fresh processes."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from quickset.runtime.jit import cache, identity, target

KERNEL = """
import sys

from quickset.constant import STEP
from quickset.runtime.jit.kernels import kernel

@kernel
def add(number: int) -> int:
    return number + STEP

print(add(1), int("numba" not in sys.modules))
"""


class Install:
    """A copy of the runtime package, whose sources a test may change."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "chosen"
        unwanted = shutil.ignore_patterns("__pycache__")
        shutil.copytree(
            identity.PACKAGE / "runtime", folder / "quickset" / "runtime", ignore=unwanted
        )
        (folder / "quickset" / "__init__.py").touch()
        (folder / "script.py").write_text(KERNEL)
        self.set_step(1)

    def set_step(self, step):
        (self.folder / "quickset" / "constant.py").write_text(f"STEP = {step}")

    def start(self):
        command = [sys.executable, "-B", self.folder / "script.py"]
        env = os.environ | {"QUICKSET_CACHE_DIR": str(self.cache)}
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    def run(self):
        """The kernel's answer, and whether it came from the cache."""
        return self.start().communicate()[0].strip()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_cold_processes_share_a_cache_that_spares_later_ones_numba(install):
    processes = [install.start() for _ in range(4)]
    assert [p.communicate()[0].split()[0] for p in processes] == ["2"] * 4
    assert install.run() == "2 1"


def test_other_compiler_settings_get_other_code(install, monkeypatch):
    assert install.run() == "2 0"
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert [install.run(), install.run()] == ["2 0", "2 1"]


def test_any_changed_module_and_a_damaged_entry_are_compiled_again(install):
    assert install.run() == "2 0"
    (install.folder / "quickset" / "never_imported.py").touch()
    assert install.run() == "2 0"
    install.set_step(5)
    assert install.run() == "6 0"
    for entry in install.cache.rglob("add-*"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert [install.run() for _ in range(2)] == ["6 0", "6 1"]


FORMULA_KERNEL = """
import sys

from formulas import formula
from quickset.factory import kernel_of
{}
print(kernel_of(formula)(1), int("numba" not in sys.modules))
"""
FACTORY = """
from quickset.runtime.jit.kernels import inline, kernel

def kernel_of(formula):
    inline(formula)

    @kernel
    def apply(number: int) -> int:
        return formula(number)

    return apply
"""


def test_an_edited_formula_outside_the_package_is_compiled_again(install):
    (install.folder / "quickset" / "factory.py").write_text(FACTORY)
    (install.folder / "script.py").write_text(FORMULA_KERNEL.format(""))
    for factor in (3, 4):
        (install.folder / "formulas.py").write_text(f"def formula(x): return x * {factor}")
        assert [install.run(), install.run()] == [f"{factor} 0", f"{factor} 1"]


def test_code_compiled_while_the_package_changed_is_not_kept(install):
    (install.folder / "quickset" / "factory.py").write_text(FACTORY)
    (install.folder / "formulas.py").write_text("def formula(x): return x")
    upgrade = f"open({str(install.folder / 'quickset' / 'new.py')!r}, 'w').close()"
    (install.folder / "script.py").write_text(FORMULA_KERNEL.format(upgrade))
    assert install.run() == "1 0"
    assert not list(install.cache.rglob("apply-*"))


def test_formulas_of_one_name_and_no_file_are_told_apart():
    sources = [
        "def formula(x): return x + 1",
        "def formula(x): return x - 1",
        "def formula(x): return x + 2",
        *(f"K = {k}\ndef inner(x): return x + K\ndef formula(x): return inner(x)" for k in (1, 2)),
        *(f"formula = (lambda k: lambda x: x + k)({k})" for k in (1, 2)),
    ]
    keys = set()
    for source in sources * 2:
        exec(source, names := {})
        keys.add(repr(identity.described(names["formula"])))
    assert len(keys) == len(sources)


def test_the_key_holds_numbas_version():
    import numba

    assert numba.__version__ in target.toolchain()


def is_caching():
    return cache.cached("name", "same", lambda: b"1") == cache.cached("name", "same", lambda: b"2")


@pytest.fixture
def places(tmp_path, monkeypatch):
    """The three places to try, in order."""
    chosen, home, temporary = (tmp_path / name for name in ("chosen", "home", "temporary"))
    monkeypatch.setenv("QUICKSET_CACHE_DIR", str(chosen))
    monkeypatch.setattr(cache, "user_cache_dir", lambda: str(home))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.setattr(cache, "cache_root", cache.cache_root.__wrapped__)
    return chosen, home, temporary


def test_unusable_places_are_passed_over_and_then_nothing_is_cached(places):
    for place in places:
        assert cache.cache_root().parent == place
        assert is_caching()
        shutil.rmtree(place)
        place.touch()  # unlike permissions, a file in the way stops root too
    assert not is_caching()


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(places):
    cache.cache_root().chmod(0o777)
    assert cache.cache_root().parent == places[1]


def test_a_cache_that_fills_up_or_vanishes_is_done_without(places, monkeypatch):
    root = cache.cache_root()
    shutil.rmtree(root)
    root.touch()
    monkeypatch.setattr(cache, "cache_root", lambda: root)
    assert not is_caching()


def test_entries_that_nobody_has_read_for_a_month_are_removed(places):
    for name in ("unread", "read", "recent"):
        cache.cached(name, "same", lambda: b"1")
    root, long_ago = cache.cache_root(), time.time() - cache.KEPT_SECONDS - 60
    for path in root.glob("*read-*"):
        os.utime(path, (long_ago, long_ago))
    assert cache.cached("read", "same", lambda: b"2") == b"1"
    cache._remove_unused.cache_clear()  # as in a new process
    cache.cached("new", "same", lambda: b"1")
    assert {path.name.split("-")[0] for path in root.iterdir()} == {"read", "recent", "new"}
