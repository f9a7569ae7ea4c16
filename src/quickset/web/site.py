"""What one server's requests share: its workspace, its jobs, and what it has already read."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from quickset.model.model import Model
from quickset.web.data.uploads import Uploads
from quickset.web.jobs.queue import Jobs
from quickset.workflow.workspace.entry import REPORT_FILE, Entry
from quickset.workflow.workspace.store import Workspace

Value = TypeVar("Value")
REMEMBERED = 32


@dataclass(eq=False)
class Site:
    """An entry's folder changes whenever its files do, so what is remembered is never stale."""

    workspace: Workspace
    token: str
    max_upload: int
    jobs: Jobs
    uploads: Uploads = field(default_factory=Uploads)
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

    def has_report(self, entry: Entry) -> bool:
        return (entry.folder / REPORT_FILE).is_file()


async def _site(request: Request) -> Site:
    return request.app.state.site


TheSite = Annotated[Site, Depends(_site)]
