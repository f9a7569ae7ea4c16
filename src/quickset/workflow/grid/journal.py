"""A grid's resume file: its identity, then one line of JSON for each scored candidate."""

import json
import os
from pathlib import Path
from typing import Any

from quickset.workflow.leaderboard import Candidate
from quickset.workflow.train.resume_file import foreign_file, warn_of_unsaved_work


class Journal:
    def __init__(self, path: Path, identity: str) -> None:
        self.path, self._heading = path, f"quickset grid {identity}".encode()
        self.records: dict[int, dict[str, Any]] = {}
        if not path.exists() or not path.stat().st_size:
            return
        with path.open("rb") as file:
            if file.readline(len(self._heading) + 1).rstrip() != self._heading:
                raise foreign_file(path)
            for line in file:
                try:
                    index, self.records[index] = json.loads(line)
                except ValueError:  # cut short by a kill or a full disk
                    continue

    def add(self, index: int, candidate: Candidate) -> None:
        try:
            with self.path.open("ab") as file:
                heading = b"" if file.tell() else self._heading
                file.write(heading + b"\n" + json.dumps([index, candidate.record()]).encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            warn_of_unsaved_work(self.path, error)
