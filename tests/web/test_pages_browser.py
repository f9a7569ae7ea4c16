"""Reading a file and reading results, where only a browser can tell."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from serving import serving
from workbooks import saved_by_libreoffice

import quickset

PLACES = ["north", "south", "east", "west", "coastal", "inland", "upper", "lower", "alpine"]
LEVELS = [
    f"Department of {a} and {b} affairs, with a long name" for a in PLACES for b in PLACES[:3]
]
# What overflows its card, which plots are squashed, and which labels of an axis overprint.
FAULTS = """() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const overprints = (chart) => {
    const ticks = all(".ytick text", chart).map(box).sort((a, b) => a.top - b.top);
    return ticks.some((tick, i) => i && tick.top < ticks[i - 1].bottom - 1);
  };
  const plots = all(".nsewdrag").map(box);
  return {
    wide: all(".scroll").filter((each) => each.scrollWidth > each.clientWidth + 1).length,
    squashed: plots.filter((plot) => plot.height < 150 || plot.width < 150).length,
    overprinted: all(".chart").filter(overprints).length,
  };
}"""


@pytest.fixture(scope="session")
def workbook(tmp_path_factory):
    rows = [
        [
            dt.date(2021, 4, day),
            dt.time(18, day),
            ("male", "female")[day % 2],
            day,
            f"=[.D{day + 2}]/2",
        ]
        for day in range(1, 9)
    ]
    sales = [["Sales by day"], ["day", "start", "Sex", "count", "half"], *rows]
    path = tmp_path_factory.mktemp("workbook") / "Ventes été.xlsx"
    return saved_by_libreoffice(path, {"Read me": [["Made by accounts"]], "Été": sales})


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    random, workspace = np.random.default_rng(0), quickset.Workspace(tmp_path_factory.mktemp("w"))
    codes, noise = random.integers(0, len(LEVELS), 1400), random.normal(size=1400)
    classes = pd.qcut(codes + 4 * noise, 35, labels=False)
    rows = pd.DataFrame({"department": np.array(LEVELS)[codes], "noise": noise})
    rows["y"] = [f"Species of the genus Acanthophyllum, number {i}" for i in classes]
    rows.to_csv(path := workspace.folder / "rows.csv", index=False)
    quickset.train(path, "y", n_estimators=2, max_depth=3, workspace=workspace, destination="many")
    return workspace


@pytest.fixture(scope="session")
def server(trained):
    with serving(trained.folder) as server:
        yield server


def test_a_workbook_is_read_corrected_and_replaced(page, server, trained, workbook):
    for name in trained.names("data"):
        trained.remove("data", name)
    page.goto(server.address.replace("/?", "/data?"))
    page.set_input_files("[type=file]", workbook)
    page.get_by_role("button", name="Été Sales by day").click()
    page.get_by_text("8 rows and 5 columns").wait_for()
    first_values = page.locator(".columns td:nth-child(4)").all_inner_texts()
    assert first_values == ["2021-04-01", "18:01", "female", "1", "0.5"]
    page.get_by_text("Add the data set").click()
    page.get_by_role("heading", name="Ventes été", exact=True).wait_for()
    page.wait_for_load_state()

    page.get_by_label("Type of Sex").focus()
    page.keyboard.press("ArrowDown")
    page.get_by_text("'Sex' is set to number").wait_for()
    page.keyboard.press("ArrowDown")
    page.wait_for_selector(".doubt", state="detached")
    assert page.evaluate("document.activeElement.value") == "category"
    assert trained.entry("data", "Ventes été").read_options.types == ()
    page.get_by_text("Save changes").click()
    page.wait_for_selector("#unsaved", state="hidden")
    before = trained.entry("data", "Ventes été")
    assert before.read_options.types == (("Sex", "category"),)

    page.goto(f"{server.base_url}/data")
    page.set_input_files("[type=file]", workbook)
    page.get_by_text("Replace the data set").click()
    page.get_by_role("heading", name="Ventes été", exact=True).wait_for()
    (after,) = trained.entries("data")
    assert (after.id != before.id, after.read_options) == (True, before.read_options)


def test_scoring_waits_to_be_asked_and_forgets_its_success(page, downloaded, server, trained):
    page.goto(server.address.replace("/?", "/models/many/score?"))
    page.set_input_files("[type=file]", trained.folder / "rows.csv")
    page.fill("#keep", "noise")
    assert page.locator("#scored").count() == 0
    scores = pd.read_csv(downloaded(page.get_by_text("Score the file").click))
    assert scores.noise.tolist() == pd.read_csv(trained.folder / "rows.csv").noise.tolist()
    page.wait_for_selector("#drift-report[data-drawn]")
    assert set(page.evaluate(FAULTS).items()) >= {("squashed", 0), ("overprinted", 0)}

    page.fill("#keep", "nothing")
    page.get_by_text("Score the file").click()
    assert "no column 'nothing'" in page.locator(".invalid .problem").inner_text()
    assert page.locator("#scored, #drift").count() == 0


def test_a_report_of_many_classes_and_long_levels_can_be_read(page, server):
    page.goto(server.address.replace("/?", "/models/many?"))
    page.wait_for_selector("[data-drawn]")
    assert page.evaluate(FAULTS) == {"wide": 0, "squashed": 0, "overprinted": 0}
    assert len(set(page.locator(".matrix tbody th").all_inner_texts())) == 35 + 1
    chart = page.locator("#dependence .card", has_text="department")
    assert len(set(chart.locator(".ytick").all_text_contents())) == 24
