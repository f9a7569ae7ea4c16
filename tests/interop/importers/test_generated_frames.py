"""Each peer is trained on generated frames of every dtype, imported and compared."""

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble
from threadpoolctl import threadpool_limits

import quickset
from quickset.runtime.errors import ModelError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_ROWS = 240

# Each kind of column by its values, from which rows are drawn.
NUMBERS = {
    "float64": np.array([-1e-9, 0.1, 0.1 + 1e-12, 1e12]),
    "float32": np.float32([-0.1, 0, 0.3, 1e30]),
    "float16": np.float16([-0.1, 0, 0.3, 6e4]),
    "gaps": np.array([np.nan, 0, 1, 2]),
    "bool": np.array([False, True]),
    "flag": np.array([0, 1]),
    "counts": np.arange(4),
    "days": 20240101 + np.arange(4),
    "int8": np.int8([-128, -1, 0, 127]),
    "uint8": np.uint8([0, 1, 128, 255]),
    "int32": np.int32(2**30 + np.arange(4) * 63),
    "uint64": np.uint64([0, 2**40, 2**40 + 1, 2**63]),
    "Int64": pd.array([None, -5, 0, 2**40], "Int64"),
    "Float32": pd.array([None, 0.1, 0.2, 0.3], "Float32"),
    "boolean": pd.array([None, False, True], "boolean"),
}
LEVELS = {
    "words": ["z", "a b", "b", "A"],
    "blank": ["", "a", " ", "b"],
    "tokens": ["NA", "?", "null", "EU"],
    "lookalikes": ["1", "1.0", "01", "True", "true"],
    "accents": ["Évry", "東京", "Evry", "ß"],
    "integers": [30, -7, 5, 2**40],
    "shifted codes": [1, 2, 3],
    "codes": [0, 1, 2],
    "truths": [False, True],
    "fractions": [0.1, 2.0, 2.5],
    "float32 fractions": np.float32([0.1, 0.2, 0.7]),
    "dates": pd.to_datetime(["2024-01-01", "2024-03-01", "2025-01-01"]),
    "bands": pd.interval_range(0, 3),
}
UNUSABLE_LEVELS = {
    "lightgbm": {"dates", "bands"},
    "xgboost": {"truths", "fractions", "float32 fractions", "dates", "bands"},
    "catboost": {"fractions", "float32 fractions", "dates", "bands"},
}
CODES = ("bool", "flag", "counts")  # numbers that a peer can be told are categories


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On so few rows, the peers' threads only wait for each other."""
    with threadpool_limits(1):
        yield


def generated(library, rng):
    """A frame, a target that depends on every column, and the columns declared as categories."""
    columns, declared = {}, []
    for kind in rng.choice(list(NUMBERS), 4, replace=False).tolist():
        if not (library == "catboost" and kind in ("Int64", "Float32", "boolean")):
            columns[kind] = NUMBERS[kind][rng.integers(len(NUMBERS[kind]), size=N_ROWS)]
            declared += [kind] * (kind in CODES and rng.random() < 0.6)
    usable = [kind for kind in LEVELS if kind not in UNUSABLE_LEVELS.get(library, ())]
    for kind in rng.choice(usable, 2 * (library != "exact"), replace=False).tolist():
        has_gaps, is_ordered = rng.random(2) < [0.5 * (library != "catboost"), 0.3]
        codes = rng.integers(-int(has_gaps), len(LEVELS[kind]), size=N_ROWS)
        columns[kind] = pd.Categorical.from_codes(codes, LEVELS[kind], bool(is_ordered))
        declared += [kind] * (not (library == "lightgbm" and is_ordered))
    frame = pd.DataFrame(columns).iloc[:, rng.permutation(len(columns))]
    effects = [rng.normal(size=6)[pd.factorize(frame[name])[0]] for name in frame]
    return frame.dropna() if library == "exact" else frame, pd.Series(sum(effects)), declared


def fitted(library, frame, y, declared, role):
    if library == "lightgbm":
        small = {"min_child_samples": 2, "min_data_per_group": 2, "cat_smooth": 1}
        source = getattr(lgb, f"LGBM{role}")(n_estimators=5, n_jobs=1, verbose=-1, **small)
        return source.fit(frame, y, categorical_feature=declared)
    if library == "xgboost":
        types = ["c" if name in declared else "q" for name in frame]
        options = {"feature_types": types, "enable_categorical": True}
        return getattr(xgb, f"XGB{role}")(n_estimators=5, n_jobs=1, **options).fit(frame, y)
    if library == "catboost":
        quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
        source = getattr(cb, f"CatBoost{role}")(iterations=8, one_hot_max_size=9, **quiet)
        return source.fit(frame, y, cat_features=declared)
    if library == "exact":
        return getattr(ensemble, f"GradientBoosting{role}")(n_estimators=5).fit(frame, y)
    options = {"categorical_features": declared, "min_samples_leaf": 2, "max_leaf_nodes": 16}
    return getattr(ensemble, f"HistGradientBoosting{role}")(max_iter=3, **options).fit(frame, y)


def answers(model, frame):
    return getattr(model, "predict_proba", model.predict)(frame)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "binned", "exact"])
def test_an_import_agrees_with_its_source_or_asks_for_a_sample(library, seed):
    frame, y, declared = generated(library, np.random.default_rng(seed))
    y, n_classes = y[frame.index], [0, 2, 3][seed % 3]
    y = pd.qcut(y.rank(method="first"), n_classes, labels=False) if n_classes else y
    source = fitted(library, frame, y, declared, "Classifier" if n_classes else "Regressor")
    expected = answers(source, frame)
    assert len(np.unique(expected)) > 3
    model = quickset.import_model(source, sample=frame)
    np.testing.assert_allclose(answers(model, frame), expected, atol=1e-5)
    try:
        unaided = quickset.import_model(source)
    except ModelError as error:
        assert "sample=" in str(error)
    else:
        np.testing.assert_allclose(answers(unaided, frame), expected, atol=1e-5)


@pytest.mark.parametrize("trained_as", [np.int64, np.float64])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.float32, np.float64])
@pytest.mark.parametrize("make", [lgb.LGBMRegressor, xgb.XGBRegressor])
def test_arrays_of_integers_that_float32_cannot_hold(make, dtype, trained_as):
    days = 20240101 + np.random.default_rng(0).integers(28, size=(600, 2))
    source = make(n_estimators=5, n_jobs=1, verbosity=0)
    source.fit(days.astype(trained_as), days[:, 0] % 100)
    model, rows = quickset.import_model(source), days.astype(dtype)
    np.testing.assert_allclose(model.predict(rows), source.predict(rows), atol=1e-5)
    np.testing.assert_allclose(model.predict(rows[:1]), source.predict(rows[:1]), atol=1e-5)
