"""Early stopping, metrics, callbacks, Ctrl-C and checkpoints."""

import pickle
import signal
from dataclasses import replace

import numpy as np
import pytest
from every_loss import CASES, each_loss, raw_of
from sklearn import metrics
from tables import classes_of, in_memory, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError, ParameterError
from quickset.training.checks import checked_settings
from quickset.training.fitting import cross_validate
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import make_folds

EAGER = {"n_estimators": 300, "learning_rate": 0.5, "min_samples_leaf": 2}
SAMPLED = {"subsample": 0.7, "max_features": 0.6, "max_features_per_tree": 0.8}
SIZES = [{"effort": 0.05}, {"n_estimators": 4}]
X, Y = numeric(300)
NEW, TRUTH = numeric(300, seed=1)


def test_the_best_round_is_the_one_kept_and_used(tmp_path):
    full = QuicksetRegressor(**EAGER).fit(X, Y, eval_set=(NEW, TRUTH))
    best = int(full.history_["validation_loss"][:60].argmin())
    model = QuicksetRegressor(**EAGER | {"n_estimators": 60}, early_stopping_rounds=60)
    model.fit(X, Y, eval_set=(NEW, TRUTH)).save(tmp_path / "m.qs")
    loaded = quickset.load(tmp_path / "m.qs")
    assert 1 < loaded.n_estimators_ == best == len(loaded.history_["validation_loss"]) - 1 < 59
    np.testing.assert_array_equal(loaded.predict(NEW), full.predict(NEW, best))
    np.testing.assert_allclose(loaded.explain(NEW).sum(axis=1), loaded.predict(NEW), atol=1e-9)


@pytest.mark.parametrize("patience", [1, 4])
def test_patience_counts_rounds_since_the_best(patience):
    seen = []
    model = QuicksetRegressor(early_stopping_rounds=patience, **EAGER)
    model.fit(X, Y, eval_set=(NEW, TRUTH), callbacks=[seen.append])
    assert [progress.iteration for progress in seen] == [
        *range(1, model.n_estimators_ + patience + 1)
    ]
    assert min(p.scores["validation_loss"] for p in seen) == model.history_["validation_loss"][-1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("auc", lambda y, p, w: -metrics.roc_auc_score(y, p, sample_weight=w)),
        (
            "average_precision",
            lambda y, p, w: -metrics.average_precision_score(y, p, sample_weight=w),
        ),
        ("error", lambda y, p, w: np.average((p >= 0.5) != y, weights=w)),
        (None, lambda y, p, w: np.average(np.abs(y - p) ** 3, weights=w)),
    ],
)
def test_stopping_follows_the_metric(name, expected):
    weight = np.random.default_rng(0).uniform(0.2, 2, 300)
    model = QuicksetClassifier(eval_metric=name or expected, early_stopping_rounds=4, **EAGER)
    model.set_params(balance_classes=True).fit(X, Y > 1, eval_set=(NEW, TRUTH > 1, weight))
    stages = [expected(TRUTH > 1, p[:, 1], weight) for p in model.staged_predict_proba(NEW)]
    np.testing.assert_allclose(model.history_["validation_metric"][1:], stages)
    assert np.argmin(stages) + 1 == model.n_estimators_ < 100


def test_a_metric_of_a_regression_sees_predictions_with_their_exposure():
    counts, exposure = CASES["poisson"].target(Y), np.linspace(0.5, 2, 300)
    rows = {"X": X, "y": counts, "exposure": exposure}
    model = CASES["poisson"].model(eval_metric="mae").fit(**rows, eval_set=rows)
    expected = metrics.mean_absolute_error(counts, model.predict(X, exposure=exposure))
    assert model.history_["validation_metric"][-1] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["auc", "average_precision"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_default_fit_follows_a_ranking_metric_with_folds_that_lack_a_class(name):
    y = np.sort(Y)[-2] <= Y
    model = QuicksetClassifier(eval_metric=name, effort=0.05).fit(X, y)
    assert metrics.roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.9


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("auc", "eval_metric for this target is one of"),
        (lambda y, p, w: np.nan, "eval_metric must return one finite number"),
        (lambda y, p, w: ("name", 1.0), "eval_metric must return one finite number"),
    ],
)
def test_a_metric_that_cannot_be_followed_is_refused(metric, message):
    with pytest.raises(ParameterError, match=message):
        QuicksetRegressor(n_estimators=3, eval_metric=metric).fit(X, Y, eval_set=(NEW, TRUTH))


def test_a_callback_sees_each_model_and_can_stop():
    snapshots = {}

    def watch(progress):
        snapshots[progress.iteration] = progress.model()
        return progress.iteration == 7

    model = QuicksetRegressor(n_estimators=500).fit(X, Y, callbacks=[watch])
    assert model.n_estimators_ == len(snapshots) == 7
    for count, snapshot in snapshots.items():
        np.testing.assert_equal(snapshot.forest.arrays(), model.model_.head(count).forest.arrays())


def test_the_time_limit_keeps_the_trees_so_far():
    model = QuicksetRegressor(n_estimators=10**6, time_limit=1e-6, prediction_intervals=True)
    assert model.fit(X, Y).n_estimators_ == 1
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize(
    "size", [{"n_estimators": 10**6}, {"early_stopping_rounds": 10**6, "effort": 20}]
)
def test_ctrl_c_leaves_a_usable_model(size):
    def press_soon(progress):
        if progress.iteration == 3:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)

    rows, y = numeric(20_000)
    model = QuicksetRegressor(**size)
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(rows, y, callbacks=[press_soon])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert 3 <= model.n_estimators_ < 10_000
    assert pickle.loads(pickle.dumps(model)).score(rows, y) > 0.1


def test_ctrl_c_while_calibrating_keeps_the_whole_model():
    sizes = []

    def loss(y, scores):
        sizes.append(len(y))
        if len(y) < 300 and len(sizes) > 30:
            raise KeyboardInterrupt
        return scores - y, 1.0

    model = QuicksetRegressor(n_estimators=20, loss=loss, prediction_intervals=True, n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    expected = QuicksetRegressor(n_estimators=20).fit(X, Y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


def test_folds_stop_together_on_their_pooled_loss():
    options = checked_settings(EAGER | {"early_stopping_rounds": 5}, "regression")
    data = prepare(in_memory(X, Y), options)
    folds = make_folds(data, 3, 0)
    result, pooled = cross_validate(data, options, folds), np.zeros(300)
    for model, roles in zip(result.models, folds, strict=True):
        assert model.forest.n_iterations == result.n_rounds < 100
        pooled[roles == 2] = QuicksetRegressor.from_model(model).predict(X[roles == 2])
    assert result.history["validation_loss"].min() == pytest.approx(np.mean((pooled - Y) ** 2))


@each_loss()
@pytest.mark.parametrize("n_rows", [500, 6000])
def test_five_rounds_then_three_are_eight(case, n_rows, tmp_path):
    rows, signal = mixed(n_rows)
    rng = np.random.default_rng(0)
    given = {"X": rows, "y": case.target(signal), "sample_weight": rng.lognormal(size=n_rows)}
    given["offset"] = rng.normal(size=n_rows) / 3
    options = SAMPLED | {"score_each_iteration": True}
    if case in (CASES["binary"], CASES["multiclass"]):
        options |= {"balance_classes": True, "max_after_balance_size": 0.8}
    whole = case.model(**options).fit(**given).model_
    case.model(n_estimators=5, **options).fit(**given).save(tmp_path / "five.qs")
    resumed = quickset.load(tmp_path / "five.qs").set_params(n_estimators=3)
    resumed.fit(**given, checkpoint=tmp_path / "five.qs")
    assert model_bytes(replace(resumed.model_, params=whole.params)) == model_bytes(whole)


@each_loss()
@pytest.mark.parametrize("sampling", [{}, {"subsample": 0.5, "sampling": "gradient"}])
def test_an_eval_set_that_stops_nothing_changes_no_bit(case, sampling):
    rows, signal = mixed(1400)  # with it, the count of rows takes two more bits
    rows, y = rows.assign(a=rows.a * np.repeat([1, 9], [500, 900])), case.target(signal)
    if case in (CASES["binary"], CASES["multiclass"]):
        sampling = sampling | {"balance_classes": True, "max_after_balance_size": 0.8}
    alone = case.model(**sampling).fit(rows[:500], y[:500])
    judged = case.model(**sampling).fit(rows[:500], y[:500], eval_set=(rows[500:], y[500:]))
    np.testing.assert_array_equal(raw_of(judged, rows), raw_of(alone, rows))


def test_after_continuation_the_log_agrees_and_counts_from_the_first_tree():
    first = QuicksetRegressor(n_estimators=5).fit(X, Y, eval_set=(NEW, TRUTH))
    model = QuicksetRegressor(early_stopping_rounds=5, **EAGER)
    model.fit(X, Y, eval_set=(NEW, TRUTH), checkpoint=first)
    stages = [np.mean((stage - TRUTH) ** 2) for stage in model.staged_predict(NEW)]
    np.testing.assert_allclose(model.history_["validation_loss"][1:], stages)
    assert 5 < model.n_estimators_ == np.argmin(stages) + 1
    assert first.n_estimators_ == 5


@pytest.mark.parametrize("size", [EAGER, {"effort": 0.05}])
def test_a_continuation_that_only_worsens_keeps_the_checkpoint(size):
    first = QuicksetRegressor(n_estimators=20).fit(X, Y)
    model = QuicksetRegressor(early_stopping_rounds=3, **size)
    model.fit(X, -Y, eval_set=(NEW, TRUTH), checkpoint=first)
    np.testing.assert_array_equal(model.predict(NEW), first.predict(NEW))


@pytest.mark.parametrize("name", ["poisson", "binary", "multiclass"])
@pytest.mark.parametrize("sizes", [SIZES, SIZES[::-1]])
def test_a_default_fit_can_be_continued_and_can_continue(name, sizes):
    case, (rows, signal) = CASES[name], mixed(600)
    y = case.target(signal)
    first = case.estimator(**sizes[0], **case.params).fit(rows, y)
    model = case.estimator(**sizes[1], **case.params).fit(rows, y, checkpoint=first)
    before = raw_of(first, rows)
    np.testing.assert_array_equal(raw_of(model, rows, n_iterations=first.n_estimators_), before)
    assert case.loss(y, raw_of(model, rows)).sum() < case.loss(y, before).sum()


def test_a_checkpoint_takes_new_rows_in_any_column_order():
    (rows, y), (later, later_y) = mixed(400), mixed(400, seed=3, n_levels=60)
    first, model = QuicksetRegressor(n_estimators=5).fit(rows, y), QuicksetRegressor(n_estimators=5)
    expected = model.fit(later, later_y, checkpoint=first).predict(later)
    model.fit(later.iloc[:, ::-1], later_y, checkpoint=first)
    np.testing.assert_array_equal(model.predict(later), expected)
    assert model.score(later, later_y) > first.score(later, later_y)


def test_a_checkpoint_that_does_not_fit_is_refused():
    rows, signal = mixed(200)
    y, model = classes_of(signal, 3), QuicksetClassifier(n_estimators=2)
    first = model.fit(rows, y).model_
    for changes, message in [
        ({"X": rows.drop(columns="town")}, "columns differ.*'town'"),
        ({"X": rows.assign(extra=1.0)}, "columns differ.*'extra'"),
        ({"X": rows.assign(a="word")}, "'a'"),
        ({"y": y + 1}, "classes"),
        ({"y": y > 0}, "classes"),
        ({"offset": signal}, "without an offset"),
    ]:
        with pytest.raises(DataError, match=message):
            model.fit(**{"X": rows, "y": y} | changes, checkpoint=first)
    with pytest.raises(ParameterError, match="checkpoint"):
        QuicksetRegressor(n_estimators=2).fit(rows, signal, checkpoint=first)
    assert model.model_ is first
