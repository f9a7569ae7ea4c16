"""Pythons for other platforms, and for old versions of the dependencies, on x86-64 Linux.

Each is an interpreter from conda-forge and a folder of wheels. Both are kept in the user's cache,
and made again only when what they were made from changes.
"""

import os
import platform
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quickset-platforms"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = PROJECT["dependencies"]
EXTRAS = [
    each for extra in ("ui", "dask", "interop") for each in PROJECT["optional-dependencies"][extra]
]
IDLE = ("nice", "-n", "19")  # emulated fits take minutes, in which the machine should stay usable
TOOLS = {
    "micromamba": "Install micromamba and put it on PATH.",
    "qemu-aarch64-static": "On Debian or Ubuntu: apt-get install qemu-user-static",
    "wine": "On Debian or Ubuntu: apt-get install wine wine64",
}


@dataclass(frozen=True)
class Environment:
    """A Python of this machine's own kind."""

    name: str
    requirements: list[str]
    resolution: str = "highest"

    tools = ("micromamba",)
    conda_platform, wheel_platform = "linux-64", "x86_64-manylinux_2_28"
    version, conda_packages = "3.11", ("uv",)

    @property
    def prefix(self):
        return CACHE / self.conda_platform

    @property
    def site(self):
        return CACHE / f"{self.name}-site"

    def missing_tools(self):
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            return ["These checks need Linux on x86-64."]
        return [
            f"{tool} is missing. {TOOLS[tool]}" for tool in self.tools if not shutil.which(tool)
        ]

    def install(self):
        NATIVE.install_python()
        self.install_python()
        _make(self.site, [
            NATIVE.prefix / "bin/uv", "pip", "install", "--target", self.site,
            "--python", NATIVE.prefix / "bin/python", "--python-version", self.version,
            "--python-platform", self.wheel_platform, "--only-binary", ":all:",
            "--resolution", self.resolution, *self.requirements,
        ])  # fmt: skip

    def install_python(self):
        _make(self.prefix, [
            "micromamba", "create", "--yes", "--prefix", self.prefix,
            "--platform", self.conda_platform, "--override-channels", "--channel", "conda-forge",
            f"python={self.version}", *self.conda_packages,
        ])  # fmt: skip

    def run(self, *arguments):
        """Python, on the checkout's source. Wine needs pipes for its input and output."""
        command = [*self.python(), *map(self.argument, arguments)]
        variables = os.environ | {
            "PYTHONPATH": self.search_path(ROOT / "src", self.site),
            "PYTHONNOUSERSITE": "1",
            "PYTHONPYCACHEPREFIX": self.argument(CACHE / "bytecode"),
            "QUICKSET_CACHE_DIR": self.argument(CACHE / f"{self.name}-kernels"),
        }
        options = {"input": "", "capture_output": True, "text": True, "errors": "replace"}
        return subprocess.run(command, env=variables | self.variables(), **options)

    def python(self):
        return [self.prefix / "bin/python"]

    def variables(self):
        return {}

    def argument(self, value):
        return str(value)

    def search_path(self, *folders):
        return ":".join(map(str, folders))


class Arm(Environment):
    tools = ("micromamba", "qemu-aarch64-static")
    conda_platform, wheel_platform = "linux-aarch64", "aarch64-manylinux_2_28"
    version, conda_packages = "3.12", ("libstdcxx", "sysroot_linux-aarch64=2.28")

    def python(self):
        system = self.prefix / "aarch64-conda-linux-gnu/sysroot"
        libraries = self.search_path(self.prefix / "lib", system / "lib64")
        return [
            *IDLE, "qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", system,
            "-E", f"LD_LIBRARY_PATH={libraries}", self.prefix / f"bin/python{self.version}",
        ]  # fmt: skip


class Windows(Environment):
    tools = ("micromamba", "wine")
    conda_platform, wheel_platform = "win-64", "x86_64-pc-windows-msvc"
    version, conda_packages = "3.12", ()

    def install_python(self):
        super().install_python()
        (self.prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # optional; Wine 8 cannot load it

    def python(self):
        return [*IDLE, "wine", self.prefix / "python.exe"]

    def variables(self):
        return {
            "WINEPREFIX": str(CACHE / "wine"),
            "WINEDEBUG": "-all",
            # No installer dialogs, no debugger, and Microsoft's own C library.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",
            "WINEPATH": self.search_path(self.prefix, self.prefix / "Library/bin"),
        }

    def argument(self, value):
        return f"Z:{value.resolve()}".replace("/", "\\") if isinstance(value, Path) else value

    def search_path(self, *folders):
        return ";".join(map(self.argument, folders))


def _make(folder, command):
    """Run the command that fills this folder, unless it is the one that last did."""
    stamp, recipe = folder / "made-by", repr(command)
    if stamp.exists() and stamp.read_text() == recipe:
        return
    print(f"Installing {folder} ...", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    made = subprocess.run(command, capture_output=True, text=True)
    if made.returncode:
        sys.exit(f"Could not install {folder}:\n{made.stdout}{made.stderr}")
    stamp.write_text(recipe)


NATIVE = Environment("native", [])
TRAINERS = [
    Environment("lowest", DEPENDENCIES + EXTRAS, "lowest-direct"),
    Windows("windows", DEPENDENCIES + EXTRAS),
    Arm("arm64", DEPENDENCIES),
]
RUNTIMES = [
    Environment(f"onnxruntime-{version}", [f"onnxruntime=={version}.*"])
    for version in ("1.21", "1.22", "1.23")
]

if __name__ == "__main__":  # environments.py windows -m quickset ...
    chosen = {each.name: each for each in TRAINERS + RUNTIMES}[sys.argv[1]]
    chosen.install()
    result = chosen.run(*sys.argv[2:])
    print(result.stdout + result.stderr, end="")
    sys.exit(result.returncode)
