"""Jobs, each a folder in the workspace and a process of its own.

    jobs/<id>/request.json   what was asked; written once, by the server
              status.json    how far it is; written only by the job's process, as is
              result.json    how it ended: a new file, so that no reader can be in its way
              reserve        room that is given up for the result, should the disk fill
              stop           present while a stop is asked for; holds the reason
              log.txt        the process's output
              pid.json       its process id, and
              exit.json      its exit code; both written by the server that started it
              lock           held for as long as the process lives

The server keeps no state, so a new one finds every job as it is, even one that is still running.
"""

import json
import math
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from quickset.runtime.atomic import SECONDS_FOR_READERS, patiently, replacing

State = Literal["queued", "running", "done", "stopped", "failed", "crashed"]
SECONDS_TO_START = 30
RESERVED_BYTES = 2**16
LOG_BYTES = 2000
MEMORY_ADVICE = "Low memory (under Running), fewer folds or fewer columns would need less"
JOB_ID = re.compile(r"[0-9a-f]{20}")


@dataclass
class Status:
    """`curves` maps a name to its rounds and their MSE, or where there is none their loss, as
    `measure` says. `model` and `grid` name the results."""

    state: State = "queued"
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    share_done: float = 0.0  # of a stage that fits a model, its trials included
    seconds: float = 0.0
    curves: dict[str, dict[str, list[int | float]]] = field(default_factory=dict)
    measure: str = "MSE"
    candidates: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    model: str | None = None
    model_id: str | None = None
    grid: str | None = None
    grid_id: str | None = None
    error: str | None = None
    error_field: str | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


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
        """On a full disk it does without its curves and candidates."""
        (self.path / "reserve").unlink(missing_ok=True)
        try:
            self.write("result.json", asdict(status))
        except OSError:
            self.write("result.json", asdict(replace(status, curves={}, candidates=[])))

    def reserve_room(self) -> None:
        (self.path / "reserve").write_bytes(os.urandom(RESERVED_BYTES))  # which cannot be packed

    def ended(self) -> float:
        """Of a job of 0.1.0, whose last status was its result. File times may lag the clock."""
        with suppress(FileNotFoundError):
            return (self.path / "status.json").stat().st_mtime + 0.05
        return math.inf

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
            how += f", as happens when memory runs out. {MEMORY_ADVICE}" * (code == -9)
        return f"The job's process {how}. Models that were finished are kept.\n{log}".strip()


def job_ids(folder: Path) -> list[str]:
    """Newest first."""
    names = (file.parent.name for file in folder.glob("*/request.json"))
    return sorted(filter(JOB_ID.fullmatch, names), reverse=True)
