"""`quickset ui` in a process of its own on the loopback, and a client for it."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

COMMAND = [sys.executable, "-m", "quickset", "ui"]
ENDLESS = {"n_estimators": 1_000_000, "learning_rate": 0.001, "max_depth": 2, "n_jobs": 1}


class Server(httpx.Client):
    """`address` is the one that it printed, with the token."""

    def __init__(self, process, workspace):
        self.process, self.workspace = process, workspace
        self.address = next(line.strip() for line in process.stdout if "token=" in line)
        origin, self.token = re.fullmatch(r"(.*)/\?token=(.*)", self.address).groups()
        headers = {"Authorization": f"Bearer {self.token}"}
        super().__init__(base_url=origin, headers=headers, trust_env=False, timeout=120)

    def upload(self, name, content, /, **fields):
        return self.post("/api/data", files={"file": (name, content)}, data=fields)

    def start(self, data, **options):
        answer = self.post("/api/jobs", json={"data": data, "options": options})
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def wait(self, job, until=lambda status: False):
        """The job's status once it has ended, or `until` holds. A first job compiles kernels."""
        deadline = time.monotonic() + 600
        while time.monotonic() < deadline:
            status = self.get(f"/api/jobs/{job}").json()["status"]
            if status["state"] not in ("queued", "running") or until(status):
                return status
            time.sleep(0.05)
        raise TimeoutError(status)


@contextmanager
def serving(workspace, *flags):
    words = [*COMMAND, "--workspace", workspace, "--port", "0", *flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Server(process, workspace) as server:
                yield server
        finally:
            process.terminate()
