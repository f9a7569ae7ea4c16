"""The command line. Its modules import nothing heavy until a command runs."""

import gc
import io
import os
import sys
from collections.abc import Sequence

OBJECTS_PER_COLLECTION = 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. Without `arguments`, it owns the process."""
    if arguments is None:
        gc.set_threshold(OBJECTS_PER_COLLECTION)  # imports make many objects but no garbage
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as NumPy loads
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a name's letters
    from quickset.cli.app import run
    from quickset.cli.display import flush_output

    status = run(arguments)
    if arguments is None:
        flush_output()
        gc.freeze()  # or exit would trace and free every module, one object at a time
    return status
