"""A workspace's jobs: starting them, stopping them, and looking them up."""

import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from quickset.runtime.atomic import replacing
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.web.jobs.job_folders import JOB_ID, JobFolder, Status, job_ids
from quickset.workflow.claims import NameTakenError
from quickset.workflow.options import Command
from quickset.workflow.workspace.entry import Entry, Kind, Link, UnknownNameError
from quickset.workflow.workspace.lineage import SOURCE_KINDS, Lineage, Trace, link_by_name
from quickset.workflow.workspace.names import name_key
from quickset.workflow.workspace.store import Workspace

MOST_ACTIVE_JOBS = 16
SECONDS_TO_FINISH = 10
RESULT_KINDS: dict[str, Kind] = {"model": "models", "grid": "grids"}
# A job must not get the terminal's Ctrl-C, nor end when the terminal is closed.
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP
        | subprocess.CREATE_NO_WINDOW
        | subprocess.BELOW_NORMAL_PRIORITY_CLASS
    }


@dataclass(frozen=True)
class JobView:
    """`links` tell what has become of its data, validation, checkpoint, model and grid.

    The status names a result only while the workspace has it, and as it is now called.
    """

    id: str
    created: float
    command: Command
    data: str
    options: dict[str, Any]
    status: Status
    is_stopping: bool
    links: dict[str, dict[str, str | None]]

    @property
    def title(self) -> str:
        subject = self.options.get("response") or f"More rounds of {self.options.get('checkpoint')}"
        return f"{subject} from {self.data}"

    @property
    def destination(self) -> str | None:
        """The model's name that it will write, if it was told one."""
        is_in_place = _is_true(self.options.get("overwrite_checkpoint"))
        return self.links["checkpoint"]["name"] if is_in_place else self.options.get("destination")


class Jobs:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.folder = workspace, workspace.folder / "jobs"
        self._children: dict[str, threading.Thread] = {}
        self._starting, self._last_start = threading.Lock(), 0

    def ids(self) -> list[str]:
        return job_ids(self.folder)

    def get(self, job_id: str, lineage: Lineage | None = None) -> JobView:
        folder = self._folder(job_id)
        request, status = folder.request(), folder.status()
        traces = _traces(folder, status, lineage or Lineage(self.workspace))
        for role in traces.keys() & RESULT_KINDS:
            entry = traces[role].entry
            today: Any = {role: entry and entry.name, f"{role}_id": entry and entry.id}
            status = replace(status, **today)
        return JobView(
            job_id,
            request["created"],
            request["command"],
            traces["data"].name,
            request["options"],
            status,
            is_stopping=status.is_active and folder.stop_file.exists(),
            links={role: trace.record() for role, trace in traces.items()},
        )

    def views(self, ids: list[str]) -> list[JobView]:
        lineage = Lineage(self.workspace)
        return [self.get(job_id, lineage) for job_id in ids]

    def sources(self, job_id: str) -> dict[str, Trace]:
        return _traces(self._folder(job_id), Status(), Lineage(self.workspace))

    def active(self) -> list[JobView]:
        """Of any server."""
        unfinished = [id for id in self.ids() if not (self.folder / id / "result.json").exists()]
        return [job for job in self.views(unfinished) if job.status.is_active]

    def waiting_for(self, entry: Entry) -> list[JobView]:
        """The queued and running jobs that use an entry."""
        return [job for job in self.active() if entry.id in (x["id"] for x in job.links.values())]

    def check_turn(self, name: str | None, overwrite: bool, checkpoint: Entry | None) -> bool:
        """Raise for what earlier jobs will have changed by the time that a new one has its turn.

        Returns whether one of them will write `name`.
        """
        written = {name_key(job.destination) for job in self.active() if job.destination}
        if checkpoint is not None and name_key(checkpoint.name) in written:
            message = f"Another job is about to replace {checkpoint.name!r}. Wait for it to end."
            raise ParameterError(message, "checkpoint")
        is_written = name is not None and name_key(name) in written
        if is_written and not overwrite:
            message = f"Another job is about to write {name!r}. Choose another name."
            raise NameTakenError(message, "destination")
        return is_written

    def start(
        self, command: Command, options: Mapping[str, Any], entries: Mapping[str, Entry]
    ) -> JobView:
        """`entries` are what the data and the options name."""
        with self._starting:
            self._children = {k: v for k, v in self._children.items() if v.is_alive()}
            if len(self._children) >= MOST_ACTIVE_JOBS:
                raise QuicksetError(f"{MOST_ACTIVE_JOBS} jobs are waiting. Let one finish first.")
            overwrite = _is_true(options.get("overwrite"))
            self.check_turn(options.get("destination"), overwrite, entries.get("checkpoint"))
            # A clock may give two jobs the same time, and their order is that of their ids.
            self._last_start = max(time.time_ns(), self._last_start + 1)
            job_id = f"{self._last_start:016x}{secrets.token_hex(2)}"
            request = {
                "command": command,
                "data": entries["data"].name,
                "options": dict(options),
                "sources": {role: entry.link for role, entry in entries.items()},
                "created": time.time(),
            }
            folder = JobFolder(self.folder / job_id)
            try:
                folder.path.mkdir(parents=True)
                folder.reserve_room()
                folder.write("request.json", request)
                self._launch(folder)
            except OSError:
                shutil.rmtree(folder.path, ignore_errors=True)
                raise
        return self.get(job_id)

    def stop(self, job_id: str, reason: str = "") -> JobView:
        if (folder := self._folder(job_id)).status().is_active:
            with replacing(folder.stop_file) as draft:
                draft.touch()
                with suppress(OSError):  # a full disk has room only for an empty file
                    draft.write_text(reason, encoding="utf-8")
        return self.get(job_id)

    def shut_down(self) -> None:
        """Stop this server's jobs. One that needs longer to save its trees does so on its own."""
        deadline = time.monotonic() + SECONDS_TO_FINISH
        for job_id in self._children:
            self.stop(job_id, "The server was shut down, which stopped this job.")
        for waiter in self._children.values():
            waiter.join(max(0, deadline - time.monotonic()))

    def _launch(self, folder: JobFolder) -> None:
        with (folder.path / "log.txt").open("wb") as log:
            # -P keeps it from importing code that lies in the current folder.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "quickset.web.jobs.worker", folder.path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                **_APART,
            )

        def record_exit() -> None:
            code = process.wait()
            with suppress(OSError):
                (folder.path / "reserve").unlink(missing_ok=True)
                folder.write("exit.json", code)

        with suppress(OSError):  # the job is under way, and tells of a full disk itself
            folder.write("pid.json", process.pid)
        self._children[folder.path.name] = threading.Thread(target=record_exit, daemon=True)
        self._children[folder.path.name].start()

    def _folder(self, job_id: str) -> JobFolder:
        if not JOB_ID.fullmatch(job_id) or not (self.folder / job_id / "request.json").is_file():
            raise UnknownNameError(f"There is no job {job_id!r}.")
        return JobFolder(self.folder / job_id)


def _traces(folder: JobFolder, status: Status, lineage: Lineage) -> dict[str, Trace]:
    request = folder.request()
    links: dict[str, Link] = request.get("sources", {})
    if not links:
        names = {"data": request["data"]} | request["options"]
        links = {x: link_by_name(names[x], request["created"]) for x in SOURCE_KINDS if x in names}
    for role in RESULT_KINDS:
        if (name := getattr(status, role)) is not None:
            id = getattr(status, f"{role}_id")
            links[role] = {"id": id, "name": name} if id else link_by_name(name, folder.ended())
    kinds = SOURCE_KINDS | RESULT_KINDS
    return {role: lineage.trace(kinds[role], link) for role, link in links.items()}


def _is_true(field: Any) -> bool:
    return str(field).strip().lower() == "true"
