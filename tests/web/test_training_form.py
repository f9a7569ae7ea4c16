import json
import re

import numpy as np
import pandas as pd
import pytest
from inline_site import InlineSite

import quickset
from quickset.runtime.errors import QuicksetError
from quickset.web.jobs import checking
from quickset.workflow.claims import Claims
from quickset.workflow.command_lines import arguments_from

pytestmark = pytest.mark.filterwarnings("ignore::quickset.QuicksetWarning")
ROWS, DRAW = np.arange(240), np.random.default_rng(0)
X, Z = DRAW.normal(size=(2, 240))
FRAME = pd.DataFrame(
    {
        "x": X,
        "z": Z,
        "town": np.array(list("abcd"))[ROWS % 4],
        "y": X + Z * Z,
        "count": DRAW.poisson(np.exp(X / 2)),
        "years": DRAW.uniform(0.5, 2, 240),
        "kind": np.array(["low", "mid", "top"])[np.digitize(X + DRAW.normal(size=240), [-1, 1])],
        "flag": (DRAW.normal(size=240) < X).astype(int),
        "other_flag": (DRAW.normal(size=240) < Z).astype(int),
        "query": ROWS // 8,
        "place": ROWS % 8,
        "same": 1,
    }
)
FRAME["until"] = FRAME["years"] + 1


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = quickset.Workspace(tmp_path_factory.mktemp("workspace"))
    workspace.add_data("unlabelled", FRAME.drop(columns="y"))
    workspace.add_data("later", FRAME.assign(x=Z))
    workspace.add_data("rows", FRAME)
    options = {"n_estimators": 2, "learning_rate": 0.03, "loss": "huber", "group_split": False}
    quickset.train("rows", "y", workspace=workspace, destination="taken", **options)
    return workspace


@pytest.fixture(scope="module")
def site(workspace):
    return InlineSite(workspace)


def problems(site, data="rows", **options):
    answer = site.submit(data, **{"response": "y"} | options)
    assert answer.status_code in (409, 422), answer.text
    return answer.json()["problems"]


MISTAKES = [
    ({"ignored_columns": ["y"]}, "ignored_columns"),
    ({"response": "count", "exposure_column": "years"}, "loss"),
    ({"monotonic_cst": "xx=1"}, "monotonic_cst"),
    ({"monotonic_cst": "town=1"}, "monotonic_cst"),
    ({"monotonic_cst": "x=2"}, "monotonic_cst"),
    ({"response": "kind", "monotonic_cst": "x=1"}, "monotonic_cst"),
    ({"interaction_cst": "(x, nope)"}, "interaction_cst"),
    ({"categorical_features": "nope"}, "categorical_features"),
    ({"validation": "unlabelled"}, "validation"),
    ({"validation": "rows"}, "validation"),
    ({"response": "same"}, "response"),
    ({"response": "town", "classification": "false"}, "classification"),
    ({"loss": "poisson"}, "loss"),
    ({"weight_column": "x"}, "weight_column"),
    ({"weight_column": "y"}, "weight_column"),
    ({"offset_column": "town"}, "offset_column"),
    ({"response": "years", "event_column": "count"}, "event_column"),
    ({"loss": "cox"}, "event_column"),
    ({"other_responses": ["town"]}, "other_responses"),
    ({"n_folds": "500"}, "n_folds"),
    ({"n_folds": "5", "group_column": "town"}, "n_folds"),
    ({"fold_column": "same"}, "fold_column"),
    ({"quantile": "0.9"}, "quantile"),
    ({"loss": "quantile", "quantile": "0.9, 0.1"}, "quantile"),
    ({"effort": "2", "n_estimators": "5"}, "effort"),
    ({"early_stopping_rounds": "3", "n_estimators": "5"}, "early_stopping_rounds"),
    ({"eval_metric": "auc", "n_folds": "2"}, "eval_metric"),
    ({"max_features": "99"}, "max_features"),
    ({"response": "kind", "class_weight": "nope=2"}, "class_weight"),
    ({"response": "kind", "threshold": "0.3"}, "threshold"),
    ({"response": "kind", "class_order": "low, top"}, "class_order"),
    ({"response": "kind", "class_order": "[[1]]"}, "class_order"),
    ({"event_column": "flag"}, "response"),
    ({"report_by": ["nope"]}, "report_by"),
    ({"checkpoint": "taken", "loss": "log_loss"}, "loss"),
    ({"checkpoint": "taken", "ignored_columns": ["x"]}, "checkpoint"),
    ({"destination": "TAKEN"}, "destination"),
]


@pytest.mark.parametrize(("options", "field"), MISTAKES)
def test_the_form_refuses_what_train_does_in_its_words(site, workspace, options, field):
    with pytest.raises(QuicksetError) as refusal:
        arguments = arguments_from("train", {"response": "y"} | options)
        quickset.train("rows", workspace=workspace, **arguments)
    assert problems(site, **options) == {field: str(refusal.value)}


@pytest.mark.parametrize("is_large", [False, True])
def test_every_error_is_told_at_once(site, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(checking, "MOST_CHECKED_CELLS", 100)
        monkeypatch.setattr(checking, "SAMPLE_CELLS", 100)
    mistakes = {
        "ignored_columns": ["y"],
        "monotonic_cst": "xx=1",
        "validation": "unlabelled",
        "destination": "taken",
        "subsample": "7",
        "max_bins": "many",
    }
    lists = {"max_depth": "1:20", "min_samples_leaf": "1:2000"}
    found = problems(site, exposure_column="years", **mistakes, **lists)
    assert found.keys() == {*mistakes, "loss", "max_candidates"}
    assert "40,000" in found["max_candidates"]
    found = problems(site, "nope", response="", destination="taken", learning_rate="2")
    assert found.keys() == {"data", "response", "destination", "learning_rate"}
    assert not site.queued


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"n_folds": "1", "keep_splits": "true"}, "n_folds"),
        (
            {"holdout_fraction": "2", "n_estimators": "9", "early_stopping_rounds": "3"},
            "holdout_fraction",
        ),
        ({"loss": "quantil", "quantile": "0.9"}, "loss"),
        ({"response": "count", "loss": "poison", "exposure_column": "years"}, "loss"),
        ({"response": "count", "query_column": "nope", "ndcg_at": "3"}, "query_column"),
        ({"response": "", "checkpoint": "nope"}, "checkpoint"),
        ({"max_depth": "3, deep", "max_candidates": "2"}, "max_depth"),
    ],
)
def test_one_mistake_is_not_blamed_on_the_fields_that_depend_on_it(site, options, field):
    assert problems(site, **options).keys() == {field}


def test_a_grid_is_refused_only_if_no_candidate_could_run(site):
    assert problems(site, max_depth="2, 3", sort_by="auc").keys() == {"sort_by"}
    assert problems(site, max_depth="2, 3", monotonic_cst="xx=1").keys() == {"monotonic_cst"}
    assert problems(site, max_features="98, 99").keys() == {"max_features"}
    assert site.train("rows", response="y", n_estimators="2", max_features="2, 99")["model"]


def test_a_sample_does_not_refuse_what_the_whole_table_allows(site, workspace, monkeypatch):
    monkeypatch.setattr(checking, "MOST_CHECKED_CELLS", 100)
    monkeypatch.setattr(checking, "SAMPLE_CELLS", 10)
    monkeypatch.setattr(checking, "LEAST_SAMPLE_ROWS", 20)
    workspace.add_data("rare", FRAME.assign(kind=np.where(ROWS == 7, "rare", FRAME["kind"])))
    for options in ({"class_weight": "rare=2"}, {"n_folds": "2", "fold_column": "flag"}):
        site.train("rare", response="kind", n_estimators="1", **options)


def test_a_name_is_held_by_a_job_or_by_a_run_elsewhere(site, workspace):
    job = site.start("rows", response="y", n_estimators="1", destination="Été")
    assert "about to write" in problems(InlineSite(workspace), destination="éTÉ")["destination"]
    site.finish(job)
    job = site.start("rows", checkpoint="été", n_estimators="1", overwrite_checkpoint="true")
    assert "about to replace" in problems(site, checkpoint="Été")["checkpoint"]
    site.finish(job)
    with Claims() as claims:
        workspace.claim(claims, "models", "held")
        assert "about to write" in problems(site, destination="held")["destination"]


def test_lists_are_shown_as_read_and_grouped_digits_are_refused(site):
    fields = {
        "max_depth": "2:30:2",
        "n_estimators": "2, 500",
        "monotonic_cst": "x=1",
        "n_jobs": "1",
    }
    assert site.post("/train/lists", json=fields).json() == {
        "readings": {
            "max_depth": "Read as 15 values to try: 2 · 4 · 6 · 8 · 10 · 12 · 14 · … · 30",
            "n_estimators": "Read as 2 values to try: 2 · 500",
            "monotonic_cst": 'Read as one value: {"x": 1}',
        },
        "summary": "A grid of 30 combinations.",
    }
    found = problems(
        site, n_estimators="2,500", l2_regularization="10,000", l1_regularization="0,05"
    )
    assert len(found) == 3 and "one number, or the list 2, 500" in found["n_estimators"]


def test_continuing_shows_the_models_own_values(site):
    page = site.get("/train?checkpoint=taken").text
    grey = dict(re.findall(r'name="(\w+)" value="[^"]*" placeholder="([^"]*)"', page))
    assert (grey["learning_rate"], grey["loss"], grey["max_depth"]) == ("0.03", "huber", "auto (6)")
    assert "as before (no)" in page


def test_a_runner_up_is_judged_as_the_grid_judged_it(site, workspace):
    grid = site.train("rows", response="y", n_estimators="3", max_depth="1, 2", random_state="5")
    runner_up = workspace.leaderboard(grid["grid"])[1]
    model = site.train(**site.form(f"/train?grid={grid['grid']}&rank=2"))["model"]
    details = workspace.entry("models", model).details
    assert details["rows"] == "out-of-fold"
    assert details["metrics"]["rmse"] == pytest.approx(runner_up.metrics["rmse"])
    assert site.get(f"/train?grid={grid['grid']}&rank=3").status_code == 404


@pytest.mark.parametrize(
    ("options", "heading"),
    [
        ({"response": "count", "query_column": "query", "position_column": "place"}, "NDCG"),
        ({"response": "years", "event_column": "flag", "n_folds": "2"}, "Concordance"),
        ({"response": "years", "upper_column": "until", "aft_distribution": "extreme"}, "aft"),
        ({"other_responses": ["years"], "shared_trees": "true"}, "years"),
        ({"response": "flag", "other_responses": ["other_flag"]}, "other_flag"),
        ({"distribution": "normal", "validation": "later"}, "CRPS"),
        ({"loss": "quantile", "quantile": "0.1, 0.9"}, "quantile"),
        ({"response": "kind", "loss": "ordinal", "class_order": "low, mid, top"}, "Confusion"),
        ({"response": "count", "loss": "poisson", "exposure_column": "years"}, "poisson"),
        ({"derive_features": "true", "time_column": "query", "holdout_fraction": "0.2"}, "holdout"),
        ({"eval_metric": "[mae, rmse]", "holdout_fraction": "0.2"}, "MAE"),
        ({"n_estimators": "", "effort": "0.05", "time_limit": "20"}, "effort"),
    ],
)
def test_each_task_goes_from_the_form_to_its_report_and_on(site, workspace, options, heading):
    options = {"response": "y", "n_estimators": "2", "importance": "false"} | options
    job = site.start("rows", **options)
    assert site.form(f"/train?job={job}") == {"data": "rows"} | {
        k: v for k, v in options.items() if v
    }
    status = site.finish(job)
    assert (status["state"], status["grid"]) == ("done", None), status["error"]
    assert heading.lower() in site.words(f"/models/{status['model']}").lower()
    live = site.get(f"/jobs/{job}/live").json()
    assert live["result"] == f"/models/{status['model']}"
    has_no_mse = options.keys() & {"query_column", "event_column", "upper_column"}
    assert live["parts"]["measure"] == ("Loss" if has_no_mse else "MSE")
    form = site.form(f"/train?checkpoint={status['model']}")
    longer = site.train(**form | {"n_estimators": "1", "importance": "false"})["model"]
    before, after = (workspace.raw_model(name) for name in (status["model"], longer))
    assert after.forest.n_iterations > before.forest.n_iterations
    assert after.n_outputs == before.n_outputs


def test_jobs_are_paged(tmp_path):
    for number in range(66):
        (folder := tmp_path / "jobs" / f"{number:020x}").mkdir(parents=True)
        request = {"command": "train", "data": "d", "options": {"response": f"y{number}"}}
        (folder / "request.json").write_text(json.dumps(request | {"created": 0}))
        (folder / "result.json").write_text('{"state": "stopped"}')
    site = InlineSite(quickset.Workspace(tmp_path))
    assert "1 to 50 of 66 jobs Older" in site.words("/jobs")
    for start in (50, 999):
        older = site.words(f"/jobs?start={start}")
        assert "51 to 66 of 66 jobs Newer" in older
        assert re.findall(r"y(\d+) from", older) == [str(n) for n in reversed(range(16))]
    answer = site.get("/api/jobs?start=50")
    assert (len(answer.json()), answer.headers["X-Total-Count"]) == (16, "66")
