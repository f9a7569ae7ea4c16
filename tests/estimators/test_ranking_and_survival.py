"""Ranking and survival by every route: estimators, workers, files, exports and the workflow."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from export_runners import ALL, assert_same_scores, python_scores
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from thread_communicator import cut, on_threads

import quickset
from quickset import QuicksetRanker, QuicksetSurvival
from quickset.cli import main as command_line
from quickset.data.rows.source import InMemory
from quickset.data.targets import Targets
from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError, ModelError, ParameterError
from quickset.training.checks import checked_settings
from quickset.training.fitting import fit_model
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import make_folds


def table(n_rows, seed):
    draw = np.random.default_rng(seed)
    rows = pd.DataFrame(draw.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    rows["shop"] = [f"shop {code}" for code in draw.integers(0, 40, n_rows)]
    signal = rows.a + 0.5 * rows.b
    query = np.where(
        draw.random(n_rows) < 0.9, np.arange(n_rows) // 12, draw.integers(0, 9, n_rows)
    )
    time, end = np.exp(0.5 * draw.normal(size=n_rows) - signal), draw.exponential(4, n_rows)
    is_late = time > 3
    return rows.assign(
        grade=np.clip(np.round(signal + draw.normal(0, 0.5, n_rows) + query % 3), 0, 4),
        query=[f"q{code}" for code in query],
        position=draw.integers(1, 5, n_rows),
        time=np.round(np.minimum(time, end), 2) + 0.01,
        event=time <= end,
        lower=np.where(is_late, 3, np.floor(2 * time) / 2),
        upper=np.where(is_late, np.nan, np.floor(2 * time) / 2 + 0.5),
        weight=draw.uniform(0.5, 2, n_rows),
    )


ROWS, NEW, FEATURES = table(900, 0), table(600, 1), ["a", "b", "c", "shop"]
# Each has parameters, and the columns by their names in Targets.
CASES = {
    "blend": ({}, {"target": "grade", "query": "query"}),
    "lambdamart": (
        {"loss": "lambdamart", "subsample": 0.7},
        {"target": "grade", "query": "query", "position": "position"},
    ),
    "squares": ({"loss": "query_squared_error"}, {"target": "grade", "query": "query"}),
    "cox": ({}, {"target": "time", "event": "event"}),
    "aft": ({}, {"target": "lower", "upper": "upper"}),
}
each_case = pytest.mark.parametrize("case", CASES)


def arguments(case, rows):
    columns = CASES[case][1]
    if "query" not in columns:
        return {"X": rows[FEATURES], "y": rows[list(columns.values())]}
    own = {name: rows[name] for name in columns if name != "target"}
    return {"X": rows[FEATURES], "y": rows.grade, **own}


def estimator(case, **params):
    kind = QuicksetRanker if "query" in CASES[case][1] else QuicksetSurvival
    return kind(**CASES[case][0] | params)


def fitted(case, rows=ROWS, **params):
    return estimator(case, **params).fit(**arguments(case, rows))


def options(case):
    params, columns = CASES[case]
    roles = {f"{name}_column": column for name, column in columns.items()}
    ignored = [name for name in ROWS if name not in (*FEATURES, *columns.values())]
    return {"response": roles.pop("target_column"), "ignored_columns": ignored, **roles, **params}


@pytest.mark.parametrize("case", ["blend", "cox", "aft"])
def test_a_default_model_learns_explains_and_reloads(case, tmp_path):
    model = fitted(case, effort=0.05, monotonic_cst={"a": 1})
    judged = {k: v for k, v in arguments(case, NEW).items() if k != "position"}
    assert model.score(**judged) > 0.8
    X = NEW[FEATURES]
    np.testing.assert_allclose(model.explain(X).sum(axis=1), model.predict(X), atol=1e-6)
    assert (model.predict(X.assign(a=X.a + 0.5)) >= model.predict(X)).all()
    model.save(tmp_path / "model.qs")
    loaded = quickset.load(tmp_path / "model.qs")
    assert type(loaded) is type(clone(model))
    assert loaded.score(**judged) == model.score(**judged)
    assert model_bytes(loaded.model_) == model_bytes(model.model_)


@each_case
def test_a_checkpoint_carries_on_exactly(case):
    whole, half = fitted(case, n_estimators=10), fitted(case, n_estimators=5)
    half.fit(**arguments(case, ROWS), checkpoint=half)
    np.testing.assert_array_equal(half.predict(NEW[FEATURES]), whole.predict(NEW[FEATURES]))
    np.testing.assert_equal(half.model_.learnt, whole.model_.learnt)


@each_case
def test_early_stopping_keeps_the_best_round(case):
    model = estimator(case, n_estimators=400, learning_rate=0.5, early_stopping_rounds=5)
    model.fit(**arguments(case, ROWS), eval_set=arguments(case, NEW))
    assert 1 <= model.n_estimators_ == model.history_["validation_loss"].argmin() < 200
    assert "validation_mse" not in model.history_


@pytest.mark.parametrize(("case", "metric"), [("blend", "mrr"), ("cox", "concordance")])
def test_a_metric_is_followed_on_the_last_of_several_sets(case, metric):
    model = estimator(case, n_estimators=50, early_stopping_rounds=3, eval_metric=[metric, "loss"])
    model.fit(**arguments(case, ROWS), eval_set=[arguments(case, rows) for rows in (NEW, NEW)])
    history = model.history_
    assert model.best_score_ == history[f"validation_{metric}"].max() > 0.7
    np.testing.assert_allclose(history["validation_0_loss"], history["validation_loss"])


@pytest.mark.parametrize(
    ("case", "size"),
    [(case, {"n_estimators": 3}) for case in CASES]
    + [(case, {"effort": 0.05, "learning_rate": 0.5}) for case in ("blend", "aft")],
    ids=str,
)
def test_the_model_is_the_same_on_any_workers(case, size):
    params, columns = CASES[case]
    settings = checked_settings(params | size, estimator(case)._task)
    training, held = (
        InMemory(
            rows[FEATURES],
            Targets(
                weight=rows.weight.to_numpy(), **{k: rows[v].to_numpy() for k, v in columns.items()}
            ),
        )
        for rows in (ROWS, NEW)
    )
    validates = "n_estimators" in size

    def work(communicator):
        bounds = [[0, 130, 305], [305], [305, 900]][communicator.rank]
        other = cut(held, [[0, 7], [7, 600], [600]][communicator.rank]) if validates else None
        data = prepare(cut(training, bounds), settings, other, None, communicator)
        return model_bytes(fit_model(data, settings).model)

    alone = fit_model(prepare(training, settings, held if validates else None), settings).model
    assert on_threads(3, work) == [model_bytes(alone)] * 3


@pytest.mark.parametrize("case", ["blend", "cox", "aft"])
def test_threads_and_dask_frames_give_the_same_model(case):
    dd, rows = pytest.importorskip("dask.dataframe"), table(9000, 2)
    one = fitted(case, rows, n_estimators=3, n_jobs=1)
    lazy = dd.from_pandas(rows, npartitions=3)
    for other in (fitted(case, each, n_estimators=3, n_jobs=3) for each in (rows, lazy)):
        assert model_bytes(other.model_) == model_bytes(one.model_)
    if case != "blend":
        curves = one.predict_survival(lazy[FEATURES], [1, 2]).compute()
        np.testing.assert_array_equal(curves, one.predict_survival(rows[FEATURES], [1, 2]))


@pytest.mark.parametrize("runner", ALL)
def test_exports_give_the_scores(runner, tmp_path):
    model, rows = fitted("cox", n_estimators=4).model_, NEW[FEATURES][:20].to_dict("records")
    assert_same_scores(runner(model, tmp_path).score(rows), python_scores(model, rows))


def test_scikit_learn_cross_validates_them():
    X, y = ROWS[FEATURES], np.rec.fromarrays([ROWS.event, ROWS.time], names=["event", "time"])
    assert cross_val_score(QuicksetSurvival(n_estimators=9), X, y, cv=2).min() > 0.7
    with config_context(enable_metadata_routing=True):
        ranker = QuicksetRanker(n_estimators=9).set_fit_request(query=True, groups=False)
        routed = dict.fromkeys(["query", "groups"], ROWS["query"])
        ranker.set_score_request(query=True)
        assert cross_val_score(ranker, X, ROWS.grade, cv=GroupKFold(2), params=routed).min() > 0.8


def test_a_few_early_events_cannot_run_away_with_coxs_risk():
    X = np.arange(5000.0)[:, None]
    model = QuicksetSurvival(n_estimators=1, l2_regularization=0.0)
    assert np.abs(model.fit(X, {"time": X[:, 0], "event": X[:, 0] >= 0}).predict(X)).max() < 0.71


def test_folds_keep_a_query_whole():
    settings = checked_settings({}, "ranking")
    data = prepare(InMemory(ROWS[FEATURES], Targets(ROWS.grade, query=ROWS["query"])), settings)
    for fold in make_folds(data, 4, 0):
        assert not set(ROWS["query"][fold == TRAIN]) & set(ROWS["query"][fold == VALIDATE])


@pytest.mark.parametrize("loss", ["ranking_blend", "lambdamart", "query_squared_error"])
def test_position_bias_is_kept_out_of_the_scores(loss):
    draw, n = np.random.default_rng(0), 8000
    X, query = draw.normal(size=(n, 2)), np.arange(n) // 8
    # The old ranking went by the second column, which has nothing to do with relevance.
    position = (-X[:, 1] + draw.normal(size=n)).reshape(-1, 8).argsort().argsort().ravel()
    clicks = X[:, 0] - 0.5 * position + draw.logistic(size=n) > -1
    model = QuicksetRanker(loss=loss, n_estimators=40, max_depth=2, learning_rate=0.2)
    biased = np.corrcoef(model.fit(X, clicks, query=query).predict(X), X[:, 1])[0, 1]
    fair = np.corrcoef(model.fit(X, clicks, query=query, position=position).predict(X), X[:, 1])
    assert abs(fair[0, 1]) < 0.1 < 0.35 < biased
    assert model.position_bias_[0] == 0 > model.position_bias_[3] > model.position_bias_[7]


@pytest.mark.parametrize("case", ["cox", "aft"])
def test_curves_and_medians_are_near_the_truth(case):
    model, X = fitted(case, table(3000, 3), effort=0.1), NEW[FEATURES]
    medians, truth = model.predict_median_time(X), np.exp(-X.a - 0.5 * X.b).to_numpy()
    assert np.median(np.abs(np.log(medians / truth))) < 0.2
    curves = model.predict_survival(X, [0, 0.5, 1, 2])
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves) <= 0).all()
    np.testing.assert_array_equal(curves[:, 2] <= 0.5, medians <= 1)
    if case == "aft":
        assert model.scale_ == pytest.approx(0.5, abs=0.08)
    with pytest.raises(ModelError, match="only risks"):
        QuicksetSurvival.from_model(model.model_.head(2)).predict_survival(X, [1])


def test_every_form_of_y_gives_the_same_model():
    model, time, event = QuicksetSurvival(n_estimators=3), ROWS.time, ROWS.event
    forms = [
        ROWS[["event", "time"]],
        {"Time": time.tolist(), "Event": (event * 1).tolist()},
        np.rec.fromarrays([event, time], names=["dead", "days"]),
        pd.DataFrame({"lower": time, "upper": time.where(event)}),
        pd.DataFrame({"lower": time, "upper": time.where(event, np.inf)}),
    ]
    assert len({model_bytes(model.fit(ROWS[FEATURES], y).model_) for y in forms}) == 1
    with pytest.raises(DataError, match="time and event"):
        model.fit(ROWS[FEATURES], ROWS[["time", "event"]].to_numpy())


@pytest.mark.parametrize(
    ("case", "column", "value", "problem"),
    [
        ("cox", "time", -1.0, "time is negative"),
        ("cox", "event", 2, "neither 0 nor 1"),
        ("cox", "event", None, "event.* is missing"),
        ("aft", "lower", 99.0, "lower bound is above"),
        ("blend", "query", None, "query.* is missing"),
        ("blend", "grade", 32.0, "from 0 to 31"),
        ("lambdamart", "position", 1.5, "position is not a whole number"),
    ],
)
def test_bad_rows_are_named(case, column, value, problem):
    rows = ROWS.assign(
        upper=ROWS.upper.fillna(9.0), event=ROWS.event * 1.0, position=ROWS.position * 1.0
    )
    rows.loc[[3, 8], column] = value
    with pytest.raises(DataError, match=f"{problem}.* in rows 3, 8"):
        fitted(case, rows, n_estimators=1)
    with pytest.raises(DataError, match=f"{problem}.* in rows 3, 8"):
        quickset.train(rows, n_estimators=1, **options(case))


def test_what_cannot_work_is_refused_by_name():
    with pytest.raises(DataError, match="needs query"):
        QuicksetRanker().fit(ROWS[FEATURES], ROWS.grade)
    with pytest.raises(ParameterError, match="Give query"):
        QuicksetRanker().fit(ROWS[FEATURES], ROWS.grade, group=[900])
    with pytest.raises(DataError, match="at least 2 queries"):
        fitted("blend", ROWS.assign(query=1))
    with pytest.raises(DataError, match="one group"):
        QuicksetRanker().fit(**arguments("blend", ROWS), groups=ROWS.position)
    with pytest.raises(DataError, match="nothing to rank"):
        fitted("blend", ROWS.assign(grade=1))
    with pytest.raises(DataError, match="cox loss cannot learn from intervals"):
        fitted("aft", loss="cox")
    with pytest.raises(DataError, match="No training row has had its event"):
        fitted("cox", ROWS.assign(event=0))
    with pytest.raises(DataError, match="No validation row has had its event"):
        estimator("cox").fit(
            **arguments("cox", ROWS), eval_set=arguments("cox", NEW.assign(event=0))
        )
    with pytest.raises(DataError, match="No validation query"):
        estimator("blend").fit(
            **arguments("blend", ROWS), eval_set=arguments("blend", NEW.assign(grade=0))
        )
    with pytest.raises(ParameterError, match="function for survival"):
        fitted("cox", loss=lambda y, scores: (scores - y, 1))
    with pytest.raises(ParameterError, match="checkpoint has the cox loss"):
        estimator("aft").fit(**arguments("aft", ROWS), checkpoint=fitted("cox", n_estimators=1))
    with pytest.raises(ParameterError, match="Permutation importance"):
        fitted("cox", n_estimators=1).importance("permutation", **arguments("cox", NEW))
    with pytest.raises(DataError, match="keep a query whole"):
        quickset.train(ROWS, fold_column="position", **options("blend"))
    with pytest.raises(ParameterError, match="give query_column"):
        quickset.train(ROWS, "grade", loss="lambdamart")
    with pytest.raises(ModelError, match="malformed"):
        model_bytes(replace(fitted("cox", n_estimators=1).model_, learnt={"times": np.ones(2)}))


@pytest.mark.parametrize(
    ("case", "judging"),
    [
        ("blend", {"effort": 0.05}),
        ("lambdamart", {"holdout_fraction": 0.3}),
        ("squares", {"validation": NEW}),
        ("cox", {"n_folds": 3}),
        ("aft", {"validation": NEW}),
    ],
)
def test_runs_are_judged_and_reported(case, judging, tmp_path):
    size = {} if "effort" in judging else {"n_estimators": 15}
    run = quickset.train(ROWS, **options(case), **judging, **size)
    report, main = run.report, run.model_.objective.main_metric
    low, high = report.intervals[main]
    assert 0.7 < low < run.metrics[main] < high < 1
    assert "Loss by round" in str(report)
    report.save(tmp_path / "report.html")
    assert ("Kaplan-Meier" in (tmp_path / "report.html").read_text("utf-8")) == (case == "cox")
    judged = {k: v for k, v in arguments(case, NEW).items() if k != "position"}
    found = quickset.evaluate(run.model, NEW).metrics[main]
    assert found == pytest.approx(run.model.score(**judged))


@pytest.mark.parametrize("case", ["blend", "cox"])
def test_grids_comparisons_and_longer_runs(case):
    board = quickset.grid(ROWS, n_estimators=[1, 20], max_depth=[1, 3], n_folds=2, **options(case))
    assert board.sort_by == board.best.model_.objective.main_metric
    assert board.best.params["n_estimators"] == 20
    assert quickset.compare({"worst": board[3].model, "best": board.best.model}, NEW).best == "best"
    held = {"n_estimators": 3, "holdout_fraction": 0.3}
    first = quickset.train(ROWS, **held, **options(case))
    longer = quickset.train(ROWS, checkpoint=first.model, **held)
    assert longer.model.n_estimators_ == 6
    assert not any("not judged" in note for note in longer.notes)


@pytest.mark.parametrize("case", ["lambdamart", "cox", "aft"])
def test_the_command_line_gives_the_same_model(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(lower=ROWS.lower.where(ROWS.lower > 0)).to_csv("rows.csv", index=False)
    line = quickset.train("rows.csv", n_estimators=5, **options(case)).shell_line
    for command in (
        f"{line.removeprefix('quickset ')} --output model.qs",
        "predict model.qs rows.csv --output scores.csv",
        "report model.qs rows.csv",
    ):
        assert command_line(shlex.split(command)) == 0
    expected = fitted(case, n_estimators=5).predict(ROWS[FEATURES])
    np.testing.assert_allclose(pd.read_csv("scores.csv").prediction, expected, atol=1e-9)
