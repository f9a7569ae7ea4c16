"""The training form and the jobs' pages, where only a browser can tell."""

import os
import signal

import pytest
from serving import ENDLESS, serving
from tables import mixed

import quickset

expect = pytest.importorskip("playwright.sync_api").expect
resource = pytest.importorskip("resource")
FRAME, Y = mixed(300, n_levels=5)
FRAME = FRAME.assign(y=Y)
SLOWLY = {"timeout": 600_000}  # a first job may have to compile kernels


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    workspace = quickset.Workspace(tmp_path_factory.mktemp("workspace"))
    workspace.add_data("Ventes été", FRAME.drop(columns=["y", "d"]).assign(extra=Y))
    workspace.add_data("rows", FRAME)
    options = {"n_estimators": 2, "learning_rate": 0.03, "importance": False}
    quickset.train("rows", "y", workspace=workspace, destination="first", **options)
    with serving(workspace.folder) as server:
        yield server


def visit(page, server, path):
    page.goto(f"{server.base_url}{path}{'&' if '?' in path else '?'}token={server.token}")


def fill(page, **fields):
    for name, text in fields.items():
        page.fill(f"#{name}", text)


def problem(page, name):
    return page.locator(f"[data-field={name}] .problem")


def followed_job(page, server, until, **options):
    """Its process id, once `until` holds of its status and its page is open."""
    job = server.start("rows", response="y", importance=False, **ENDLESS | options)
    server.wait(job, until)
    visit(page, server, f"/jobs/{job}")
    return int((server.workspace / "jobs" / job / "pid.json").read_text())


def test_the_form_keeps_what_was_typed_and_starts_one_job(page, server):
    visit(page, server, "/train?data=rows")
    page.select_option("#response", "y")
    ticks = [page.locator(f"[name=ignored_columns][value={name}]") for name in "dy"]
    for tick in ticks:
        tick.check()
    fill(page, n_estimators="2,500", max_depth="2:4", learning_rate="7", destination="first")
    expect(page.locator("[data-field=max_depth] .reading")).to_contain_text("2 · 3 · 4")

    page.select_option("#data", "Ventes été")
    expect(page.locator("[name=ignored_columns][value=extra]")).to_be_visible()
    expect(page.locator("#response option:checked")).to_have_text("y (not found)")
    page.get_by_role("link", name="Jobs").click()
    page.wait_for_url("**/jobs")
    page.evaluate("history.back()")
    expect(page.locator("[name=ignored_columns][value=extra]")).to_be_visible()
    expect(page.locator("#data")).to_have_value("Ventes été")
    expect(page.locator("#max_depth")).to_have_value("2:4")
    page.select_option("#data", "rows")
    expect(page.locator("#response option:checked")).to_have_text("y")
    assert all(tick.is_checked() for tick in ticks)

    page.get_by_text("Start training").click()
    expect(page.locator(".invalid")).to_have_count(4, **SLOWLY)
    expect(problem(page, "ignored_columns")).to_contain_text("cannot be ignored")
    expect(problem(page, "n_estimators")).to_contain_text("could be one number")
    expect(page.locator("#destination")).to_be_focused()

    before = len(server.get("/api/jobs").json())
    ticks[1].uncheck()
    fill(page, n_estimators="2", max_depth="", learning_rate="", destination="")
    expect(page.locator(".invalid")).to_have_count(0)
    page.get_by_text("Results", exact=True).click()
    page.select_option("#importance", "false")
    # The next page is slow to come, and the button is clicked again meanwhile.
    page.evaluate("""() => {
        const button = document.querySelector(".submit button");
        setInterval(() => button.click(), 1);
    }""")
    page.wait_for_url("**/models/*", **SLOWLY)
    assert len(server.get("/api/jobs").json()) == before + 1
    page.evaluate("history.back()")
    expect(page.locator("#n_estimators")).to_have_value("2")


def test_the_bar_hides_no_focused_field_and_grey_values_follow_the_checkpoint(page, server):
    page.set_viewport_size({"width": 1280, "height": 560})
    visit(page, server, "/train?data=rows")
    page.focus("#data")
    gap = """() => document.querySelector(".submit").getBoundingClientRect().top
        - document.activeElement.getBoundingClientRect().bottom"""
    for _ in range(24):
        page.keyboard.press("Tab")
        assert page.evaluate(gap) >= 0
    page.get_by_text("Checkpoints", exact=True).click()
    page.select_option("#checkpoint", "first")
    expect(page.locator("#learning_rate")).to_have_attribute("placeholder", "0.03")


def test_deleting_tells_what_uses_it(page, server):
    visit(page, server, "/data/rows")
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    with page.expect_event("dialog"):
        page.get_by_role("button", name="Delete").click()
    assert "'first'" in questions[0] and server.get("/api/data/rows").status_code == 200


def test_a_job_killed_for_memory_is_explained_and_can_be_edited(page, server):
    pid = followed_job(page, server, lambda status: status["state"] == "running")
    os.kill(pid, signal.SIGKILL)  # as the kernel does
    expect(page.locator("#state .problem")).to_contain_text("memory runs out", **SLOWLY)
    page.get_by_role("link", name="Edit and run again").click()
    expect(page.locator("#learning_rate")).to_have_value("0.001")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_explained_and_costs_no_earlier_model(page, server):
    before = server.get("/api/models/first/download/qs").content
    pid = followed_job(
        page, server, lambda status: status["done"], destination="first", overwrite=True
    )
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1000, 1000))  # no larger file can be written
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state .problem")).to_contain_text("disk is full", **SLOWLY)
    expect(page.get_by_role("link", name="Open the model")).to_have_count(0)
    assert server.get("/api/models/first/download/qs").content == before
