"""Warnings and errors for whoever asked for the work, who does not see the server's terminal.

`warnings.catch_warnings` changes the whole process, so it would mix up concurrent requests.
"""

import errno
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from os import sep
from pathlib import Path
from typing import Any

MOST_NOTES = 20
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def route_warnings() -> None:
    """Once, in a process that serves or runs a job."""
    show = warnings.showwarning

    def route(message: Any, category: type[Warning], *place: Any, **rest: Any) -> None:
        if (notes := _collected.get()) is None or not issubclass(category, UserWarning):
            show(message, category, *place, **rest)
        elif str(message) not in notes and len(notes) < MOST_NOTES:
            notes.append(str(message))

    warnings.showwarning = route
    warnings.simplefilter("always", UserWarning)  # the next request has not been told


@contextmanager
def warnings_as_notes(workspace_folder: Path) -> Iterator[list[str]]:
    """The list is complete when the block ends."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
        notes[:] = [without_folders(note, workspace_folder) for note in notes]


def without_folders(message: str, workspace_folder: Path) -> str:
    """Where an upload was put means nothing to whoever sent it."""
    folder, separator = re.escape(str(workspace_folder)), re.escape(sep)
    return re.sub(rf"{folder}({separator}[\w.-]+)*{separator}", "", message)


def disk_problem(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The workspace's disk is full. Free some room, and try again. ({error})"
    return f"The workspace cannot be used: {error}"
