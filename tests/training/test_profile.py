"""The counts that a model keeps of its training rows."""

from dataclasses import replace

import numpy as np
import pytest
from tables import classes_of, mixed

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.data.binning.counts import ColumnCounts
from quickset.data.binning.deciles import fill, score_counts
from quickset.data.binning.edges import tally
from quickset.data.schema.encoding import encode
from quickset.model.file import model_bytes, model_from_bytes
from quickset.model.prediction import tree_sums
from quickset.runtime.errors import ModelError

X, Y = mixed(1500)


def assert_same(one, other):
    np.testing.assert_equal(vars(one), vars(other))


@pytest.mark.parametrize("seed", range(20))
def test_deciles_count_the_values_between_their_edges(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.choice([1, 7, 1000])).round(rng.choice([0, 9]))
    for special in (0.0, np.nan, np.inf, -np.inf):
        values[rng.random(len(values)) < rng.choice([0, 0, 0.05, 0.9])] = special
    counts = ColumnCounts.blank(len(values), [0, 0, 0])
    fill(counts, 1, tally([values], len(values)))
    bins = np.searchsorted(counts.edges[1], values[~np.isnan(values)])
    assert counts.counts.tolist() == [[0] * 10, np.bincount(bins, minlength=10).tolist(), [0] * 10]


def test_distinct_values_make_ten_equal_bins():
    counts = ColumnCounts.blank(1000, [0])
    fill(counts, 0, tally([np.arange(1000.0)], 1000))
    assert counts.edges[0].tolist() == [100 * k - 0.5 for k in range(1, 10)]


@pytest.mark.parametrize(
    ("estimator", "y", "extras"),
    [
        (QuicksetRegressor(n_estimators=9, subsample=0.5), Y + 1e6, {"offset": Y / 3}),
        (QuicksetRegressor(n_estimators=9, loss="poisson"), abs(Y), {"exposure": 1 + Y**2}),
        (QuicksetRegressor(n_estimators=9, loss="quantile", quantile=[0.2, 0.8]), Y, {}),
        (QuicksetClassifier(n_estimators=9, balance_classes=True), Y > 3, {}),
        (QuicksetClassifier(n_estimators=9), classes_of(Y, 3), {}),
        (QuicksetRegressor(n_estimators=30, early_stopping_rounds=3), Y, {"eval_set": (X, -Y)}),
    ],
)
def test_the_scores_that_are_counted_are_the_models_own(estimator, y, extras):
    model = estimator.fit(X, y, **extras).model_
    sums = tree_sums(model, encode(model.schema, X))
    assert_same(model.profile.scores, score_counts(sums, model.forest.value))


def test_it_is_the_same_on_any_threads_streamed_saved_and_across_a_checkpoint(tmp_path):
    frame, y = mixed(9000)
    frame.assign(y=y).to_parquet(path := tmp_path / "rows.parquet")
    first = quickset.train(path, "y", n_estimators=2).model
    whole = quickset.train(path, "y", n_estimators=5, n_jobs=1).model_
    for other in (
        model_from_bytes(model_bytes(whole)),
        quickset.train(path, "y", n_estimators=5, n_jobs=2, low_memory=True).model_,
        quickset.train(path, "y", n_estimators=3, checkpoint=first).model_,
    ):
        assert_same(other.profile.columns, whole.profile.columns)
        assert_same(other.profile.scores, whole.profile.scores)


def test_a_profile_that_does_not_add_up_is_refused():
    model = QuicksetRegressor(n_estimators=1).fit(X, Y).model_
    for change in ({"n_rows": 5}, {"edges": np.zeros((1, 9))}):
        profile = replace(model.profile, columns=replace(model.profile.columns, **change))
        with pytest.raises(ModelError, match="profile"):
            model_bytes(replace(model, profile=profile))
