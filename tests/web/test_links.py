"""What the pages link to once names have been reused, and how a job that fails is told."""

import errno
import json
import os
import re

import pytest
from inline_site import InlineSite
from tables import mixed

import quickset
from quickset.web.jobs.job_folders import JobFolder
from quickset.web.jobs.training import JobWatcher

X, Y = mixed(200, n_levels=4)
DATA = X.assign(y=Y)
QUICK = {"response": "y", "n_estimators": "2", "importance": "false"}


@pytest.fixture
def workspace(tmp_path):
    workspace = quickset.Workspace(tmp_path)
    workspace.add_data("later", DATA[:50].assign(a=0))
    workspace.add_data("rows", DATA)
    return workspace


@pytest.fixture
def site(workspace):
    return InlineSite(workspace)


def linked_models(site, *paths):
    pages = "".join(site.get(path).raise_for_status().text for path in paths)
    return set(re.findall(r'href="/models/([^"/]+)"', pages))


def test_no_page_opens_a_namesake(site, workspace):
    job = site.start("rows", destination="g", max_depth="1, 2", n_folds="2", **QUICK)
    site.finish(job)
    paths = "/grids/g", f"/jobs/{job}"
    workspace.rename("models", "g", "best")
    assert linked_models(site, *paths) == {"best"}
    site.delete("/api/models/best")
    workspace.add_model("g", quickset.train(DATA, "y", n_estimators=1))
    assert linked_models(site, *paths, "/jobs") == set()
    assert all("'g' is gone, and another has its name" in site.words(path) for path in paths)
    assert site.get("/api/grids/g").json()["candidates"][0]["name"] is None
    assert site.get(f"/api/jobs/{job}").json()["status"]["model"] is None
    site.delete("/api/grids/g")
    assert "g (deleted)" in site.words("/jobs") and "/grids/g" not in site.get("/jobs").text


def test_a_job_of_0_1_0_opens_only_the_model_that_it_made(site, workspace):
    made = quickset.train(DATA, "y", n_estimators=1)
    created = workspace.add_model("m", made).created
    (folder := workspace.folder / "jobs" / ("0" * 20)).mkdir(parents=True)
    request = {"command": "train", "data": "rows", "options": {"response": "y"}, "created": created}
    (folder / "request.json").write_text(json.dumps(request))
    (folder / "status.json").write_text('{"state": "done", "model": "m"}')
    os.utime(folder / "status.json", (created - 0.04, created - 0.04))
    assert linked_models(site, "/jobs") == {"m"}
    assert site.form(f"/train?job={folder.name}") == {"data": "rows", "response": "y"}
    workspace.add_model("m", quickset.train(DATA, "y", n_estimators=20), overwrite=True)
    assert linked_models(site, "/jobs") == set()


def test_a_form_never_turns_to_other_data_unasked(site, workspace):
    job = site.start("rows", destination="g", max_depth="1, 2", validation="later", **QUICK)
    site.finish(job)
    workspace.remove("data", "later")
    workspace.add_data("rows", DATA[:99], overwrite=True)
    for path in ("/train?checkpoint=g", f"/train?job={job}", "/train?grid=g&rank=2"):
        assert "'rows' is gone, and another has its name. Choose" in site.words(path)
        refusal = site.submit(**site.form(path) | {"destination": ""}).json()
        assert refusal["problems"].keys() == {"data", "validation"}
    assert "gives this model again" not in site.words("/models/g/reproduce")
    assert "gives this leaderboard again" not in site.words("/grids/g")


def test_a_waiting_job_is_named_as_a_user_and_gets_what_it_was_given(site, workspace):
    site.train("rows", destination="m", **QUICK)
    job = site.start("rows", **QUICK)
    answer = site.get("/api/data/rows/users").json()
    assert [each["kind"] for each in answer["users"]] == ["models", "jobs"]
    assert "'m'" in answer["warning"] and "'y from rows'" in answer["warning"]
    assert site.get("/api/data/later/users").json() == {"users": [], "warning": None}

    workspace.rename("data", "rows", "renamed")
    workspace.set_read_options("renamed", types={"a": "category"})
    model = workspace.model(site.finish(job)["model"])
    assert (model.predict(DATA) == workspace.model("m").predict(DATA)).all()

    job = site.start("later", **QUICK)
    workspace.add_data("later", DATA, overwrite=True)
    status = site.finish(job)
    assert (status["state"], status["error_field"]) == ("failed", "data")


@pytest.mark.parametrize("reason", ["", "The server was shut down."])
def test_a_stopped_grid_tells_truly_whether_it_has_a_model(site, workspace, monkeypatch, reason):
    scored = JobWatcher.scored

    def stop_then(watcher, candidate):
        watcher.folder.stop_file.write_text(reason)
        scored(watcher, candidate)

    monkeypatch.setattr(JobWatcher, "scored", stop_then)
    job = site.start("rows", max_depth="1:9", grid_parallelism="1", **QUICK)
    status = site.finish(job)
    assert status["state"] == "stopped" and site.get(f"/jobs/{job}/live").json()["result"] is None
    assert workspace.names("models") == ([] if reason else [status["model"]])
    for path in (f"/jobs/{job}", f"/grids/{status['grid']}"):
        words = site.words(path)
        assert ("No model was trained" in words) == bool(reason) != ("Open the" in words)


def test_a_grid_of_default_fits_that_is_stopped_at_once_still_has_a_model(site, monkeypatch):
    tried = JobWatcher.tried

    def stop_then(watcher, *news):
        watcher.folder.stop_file.touch()
        watcher.save()
        tried(watcher, *news)

    monkeypatch.setattr(JobWatcher, "tried", stop_then)
    options = QUICK | {"n_estimators": "auto", "effort": "0.05, 0.1", "n_folds": "2"}
    status = site.finish(site.start("rows", **options))
    assert status["state"] == "stopped" and status["model"], status["error"]
    assert "The model is the furthest" in status["notes"][-1]


def test_a_full_disk_refuses_a_job_and_leaves_nothing_of_it(site, workspace, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(JobFolder, "reserve_room", full)
    assert "disk is full" in site.submit("rows", **QUICK).json()["error"]
    assert list((workspace.folder / "jobs").iterdir()) == []


def test_a_model_that_finds_the_disk_full_is_kept_on_another(site, tmp_path_factory, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.tempdir", str(elsewhere := tmp_path_factory.mktemp("temporary")))
    monkeypatch.setattr(quickset.Workspace, "add", full)
    error = site.finish(site.start("rows", **QUICK))["error"]
    (kept,) = elsewhere.glob("*/model.qs")
    assert "disk is full" in error and str(kept) in error
    assert quickset.load(kept).n_estimators_ == 2


def test_a_job_that_is_refused_memory_says_what_needs_less(site, monkeypatch):
    monkeypatch.setattr(JobWatcher, "advanced", lambda *_: bytearray(2**60))
    assert "Memory ran out. Low memory" in site.finish(site.start("rows", **QUICK))["error"]
