"""A job's process: `python -m quickset.web.jobs.worker FOLDER`. It waits its turn, then trains."""

import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from quickset.runtime.atomic import patiently
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.web.jobs.job_folders import MEMORY_ADVICE, JobFolder, Status, job_ids
from quickset.web.warning_notes import (
    disk_problem,
    route_warnings,
    warnings_as_notes,
    without_folders,
)

NICENESS = 5  # pages come before training
SECONDS_PER_LOOK = 0.2


def main(folder: JobFolder) -> None:
    status = Status()
    with folder.lock():
        try:
            _wait_for_earlier_jobs(folder, status)
            status.state, status.stage = "running", "Reading the data"
            folder.save_status(status)
            from quickset.web.jobs.training import run_job

            with warnings_as_notes(folder.path.parents[1]) as notes:
                run_job(folder, status)
            status.notes = list(dict.fromkeys([*status.notes, *notes]))
        except KeyboardInterrupt:
            status.state = "stopped"
            status.notes.append("The job was stopped before it had any trees to keep.")
        except Exception as error:
            status.state, status.error = "failed", _explained(error, folder.path.parents[1])
            status.error_field = error.name if isinstance(error, ParameterError) else None
        if folder.stop_file.exists() and (reason := patiently(folder.stop_file.read_bytes)):
            status.notes.append(reason.decode())
        folder.save_result(status)


def _explained(error: Exception, workspace_folder: Path) -> str:
    if isinstance(error, QuicksetError):
        message = without_folders(str(error), workspace_folder)
    elif isinstance(error, MemoryError):
        message = f"Memory ran out. {MEMORY_ADVICE}."
    elif isinstance(error, OSError):
        message = disk_problem(error)
    else:
        with suppress(OSError):
            traceback.print_exc()
        message = f"{type(error).__name__}: {error}"
    return " ".join([message, *getattr(error, "__notes__", ())])


def _wait_for_earlier_jobs(folder: JobFolder, status: Status) -> None:
    """Each job uses every core, so they run one at a time."""
    home = folder.path.parent
    earlier = [JobFolder(home / each) for each in job_ids(home) if each < folder.path.name]
    status.stage = "Waiting for an earlier job"
    if earlier := [each for each in earlier if each.is_alive()]:
        folder.save_status(status)
    while earlier := [each for each in earlier if each.is_alive()]:
        if folder.stop_file.exists():
            raise KeyboardInterrupt
        time.sleep(SECONDS_PER_LOOK)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which keeps the trees so far
    route_warnings()
    main(JobFolder(Path(sys.argv[1])))
