import pickle

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor


@parametrize_with_checks(
    [QuicksetClassifier(), QuicksetRegressor(), QuicksetClassifier(n_estimators=30)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_pickle():
    X, y = numeric()
    pipeline = make_pipeline(StandardScaler(), QuicksetClassifier(n_estimators=30))
    search = GridSearchCV(pipeline, {"quicksetclassifier__max_depth": [1, 4]}, cv=3)
    search.fit(X, classes_of(y, 3))
    assert search.best_params_ == {"quicksetclassifier__max_depth": 4}
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))
