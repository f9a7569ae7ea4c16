"""All the source that a kernel's machine code depends on, as text to key the cache by.

Any module of the package may hold a constant, struct or helper that a kernel uses, so the whole
package counts, but for its top layers, which have no kernels and which no kernel may import.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from inspect import isfunction
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[2]
TOP_LAYERS = "cli", "web", "workflow", "reports"


def package_digest() -> str:
    digest, root = hashlib.sha256(), str(PACKAGE)
    for path in sorted(_modules(root, *TOP_LAYERS)):
        with open(path, "rb", buffering=0) as file:
            source = file.read()
        digest.update(os.fsencode(f"{path[len(root) :]} {len(source)} ") + source)
    return digest.hexdigest()


def _modules(folder: str, *left_out: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        stem = entry.name.removesuffix(".py")
        if stem.isidentifier() and stem not in ("__pycache__", *left_out):  # no lock files
            if entry.is_dir():
                yield from _modules(entry.path)
            elif stem != entry.name:
                yield entry.path


# Taken at import, since the files may be upgraded under a process that has already read them.
PACKAGE_DIGEST = package_digest()


def described(value: Any, seen: tuple[Any, ...] = ()) -> Any:
    """A function by its name and what it closes over, such as a loss's formula.

    One from outside the package also counts by its file. That may not exist, as in a notebook, or
    may import what matters, so its code and the functions and constants that it names count too.
    """
    if not isfunction(value):
        return repr(value)
    code, name = value.__code__, (value.__module__, value.__qualname__)
    if value in seen:
        return name
    used = [cell.cell_contents for cell in value.__closure__ or ()]
    content = hashlib.sha256()
    if not code.co_filename.startswith(f"{PACKAGE}{os.sep}"):
        named = [*code.co_consts, *map(value.__globals__.get, code.co_names)]
        used += [
            each for each in named if isfunction(each) or isinstance(each, int | float | tuple)
        ]
        content.update(code.co_code + repr(code.co_names).encode())
        with suppress(OSError):
            content.update(Path(code.co_filename).read_bytes())
    parts = [described(each, (*seen, value)) for each in used]
    return name, code.co_firstlineno, content.hexdigest(), parts
