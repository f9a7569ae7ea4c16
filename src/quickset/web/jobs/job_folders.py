"""Jobs, each a folder in the workspace and a process of its own.

    jobs/<id>/request.json   what was asked; written once, by the server
              status.json    how far it is; written only by the job's process, as is
              result.json    how it ended: a new file, so that no reader can be in its way
              stop           present while a stop is asked for; holds the reason
              log.txt        the process's output
              pid.json       its process id, and
              exit.json      its exit code; both written by the server that started it
              lock           held for as long as the process lives

The server keeps no state, so a new one finds every job as it is, even one that is still running.
"""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from quickset.runtime.atomic import SECONDS_FOR_READERS, patiently, replacing
from quickset.runtime.errors import QuicksetError
from quickset.workflow.claims import NameTakenError
from quickset.workflow.workspace.entry import UnknownNameError

State = Literal["queued", "running", "done", "stopped", "failed", "crashed"]
MOST_ACTIVE_JOBS = 16
SECONDS_TO_START = 30
SECONDS_TO_FINISH = 10
LOG_BYTES = 2000
_ID = re.compile(r"[0-9a-f]{20}")
# A job must not get the terminal's Ctrl-C, nor end when the terminal is closed.
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP
        | subprocess.CREATE_NO_WINDOW
        | subprocess.BELOW_NORMAL_PRIORITY_CLASS
    }


@dataclass
class Status:
    """`curves` maps a name to its rounds and their MSE. `model` and `grid` name the results."""

    state: State = "queued"
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    seconds: float = 0.0
    curves: dict[str, dict[str, list[int | float]]] = field(default_factory=dict)
    candidates: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    model: str | None = None
    grid: str | None = None
    error: str | None = None
    error_field: str | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


@dataclass(frozen=True)
class JobView:
    id: str
    created: float
    command: Literal["train", "grid"]
    data: str
    options: dict[str, Any]
    status: Status
    is_stopping: bool


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.stop_file = path, path / "stop"

    def request(self) -> dict[str, Any]:
        return self.read("request.json")

    def read(self, name: str) -> Any:
        return json.loads(patiently((self.path / name).read_bytes))

    def write(self, name: str, content: Any, patience: float = SECONDS_FOR_READERS) -> None:
        with replacing(self.path / name, patience=patience) as draft:
            draft.write_text(json.dumps(content), encoding="utf-8")

    def save_status(self, status: Status) -> None:
        """Progress that cannot be told, for a full disk or a reader on Windows, is skipped."""
        with suppress(OSError):
            self.write("status.json", asdict(status), patience=0.05)

    def save_result(self, status: Status) -> None:
        self.write("result.json", asdict(status))

    def lock(self) -> FileLock:
        return FileLock(self.path / "lock")

    def is_alive(self) -> bool:
        try:
            with self.lock().acquire(timeout=0):
                has_begun = any(
                    (self.path / name).exists()
                    for name in ("status.json", "result.json", "exit.json")
                )
                return not has_begun and time.time() - self.request()["created"] < SECONDS_TO_START
        except Timeout:
            return True

    def status(self) -> Status:
        if not (status := self._written_status()).is_active or self.is_alive():
            return status
        # It may have finished between the two looks.
        if (status := self._written_status()).is_active:
            status.state, status.error = "crashed", self._cause()
        return status

    def _written_status(self) -> Status:
        for name in ("result.json", "status.json"):
            with suppress(FileNotFoundError):
                return Status(**self.read(name))
        return Status()

    def _cause(self) -> str:
        how, log = "ended while no server was watching", ""
        with suppress(FileNotFoundError):
            log = (self.path / "log.txt").read_bytes()[-LOG_BYTES:].decode(errors="replace")
            code = self.read("exit.json")
            how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
            how += ", as happens when memory runs out" * (code == -9)
        return f"The job's process {how}. Models that were finished are kept.\n{log}".strip()


class Jobs:
    def __init__(self, workspace_folder: Path) -> None:
        self.folder = workspace_folder / "jobs"
        self._children: dict[str, threading.Thread] = {}
        self._starting, self._last_start = threading.Lock(), 0

    def ids(self) -> list[str]:
        """Newest first."""
        names = (file.parent.name for file in self.folder.glob("*/request.json"))
        return sorted(filter(_ID.fullmatch, names), reverse=True)

    def get(self, job_id: str) -> JobView:
        folder = self._folder(job_id)
        status = folder.status()
        is_stopping = status.is_active and folder.stop_file.exists()
        return JobView(job_id, **folder.request(), status=status, is_stopping=is_stopping)

    def latest(self, count: int) -> list[JobView]:
        return [self.get(job_id) for job_id in self.ids()[:count]]

    def start(self, command: str, data: str, options: Mapping[str, Any]) -> JobView:
        with self._starting:
            self._children = {k: v for k, v in self._children.items() if v.is_alive()}
            if len(self._children) >= MOST_ACTIVE_JOBS:
                raise QuicksetError(f"{MOST_ACTIVE_JOBS} jobs are waiting. Let one finish first.")
            self._require_unclaimed(options)
            # A clock may give two jobs the same time, and their order is that of their ids.
            self._last_start = max(time.time_ns(), self._last_start + 1)
            job_id = f"{self._last_start:016x}{secrets.token_hex(2)}"
            (folder := JobFolder(self.folder / job_id)).path.mkdir(parents=True)
            request = {"command": command, "data": data, "options": dict(options)}
            folder.write("request.json", request | {"created": time.time()})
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
            folder.write("pid.json", process.pid)
            waiter = threading.Thread(
                target=lambda: folder.write("exit.json", process.wait()), daemon=True
            )
            waiter.start()
            self._children[job_id] = waiter
        return self.get(job_id)

    def stop(self, job_id: str, reason: str = "") -> JobView:
        if (folder := self._folder(job_id)).status().is_active:
            with replacing(folder.stop_file) as draft:
                draft.write_text(reason, encoding="utf-8")
        return self.get(job_id)

    def shut_down(self) -> None:
        """Stop this server's jobs. One that needs longer to save its trees does so on its own."""
        deadline = time.monotonic() + SECONDS_TO_FINISH
        for job_id in self._children:
            self.stop(job_id, "The server was shut down, which stopped this job.")
        for waiter in self._children.values():
            waiter.join(max(0, deadline - time.monotonic()))

    def _require_unclaimed(self, options: Mapping[str, Any]) -> None:
        """A job claims its name only when its turn comes, which would be late to refuse it."""
        name = options.get("destination")
        if name is None or str(options.get("overwrite")).lower() == "true":
            return
        for job in map(self.get, self._children):
            if job.status.is_active and str(job.options.get("destination")).lower() == name.lower():
                message = f"Another job is about to write {name!r}. Choose another name."
                raise NameTakenError(message, "destination")

    def _folder(self, job_id: str) -> JobFolder:
        if not _ID.fullmatch(job_id) or not (self.folder / job_id / "request.json").is_file():
            raise UnknownNameError(f"There is no job {job_id!r}.")
        return JobFolder(self.folder / job_id)
