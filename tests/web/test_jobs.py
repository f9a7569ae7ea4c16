import asyncio
import errno
import os
import signal
from pathlib import Path

import httpx
import numpy as np
import pytest
from serving import ENDLESS, serving
from tables import mixed

import quickset
from quickset.training.parameters import PARAMETERS
from quickset.web.app import create_app
from quickset.web.jobs import worker
from quickset.web.jobs.job_folders import JobFolder

FRAME, Y = mixed(300, n_levels=5)
FRAME = FRAME.assign(y=Y)


@pytest.fixture
def workspace(tmp_path):
    workspace = quickset.Workspace(tmp_path)
    workspace.add_data("rows", FRAME)
    return workspace


def has_curves(status):
    return any(len(curve["mse"]) > 3 for curve in status["curves"].values())


def test_stopping_keeps_the_trees_and_training_continues_from_them(workspace):
    with serving(workspace.folder) as server:
        first = server.start("rows", response="y", destination="part", **ENDLESS)
        waiting = server.start("rows", response="y")
        workspace.add_data("passing", FRAME[:99])
        wrong = server.start("passing", response="y")
        workspace.remove("data", "passing")
        curve = server.wait(first, has_curves)["curves"]["training"]
        assert server.get(f"/api/jobs/{waiting}").json()["status"]["state"] == "queued"
        server.post(f"/api/jobs/{waiting}/stop")
        assert server.wait(waiting)["state"] == "stopped"
        server.post(f"/api/jobs/{first}/stop")
        status = server.wait(first)
        assert (status["state"], status["model"]) == ("stopped", "part")
        history = workspace.report("part").mse_history
        assert [history[i] for i in curve["rounds"]] == curve["mse"]

        status = server.wait(wrong)
        assert status["state"] == "failed"
        assert "field select invalid" in server.get(f"/train?job={wrong}").text

        longer = server.wait(server.start("rows", checkpoint="part", n_estimators=3))["model"]
    assert workspace.raw_model(longer).forest.n_iterations == len(history) - 1 + 3
    start = workspace.model(longer).predict(FRAME, n_iterations=len(history) - 1)
    np.testing.assert_array_equal(start, workspace.model("part").predict(FRAME))


def test_a_grid_stopped_before_any_candidate_ends_keeps_its_rounds(workspace):
    with serving(workspace.folder) as server:
        options = ENDLESS | {"max_depth": "2, 3", "holdout_fraction": 0.2}
        job = server.start("rows", response="y", **options)
        curve = server.wait(job, has_curves)["curves"]["max_depth 2"]
        server.post(f"/api/jobs/{job}/stop")
        status = server.wait(job)
    assert status["state"] == "stopped"
    history = workspace.report(status["model"]).mse_history
    assert [history[i] for i in curve["rounds"]] == pytest.approx(curve["mse"])


def test_crashes_and_restarts_lose_no_model_and_are_told(workspace):
    with serving(workspace.folder) as server:
        doomed, survivor = (server.start("rows", response="y", **ENDLESS) for _ in range(2))
        server.wait(doomed, has_curves)
        os.kill(int((workspace.folder / "jobs" / doomed / "pid.json").read_text()), signal.SIGKILL)
        server.wait(survivor, has_curves)
        status = server.wait(doomed)
        assert (status["state"], "signal 9" in status["error"]) == ("crashed", True)
        server.process.kill()
    with serving(workspace.folder) as server:
        assert "running" in server.get("/jobs").text
        server.post(f"/api/jobs/{survivor}/stop")
        assert server.wait(survivor)["model"] == "y-model"
        assert "signal 9" in server.get(f"/jobs/{doomed}").text
        last = server.start("rows", response="y", **ENDLESS)
        server.wait(last, has_curves)
    with serving(workspace.folder) as server:
        assert "server was shut down" in server.wait(last)["notes"][-1]
        assert len(server.get("/api/models").json()) == 2


def test_a_name_that_a_job_will_take_is_refused_at_once(workspace):
    with serving(workspace.folder) as server:
        server.start("rows", response="y", destination="m", **ENDLESS)
        options = {"response": "y", "destination": "M"}
        answer = server.post("/api/jobs", json={"data": "rows", "options": options})
    assert (answer.status_code, answer.json()["field"]) == (409, "destination")


def test_a_job_whose_status_is_held_by_a_reader_still_ends_well(workspace, monkeypatch):
    """The reader is that of Windows. The seed is the largest, as the form sends it."""
    replace, seed = Path.replace, int(PARAMETERS["random_state"].high)

    def held(draft, target):
        if target.name == "status.json":
            raise PermissionError(errno.EACCES, "in use")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", held)
    (job := JobFolder(workspace.folder / "jobs" / ("0" * 20))).path.mkdir(parents=True)
    options = {"response": "y", "n_estimators": "2", "random_state": str(seed)}
    sources = {"data": workspace.entry("data", "rows").link}
    job.write("request.json", {"command": "train", "options": options, "sources": sources})
    worker.main(job)
    assert job.status().state == "done" and workspace.model("y-model").random_state == seed


def test_assets_have_their_types_whatever_the_system_says(workspace, monkeypatch):
    monkeypatch.setattr("starlette.responses.guess_type", lambda *_: ("text/plain", None))
    transport = httpx.ASGITransport(create_app(workspace, "token"))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    for name, kind in {"app.js": "javascript", "app.css": "css", "icon.svg": "svg"}.items():
        assert kind in asyncio.run(client.get(f"/static/{name}")).headers["content-type"]
