"""What one server's requests share: its workspace, its jobs, and what it has already read."""

import json
import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from quickset.data.files import read_batches
from quickset.model.model import Model
from quickset.reports.report import Report
from quickset.runtime.atomic import patiently, replacing
from quickset.runtime.errors import DataError
from quickset.web.jobs.queue import Jobs
from quickset.web.warning_notes import warnings_as_notes
from quickset.workflow.workspace.entry import REPORT_FILE, Entry
from quickset.workflow.workspace.store import Workspace

Value = TypeVar("Value")
REMEMBERED = 32
FIRST_ROWS = 5


@dataclass(eq=False)
class Site:
    """An entry's folder changes whenever its files do, so what is remembered is never stale."""

    workspace: Workspace
    token: str
    max_upload: int
    jobs: Jobs
    _memory: OrderedDict[Any, list[Any]] = field(default_factory=OrderedDict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def scratch(self) -> Path:
        (folder := self.workspace.folder / ".scratch").mkdir(mode=0o700, exist_ok=True)
        return folder

    def remembered(self, entry: Entry, what: Any, make: Callable[[], Value]) -> Value:
        """Made once, even if many ask at the same time."""
        with self._lock:
            slot = self._memory.setdefault((entry.folder, what), [threading.Lock()])
            self._memory.move_to_end((entry.folder, what))
            if len(self._memory) > REMEMBERED:
                self._memory.popitem(last=False)
        with slot[0]:
            if len(slot) == 1:
                slot.append(make())
        return slot[1]

    def model(self, entry: Entry) -> Model:
        return self.remembered(entry, "model", lambda: self.workspace.raw_model(entry.reference))

    def report(self, entry: Entry) -> Report:
        return self.remembered(entry, "report", lambda: self.workspace.report(entry.reference))

    def has_report(self, entry: Entry) -> bool:
        return (entry.folder / REPORT_FILE).is_file()

    def preview(self, entry: Entry) -> dict[str, Any]:
        """A data set's `columns`, each its first values, and the `notes` from reading it."""
        folder = self.workspace.folder
        return self.remembered(entry, entry.read_options, lambda: _preview(entry, folder))


def _preview(entry: Entry, workspace_folder: Path) -> dict[str, Any]:
    """Types depend on every row, so this reads the whole file, and keeps its answer beside it."""
    kept, options = entry.folder / "preview.json", entry.details["read_options"]
    earlier = json.loads(patiently(kept.read_bytes)) if kept.is_file() else {}
    if earlier.get("options") == options:
        return earlier
    with warnings_as_notes(workspace_folder) as notes:
        columns = _first_values(entry)
    preview = {"options": options, "columns": columns, "notes": notes}
    with suppress(OSError), replacing(kept, patience=0) as draft:  # it only saves time
        draft.write_text(json.dumps(preview), encoding="utf-8")
    return preview


def _first_values(entry: Entry) -> list[list[Any]]:
    """A column whose type is in doubt has none."""
    table, columns = next(read_batches(entry.path, entry.read_options)), []
    for position in range(len(table.names)):
        try:
            values = table.column(position)[:FIRST_ROWS].tolist()
        except DataError:
            values = [None] * min(len(table), FIRST_ROWS)
        columns.append([str(x) if x in (math.inf, -math.inf) else x for x in values])
    return columns


async def _site(request: Request) -> Site:
    return request.app.state.site


TheSite = Annotated[Site, Depends(_site)]
