import html
import re
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from evaluations import evaluation_of
from rich.console import Console
from tables import classes_of, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.model import Roles
from quickset.reports.rendering.wording import told_apart
from quickset.reports.report import build_report

MARKUP = "</script><b id=x>'\"&"
CODES = "[/red]\x1b[2J\u202e:smile:"


@pytest.fixture(scope="module")
def report():
    frame, y = mixed(600)
    frame = frame.rename(columns={"c": MARKUP, "a": CODES}).replace({"red": "<a href=y>z</a>"})
    codes = classes_of(y, 2)
    model = QuicksetClassifier(n_estimators=5).fit(frame, np.array([MARKUP, CODES])[codes]).model_
    rows = [evaluation_of("training", codes, table=frame)]
    model = replace(model, roles=Roles(response=MARKUP + CODES))
    return build_report(model, rows, by=["colour"], notes=[CODES])


def printed(report, width):
    console = Console(file=StringIO(), width=width)
    console.print(report)
    return console.file.getvalue()


def test_names_stay_text_in_a_terminal(report):
    for text in (str(report), printed(report, 100)):
        assert "[/red]\\x1b[2J\\u202e:smile:" in text
        assert "\x1b" not in text
        assert "Actual against expected by colour (training rows)" in text


def test_the_confusion_matrix_has_errors_and_totals(report):
    (right, wrong), _ = matrix = np.asarray(report.confusion_matrix)
    assert re.search(rf"{right} +{wrong} +{wrong / 300:.3f} = {wrong} / 300\n", str(report))
    first, second = matrix.sum(axis=0)
    assert re.search(rf"Totals +{first} +{second} .* = {600 - matrix.trace()} / 600\n", str(report))


def test_a_wide_matrix_loses_no_cell_in_a_narrow_terminal():
    X, y = numeric(1300)
    codes = classes_of(y, 26)
    model = QuicksetClassifier(n_estimators=1, max_depth=2).fit(X, codes + 1000).model_
    report = build_report(model, [evaluation_of("training", codes, table=X)])
    lines = re.findall(r"^1025 (.*)", printed(report, 60), re.MULTILINE)
    assert " ".join(lines).split()[:26] == [str(n) for n in report.confusion_matrix[25]]


def test_a_notebook_gets_the_page_in_a_sandbox(report):
    framed = re.fullmatch(
        r'<iframe[^>]* sandbox="allow-scripts"[^>]* srcdoc="([^"<]*)"></iframe>',
        report._repr_html_(),
    )
    assert html.unescape(framed[1]) == report.to_html()


def test_the_page_draws_with_no_network_and_no_markup(page, report, tmp_path):
    report.save(tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("[data-drawn]")
    assert page.locator(".chart .plot-container").count() == page.locator(".chart").count() > 15
    assert page.locator("h1").inner_text().startswith(f"Model of {MARKUP}")
    assert page.locator("#x, svg a").count() == 0
    assert "<a href=y>z</a>" in page.locator("#actual .xtick").all_text_contents()
    assert page.locator("#confusion .right").first.inner_text() == str(
        report.confusion_matrix[0, 0]
    )
    assert set(requests) <= {page.url}  # Firefox does not report the file itself


def test_plots_of_dependence_and_interactions():
    frame, y = mixed(600)
    model = QuicksetRegressor(n_estimators=10).fit(frame, y)
    curve = model.partial_dependence(frame, "c")
    assert quickset.plot(curve).data[-1].y == tuple(curve.values)
    surface = model.partial_dependence(frame, ["a", "colour"])
    np.testing.assert_array_equal(quickset.plot(surface).data[0].z, surface.values)
    pairs = model.interaction_strength(frame)
    assert quickset.plot(pairs).data[0].x[0] == pairs.strength[0]
    model = QuicksetClassifier(n_estimators=2).fit(frame, np.array(list("pqr"))[classes_of(y, 3)])
    lines = quickset.plot(model.partial_dependence(frame, "colour"), model).data[1:]
    assert [line.name for line in lines] == list("pqr")
    with pytest.raises(quickset.QuicksetError, match="not a DataFrame"):
        quickset.plot(frame)


def test_long_names_are_never_shortened_to_the_same_text():
    names = [f"Department of long names and {word} affairs at large" for word in ("east", "west")]
    assert told_apart([*names, "other", names[0]], 24) == ["…east…", "…west…", "other", "…east…"]
    assert len(set(told_apart([f"{'a' * 30}{i}{'b' * 30}" for i in range(3)], 20))) == 3


def test_times_of_day_are_shown_as_times(tmp_path):
    minutes = np.arange(600) * 2
    rows = pd.DataFrame({"start": [f"{m // 60}:{m % 60:02}" for m in minutes], "y": minutes / 7})
    rows.assign(other=minutes % 7).to_csv(path := tmp_path / "rows.csv", index=False)
    run = quickset.train(path, "y", n_estimators=3, output=tmp_path / "times.qs")
    assert re.fullmatch(r"00:00 to 01:\d\d", run.report.actual_expected["start"]["group"][0])
    assert run.report.dependence[0].kinds == ["time"]
    assert quickset.drift(run, path).bins["start"]["bin"][0].startswith("up to 01:5")
    assert "Model: times.qs\nTraining data: rows.csv" in str(run.report)
    assert quickset.evaluate(run.path, path).names == {"model": "times.qs", "new data": "rows.csv"}


def test_a_target_in_large_units_does_not_take_all_the_importance():
    X = np.random.default_rng(0).normal(size=(400, 2))
    shares = QuicksetRegressor(n_estimators=5).fit(X, X * [1, 1000]).feature_importances_
    assert shares == pytest.approx([0.5, 0.5], abs=0.05)
