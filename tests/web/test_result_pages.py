"""Models side by side, scoring and reports, through the requests that the pages make."""

import html
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inline_site import InlineSite

import quickset
from quickset.reports.rendering.wording import number

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"a": RANDOM.normal(size=600), "town": RANDOM.choice(["Bern", "Oslo"], 600)})
ROWS["y"] = ROWS.a + (ROWS.town == "Oslo") + RANDOM.normal(size=600) / 2
ROWS = ROWS.assign(constant=1, note=np.arange(600) % 7).round(4)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = quickset.Workspace(tmp_path_factory.mktemp("workspace"))
    workspace.add_data("old", ROWS[:400])
    workspace.add_data("copy", ROWS[:400])
    workspace.add_data("new", ROWS[400:])
    for name, options in {
        "flattered": {"n_estimators": 80, "min_samples_leaf": 1},
        "weak": {"n_estimators": 2, "holdout_fraction": 0.3},
        "Хорошая модель": {"n_estimators": 25, "max_depth": 2, "n_folds": 3},
    }.items():
        options |= {"ignored_columns": ["note"], "destination": name}
        quickset.train("old", "y", workspace=workspace, **options)
    return workspace


@pytest.fixture(scope="module")
def site(workspace):
    with InlineSite(workspace) as site:
        yield site


def table_rows(markup, marker):
    body = re.search(rf"{marker}.*?<tbody>(.*?)</tbody>", markup, re.S)[1]
    rows = re.findall(r"<tr.*?</tr>", body, re.S)
    return [" ".join(html.unescape(re.sub("<.*?>", " ", row)).split()) for row in rows]


def shown_comparison(page):
    names = {}
    exec(html.unescape(re.search('id="compare-lines">(.*?)</pre>', page, re.S)[1]), names)
    return names["result"]


def test_held_out_scores_are_ranked_and_training_scores_are_not(site):
    page = site.get("/models").text
    values = shown_comparison(page).models["value"]
    best, other = table_rows(page, 'id="comparison"')
    assert best.startswith(f"Хорошая модель best {number(values[0])}") and "max_depth 2" in best
    assert other.startswith(f"weak {number(values[1])}") and "clearly worse" in other
    assert "flattered : It held no rows out" in site.words("/models")
    by_score = table_rows(site.get("/models?sort=score").text, 'id="all"')
    assert [row.split()[0] for row in by_score] == ["Хорошая", "weak", "flattered"]


def test_models_are_compared_on_any_data_but_what_they_learnt(site, workspace):
    ids = {entry.name: entry.id for entry in workspace.entries("data")}
    page = site.get("/models", params={"rows": ids["new"], "metric": "mae"}).text
    assert [name for name, id in ids.items() if f'<option value="{id}"' in page] == ["new"]
    errors = {
        name: abs(workspace.model(name).predict(ROWS[400:]) - ROWS.y[400:]).mean()
        for name in workspace.names("models")
    }
    ranked = sorted(errors, key=errors.get)
    for row, name in zip(table_rows(page, 'id="comparison"'), ranked, strict=True):
        assert row.startswith(name) and number(errors[name]) in row
    asked = {"models": list(errors), "data": "new", "metric": "mae"}
    assert site.post("/api/compare", json=asked).json() == shown_comparison(page).to_dict()


def scored(site, content, **fields):
    upload = site.post("/api/uploads", files={"file": ("новые.csv", content)}).json()["id"]
    given = {"upload": upload, "keep": "", "reasons": ""} | fields
    return given, site.post("/models/Хорошая модель/score", json=given)


def test_scoring_asks_only_for_what_is_used_and_names_what_is_new(site, workspace):
    moved = ROWS[400:].assign(a=ROWS.a + 2, town=["Lima"] * 30 + ["Bern"] * 170)
    assert "the trees use, in any order: a, town." in site.words("/models/Хорошая модель/score")
    given, outcome = scored(site, moved[["town", "a"]].to_csv(index=False), keep="town")
    assert table_rows(outcome.text, 'id="unseen"') == ["town 30 Lima (30)"]
    scores = pd.read_csv(io.BytesIO(site.get(f"/uploads/{given['upload']}/scores").content))
    with pytest.warns(quickset.QuicksetWarning, match="Lima"):
        np.testing.assert_allclose(
            scores.prediction, workspace.model("Хорошая модель").predict(moved)
        )

    expected = quickset.drift(workspace.model("Хорошая модель"), moved[["town", "a"]])
    assert expected.columns["column"] == ["a", "town"]
    drift = table_rows(site.post("/models/Хорошая модель/drift", json=given).text, 'id="drift"')
    assert drift[0].startswith(f"a {expected.columns['psi'][0]:.3f} large")
    files = {"file": ("new.csv", moved[["town", "a"]].to_csv(index=False))}
    expected = expected.naming({"model": "Хорошая модель", "new data": "new.csv"})
    assert site.post("/api/models/Хорошая модель/drift", files=files).json() == expected.to_dict()


@pytest.mark.filterwarnings("ignore:.*no rows")
@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("a,note\n1,2\n", "There is no column 'town'."),
        ("a,town\n", "новые.csv has a header but no rows"),
        ("a,town\n1,Zürich\n".encode("cp1252"), "<bdi>Zürich</bdi>"),
    ],
)
def test_a_failure_to_score_claims_no_success(site, content, told):
    outcome = html.unescape(scored(site, content)[1].text)
    assert told in outcome and 'class="failure"' in outcome and "success" not in outcome


def test_a_bad_scoring_field_is_named(site):
    for field, text in (("keep", "nothing"), ("reasons", "many"), ("towards", "higher")):
        assert scored(site, "a,town\n1,Bern\n", **{field: text})[1].json()["field"] == field


def test_a_report_follows_the_names_of_its_model_and_data(tmp_path):
    workspace = quickset.Workspace(tmp_path)
    workspace.add_data("old", ROWS[:400])
    workspace.add_data("new", ROWS[400:])
    options = {"n_estimators": 2, "ignored_columns": ["note"], "validation": "new"}
    run = quickset.train("old", "y", workspace=workspace, destination="first", **options)
    assert run.report.names == {"model": "first", "training": "old", "validation": "new"}
    with InlineSite(workspace) as site:
        assert "Model first Training data old" in site.words("/models/first")
        assert site.patch("/api/models/first", json={"name": "Модель"}).json()["name"] == "Модель"
        site.patch("/api/data/new", json={"name": "later"})
        facts = "Model Модель Training data old Validation data later Ignored note"
        assert facts in site.words("/models/Модель")
        download = site.get("/api/models/Модель/download/html")
        assert "<dd>later</dd>" in download.text
        assert download.headers["content-disposition"].endswith("%D1%8C.html")


TASKS = {
    "ranking": ("grade", {"query_column": "query"}, "NDCG by cutoff"),
    "survival": ("time", {"event_column": "high"}, "Survival curves"),
    "several targets": (["y", "time"], {}, "By target"),
    "labels": (["high", "low"], {}, "By target"),
    "distribution": ("y", {"distribution": "normal"}, "Calibration of the distributions"),
    "quantiles": ("y", {"loss": "quantile", "quantile": [0.1, 0.9]}, "Rows at or below"),
}


@pytest.mark.parametrize(("response", "options", "chart"), TASKS.values(), ids=TASKS)
def test_every_task_is_reported_compared_and_scored(tmp_path, response, options, chart):
    targets = {"grade": ROWS.y.clip(0, 3).astype(int), "time": np.exp(-ROWS.y), "y": ROWS.y}
    targets |= {"high": (ROWS.y > 0) * 1, "low": (ROWS.y < 1) * 1, "query": ROWS.index // 10}
    used = {*np.ravel(response), *map(str, options.values())}
    rows = ROWS[["a", "town"]].assign(**{k: v for k, v in targets.items() if k in used})
    workspace = quickset.Workspace(tmp_path)
    workspace.add_data("rows", rows)
    given = options | {"workspace": workspace, "max_depth": 2}
    quickset.train("rows", response, n_estimators=1, n_folds=2, destination="weak", **given)
    run = quickset.train("rows", response, n_estimators=15, holdout_fraction=0.3, **given)
    with InlineSite(workspace) as site:
        assert chart in site.words(f"/models/{run.name}")
        best, _ = table_rows(site.get("/models").text, 'id="comparison"')
        assert best.startswith(f"{run.name} best {number(run.metrics[run.report.main_metric])}")
        upload = site.post("/api/uploads", files={"file": ("a.csv", rows.to_csv())}).json()["id"]
        for part, told in (("score", "Scored 600 rows"), ("drift", "Score PSI")):
            assert told in site.post(f"/models/{run.name}/{part}", json={"upload": upload}).text


def test_the_pages_of_a_workspace_from_the_first_release(tmp_path):
    saved = Path(__file__).parents[1] / "model/fixtures/release_0_1_0/workspace"
    workspace = quickset.Workspace(shutil.copytree(saved, tmp_path / "workspace"))
    with InlineSite(workspace) as site:
        for model in workspace.entries("models"):
            assert model.name in site.words(f"/models?model={model.id}")
            data = workspace.sources("models", model.name)["data"].entry
            assert f"Model {model.name} Training data {data.name}" in site.words(
                f"/models/{model.name}"
            )
            assert f"{data.details['n_rows']} rows" in site.words(f"/data/{data.name}")
        files = {"file": (data.path.name, data.path.read_bytes())}
        drift = site.post(f"/api/models/{model.name}/drift", files=files).json()
        assert (drift["against"], drift["score_psi"]) == ("reference", 0)
