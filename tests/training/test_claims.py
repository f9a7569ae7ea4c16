"""Claim frequency on the French motor portfolio."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from quickset import QuicksetRegressor


@pytest.fixture(scope="module")
def policies(shared_data):
    """Training and test rows, each as (X, claims, exposure)."""
    X = pd.read_parquet(shared_data / "fremtpl2.parquet").sample(frac=1, random_state=0)
    X = X.astype(dict.fromkeys(["Area", "VehBrand", "VehGas", "Region"], "category"))
    columns = X, X.pop("target"), X.pop("Exposure")
    return [part[:400_000] for part in columns], [part[400_000:] for part in columns]


def test_the_deviance_is_no_worse_than_lightgbms(policies):
    lightgbm = pytest.importorskip("lightgbm")
    (X, claims, exposure), (new, new_claims, new_exposure) = policies
    ours = QuicksetRegressor(loss="poisson", n_estimators=100).fit(X, claims, exposure=exposure)
    theirs = lightgbm.LGBMRegressor(
        objective="poisson", max_depth=6, num_leaves=64, reg_lambda=1.0, verbose=-1, n_jobs=1
    ).fit(X, claims / exposure, sample_weight=exposure)
    deviances = [
        mean_poisson_deviance(new_claims, rate * new_exposure)
        for rate in (ours.predict(new, exposure=1), theirs.predict(new))
    ]
    assert deviances[0] <= deviances[1]


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_predicted_claims_are_the_actual_claims_from_the_first_tree(policies, loss):
    X, claims, exposure = policies[0]
    model = QuicksetRegressor(loss=loss, n_estimators=5).fit(X, claims, exposure=exposure)
    totals = [stage.sum() for stage in model.staged_predict(X, exposure=exposure)]
    np.testing.assert_allclose(totals, claims.sum(), rtol=0.001)
    model.fit(X, claims / exposure, sample_weight=exposure)
    assert model.predict(X) @ exposure == pytest.approx(claims.sum(), rel=0.001)
