"""Imported models against the predictions of the libraries that trained them."""

import json
import pickle

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from sklearn import ensemble
from sklearn.linear_model import LinearRegression

import quickset
from quickset.explain.importance import importance, relative_importance
from quickset.explain.shap import contributions, interaction_values
from quickset.interop.importers import import_model, missing_range
from quickset.interop.importers.foreign import float32_threshold
from quickset.model.file import model_bytes, model_from_bytes
from quickset.model.prediction import label_codes, leaf_indices, predictions, raw_scores
from quickset.runtime.errors import DataError, ModelError, ParameterError

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore:overflow", "ignore:.*eval_set"
)
N = 400
RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(N, 4)) * [1, 1, 1e-3, 1e6]
DENSE[RNG.random((N, 4)) < 0.2] = 0
HOLES = np.where(RNG.random((N, 4)) < [0.2, 0, 0.2, 0], np.nan, DENSE)
SIGNAL = (DENSE * [1, -1, 1e3, 1e-6]).sum(axis=1) + 2 * np.isnan(HOLES[:, 0]) + (DENSE[:, 1] == 0)
THREE = np.digitize(SIGNAL, [-0.5, 1.5])
TARGETS = {
    "real": SIGNAL,
    "positive": np.exp(SIGNAL / 4),
    "share": 1 / (1 + np.exp(-SIGNAL)),
    "binary": (SIGNAL > 1).astype(int),
    "three": THREE,
    "words": np.array(["no", "yes"])[(SIGNAL > 1).astype(int)],
    "gaps": THREE * 10 - 5,
    "pair": np.column_stack([SIGNAL, -SIGNAL / 2]),
    "constant": np.full(N, 2.5),
}
# Python 3.11 has only older releases, which garble other scripts and lack the expectile loss.
IS_NEW_XGBOOST = tuple(map(int, xgb.__version__.split(".")[:2])) >= (3, 4)
IF_NEW, EXPECTILE = range(IS_NEW_XGBOOST), {"objective": "reg:expectileerror"}
TOWNS = ["z", "Évry" if IS_NEW_XGBOOST else "Evry", "a b", "10", *(f"t{i}" for i in range(36))]
FRAME = pd.DataFrame(
    {
        "size": HOLES[:, 0],
        "town": pd.Categorical(RNG.choice([*TOWNS, None], N), TOWNS),
        "age": DENSE[:, 1],
        "band": pd.Categorical(RNG.choice([30, -7, 5], N)),
    }
)
FRAME_Y = SIGNAL / 2 + FRAME["town"].cat.codes.to_numpy() % 3 + 2 * (FRAME["band"] == 5)


def xg(kind=xgb.XGBRegressor, **options):
    return kind(**{"n_estimators": 6, "max_depth": 4, "n_jobs": 1} | options)


def lg(kind=lgb.LGBMRegressor, **options):
    usual = {"n_estimators": 6, "num_leaves": 12, "min_child_samples": 5, "min_data_per_group": 5}
    return kind(verbose=-1, n_jobs=1, cat_smooth=1, **usual | options)


def cat(kind=cb.CatBoostRegressor, **options):
    usual = {"iterations": 6, "depth": 4, "learning_rate": 0.3}
    return kind(verbose=0, thread_count=1, allow_writing_files=False, **usual | options)


def gb(kind=ensemble.GradientBoostingRegressor, **options):
    return kind(**{"n_estimators": 6} | options)


def hist(kind=ensemble.HistGradientBoostingRegressor, **options):
    return kind(max_iter=6, min_samples_leaf=5, **options)


CASES = {
    "xgboost": (xg(), "real"),
    "xgboost pruned": (xg(tree_method="exact", gamma=8, max_depth=6), "real"),
    "xgboost lossguide": (xg(grow_policy="lossguide", max_leaves=9, max_depth=0), "real"),
    "xgboost dart": (xg(booster="dart", rate_drop=0.5), "real"),
    "xgboost forest": (xg(xgb.XGBClassifier, num_parallel_tree=2, subsample=0.7), "three"),
    "xgboost binary": (xg(xgb.XGBClassifier), "binary"),
    "xgboost two softprob": (xg(objective="multi:softprob", num_class=2), "binary"),
    "xgboost vector classes": (xg(xgb.XGBClassifier, multi_strategy="multi_output_tree"), "three"),
    "xgboost targets": (xg(), "pair"),
    "xgboost vector targets": (xg(multi_strategy="multi_output_tree"), "pair"),
    "xgboost quantiles": (
        xg(objective="reg:quantileerror", quantile_alpha=[0.4, 0.5, 0.6]),
        "real",
    ),
    **dict(
        [("xgboost expectile", (xg(**EXPECTILE, expectile_alpha=0.3), "real"))] * IS_NEW_XGBOOST
    ),
    "xgboost logistic": (xg(objective="reg:logistic"), "share"),
    "xgboost logitraw": (xg(objective="binary:logitraw"), "binary"),
    "xgboost missing zero": (xg(missing=0), "real"),
    "xgboost no split": (xg(), "constant"),
    **{
        f"xgboost {name}": (xg(objective=name), "positive")
        for name in (
            "count:poisson",
            "reg:gamma",
            "reg:tweedie",
            "survival:cox",
            "reg:absoluteerror",
        )
    },
    "lightgbm": (lg(), "real"),
    "lightgbm zero missing": (lg(zero_as_missing=True), "real"),
    "lightgbm none missing": (lg(use_missing=False), "real"),
    "lightgbm dart": (lg(boosting_type="dart", drop_rate=0.5, skip_drop=0), "real"),
    "lightgbm forest": (lg(lgb.LGBMClassifier, boosting_type="rf", colsample_bytree=0.5), "gaps"),
    "lightgbm sigmoid": (lg(lgb.LGBMClassifier, sigmoid=0.7), "words"),
    "lightgbm classes": (lg(lgb.LGBMClassifier), "gaps"),
    "lightgbm cross entropy": (lg(objective="cross_entropy"), "share"),
    "lightgbm custom": (lg(objective=lambda y, f: (f - y, np.ones(N))), "real"),
    "lightgbm no split": (lg(), "constant"),
    **{f"lightgbm {name}": (lg(objective=name), "positive") for name in ("tweedie", "quantile")},
    "catboost": (cat(), "real"),
    "catboost nan high": (cat(nan_mode="Max"), "real"),
    "catboost depthwise": (cat(cb.CatBoostClassifier, grow_policy="Depthwise"), "gaps"),
    "catboost lossguide": (cat(grow_policy="Lossguide"), "real"),
    "catboost binary": (cat(cb.CatBoostClassifier), "words"),
    "catboost classes": (cat(cb.CatBoostClassifier), "gaps"),
    "catboost absent class": (cat(cb.CatBoostClassifier, class_names=[2, 0, 1]), "three"),
    "catboost two softmax": (cat(cb.CatBoostClassifier, loss_function="MultiClass"), "words"),
    "catboost poisson": (cat(loss_function="Poisson"), "positive"),
    "catboost targets": (cat(loss_function="MultiRMSE"), "pair"),
    "catboost quantiles": (cat(loss_function="MultiQuantile:alpha=0.4,0.5"), "real"),
    "catboost no split": (cat(depth=0), "real"),
    "exact": (gb(loss="huber"), "real"),
    "exact from zero": (gb(init="zero", max_leaf_nodes=7), "real"),
    "exact exponential": (gb(ensemble.GradientBoostingClassifier, loss="exponential"), "words"),
    "exact classes": (gb(ensemble.GradientBoostingClassifier), "gaps"),
    "binned": (hist(), "real"),
    "binned gamma": (hist(loss="gamma"), "positive"),
    "binned binary": (hist(ensemble.HistGradientBoostingClassifier), "words"),
    "binned classes": (hist(ensemble.HistGradientBoostingClassifier), "gaps"),
    "binned no split": (hist(), "constant"),
}


def probes(model, is_finite=False):
    """Rows on and next to every threshold, in both precisions, with the special values."""
    rng = np.random.default_rng(1)
    tiny = float(np.float32(1e-35))
    special = [0.0, -0.0, 1e-40, tiny, -tiny] + [np.nan, np.inf, -np.inf, 1e300] * (not is_finite)
    columns = []
    for index in range(4):
        wide = np.append(model.forest.threshold[model.forest.feature == index], special)
        with np.errstate(over="ignore"):
            near = [wide, wide.astype(np.float32)]
            near += [np.nextafter(part, way) for part in near for way in (-np.inf, np.inf)]
        columns.append(rng.choice(np.concatenate([*near, DENSE[:60, index], special * 5]), 3000))
    return np.column_stack(columns)


def assert_same(model, source, X):
    found = predictions(model, raw_scores(model, X))
    is_classifier = hasattr(source, "predict_proba")
    expected = source.predict_proba(X) if is_classifier else source.predict(X)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    if is_classifier:
        labels = model.classes[label_codes(model, found)]
        np.testing.assert_array_equal(labels, np.ravel(source.predict(X)))


@pytest.mark.parametrize("name", CASES)
def test_predictions_match_on_awkward_values(name):
    source, target = CASES[name]
    is_finite = name.startswith("exact")
    source.fit(DENSE if is_finite else HOLES, TARGETS[target])
    model = model_from_bytes(model_bytes(import_model(source)))
    X = probes(model, is_finite)
    assert_same(model, source, X)
    with np.errstate(over="ignore"):
        assert_same(model, source, X.astype(np.float32))
    total = contributions(model, X[:20]).sum(axis=1).reshape(20, -1)
    np.testing.assert_allclose(total, raw_scores(model, X[:20]), atol=1e-9)


@pytest.mark.parametrize("strict", [False, True])
def test_a_widened_threshold_is_the_last_float64_to_pass(strict):
    largest = float(np.finfo(np.float32).max)
    special = [0, 1, 1e-45, -1e-45, 1e-60, largest, -largest, 1e300, -1e300]
    drawn = np.random.default_rng(0).normal(size=200)
    limits = np.concatenate([special, drawn, drawn.astype(np.float32)])
    last, passes = float32_threshold(limits, strict), np.less if strict else np.less_equal
    with np.errstate(over="ignore"):
        assert passes(last.astype(np.float32), limits).all()
        assert not passes(np.nextafter(last, np.inf).astype(np.float32), limits).any()


@pytest.mark.parametrize(
    "source",
    [
        xg(enable_categorical=True, max_cat_to_onehot=1),
        xg(enable_categorical=True, max_cat_to_onehot=99),
        xg(enable_categorical=True, missing=0),
        lg(),
        lg(zero_as_missing=True),
        hist(),
    ],
)
def test_levels_and_columns_are_matched_by_value(source):
    model = import_model(source.fit(FRAME, FRAME_Y))
    assert model.is_category[model.forest.feature[model.forest.feature >= 0]].any()
    assert_same(model, source, FRAME)
    recoded = FRAME.astype({"town": object, "band": float}).iloc[:, ::-1]
    np.testing.assert_array_equal(raw_scores(model, recoded), raw_scores(model, FRAME))
    if not isinstance(source, xgb.XGBModel):  # which refuses them
        assert_same(model, source, FRAME.assign(town=pd.Categorical(["new", "z"] * (N // 2))))


@pytest.mark.parametrize("library", ["xgboost", "xgboost missing", "lightgbm", "binned"])
def test_categories_held_as_codes_including_unseen_ones(library):
    X = np.column_stack([HOLES[:, 0], FRAME["town"].cat.codes.replace(-1, np.nan) * 3])
    types = {"feature_types": ["q", "c"], "enable_categorical": True}
    source = {
        "xgboost": lambda: xg(**types).fit(X, FRAME_Y),
        "xgboost missing": lambda: xg(**types, missing=-1).fit(X, FRAME_Y),
        "lightgbm": lambda: lg().fit(X, FRAME_Y, categorical_feature=[1]),
        "binned": lambda: hist(categorical_features=[1]).fit(X, FRAME_Y),
    }[library]()
    X[:, 1] = np.resize([*range(-3, 130), np.nan, 1e6], N)
    assert_same(import_model(source), source, X)


def test_lightgbm_categories_that_it_treats_as_numbers():
    frame = FRAME.assign(town=FRAME["town"].cat.as_ordered())
    source = lg().fit(frame, FRAME_Y)
    assert_same(import_model(source), source, frame)
    frame = frame.assign(size=np.arange(N) % 2)  # which could as well be codes
    source = lg().fit(frame, FRAME_Y)
    with pytest.raises(ModelError, match="not which they are"):
        import_model(source)
    levels = {name: frame[name].cat.categories for name in ("town", "band")}
    assert_same(import_model(source, categories=levels), source, frame)


def test_lightgbm_names_with_spaces():
    frame = FRAME.rename(columns={"size": "floor area"})
    source = lg().fit(frame, FRAME_Y)
    assert_same(import_model(source, feature_names=frame.columns), source, frame)
    with pytest.raises(ParameterError, match="4 names"):
        import_model(source, feature_names=["a"])
    with pytest.raises(ParameterError, match="Did you mean 'town'"):
        import_model(source, categories={"twon": []})


def test_training_continues_on_the_names_that_lightgbm_respelt():
    frame = FRAME.rename(columns={"size": "floor area"})
    start = quickset.import_model(lg().fit(frame, FRAME_Y))
    model = quickset.QuicksetRegressor(n_estimators=5).fit(frame, FRAME_Y, checkpoint=start)
    assert model.score(frame, FRAME_Y) > start.score(frame, FRAME_Y)
    with pytest.raises(DataError, match=r"checkpoint's: 'band', 'grade'\."):
        model.fit(frame.rename(columns={"band": "grade"}), FRAME_Y, checkpoint=start)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_names": 4}, "feature_names must be a list"),
        ({"feature_names": set("abcd")}, "in order"),
        ({"categories": {"town": set(FRAME["town"].cat.categories)}}, "'town' must be a list"),
        ({"categories": {"town": FRAME["town"].cat.categories[:1]}}, "'town' has 1 levels"),
    ],
)
def test_names_and_levels_must_be_whole_and_in_order(options, message):
    with pytest.raises((ParameterError, ModelError), match=message):
        import_model(lg().fit(FRAME, FRAME_Y), **options)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_catboost_one_hot_levels(policy, tmp_path):
    frame, names = FRAME.fillna({"town": "z"}), ["town", "band"]
    source = cat(cat_features=names, one_hot_max_size=99, grow_policy=policy).fit(frame, FRAME_Y)
    with pytest.raises(ModelError, match="only hashes"):
        import_model(source)
    path = tmp_path / "model.json"
    source.save_model(path, format="json", pool=cb.Pool(frame, cat_features=names))
    levels = {name: frame[name].cat.categories for name in names}
    for model in (import_model(path), import_model(source, categories=levels)):
        assert_same(model, source, frame)
        assert_same(model, source, frame.assign(town="new", band=99))


def test_catboost_scale_bias_and_probability_threshold():
    source = cat(cb.CatBoostClassifier).fit(HOLES, TARGETS["binary"])
    source.set_scale_and_bias(0.5, 0.25)
    source.set_probability_threshold(0.6)
    assert_same(import_model(source), source, HOLES)


def saved(name, folder):
    """A model file of this name, and the estimator that wrote it."""
    path, y = folder / name, np.digitize(FRAME_Y, [1, 3])
    if name.startswith("xgboost"):
        source = xg(xgb.XGBClassifier, enable_categorical=True).fit(FRAME, y)
        source.save_model(path)
    elif name.startswith("lightgbm"):
        source = lg(lgb.LGBMClassifier).fit(FRAME, y)
        source.booster_.save_model(path)
    else:
        source = cat(cb.CatBoostClassifier).fit(FRAME[["size", "age"]], y * 2.5)
        source.save_model(path, format=path.suffix[1:])
    return path, source


FILES = ["xgboost.json", "xgboost.ubj", "lightgbm.txt", "catboost.json", "catboost.cbm"]


@pytest.mark.parametrize("name", FILES)
def test_files_give_the_same_model_as_objects(name, tmp_path):
    path, source = saved(name, tmp_path)
    model = import_model(path)
    assert model_bytes(model) == model_bytes(import_model(source))
    assert_same(model, source, FRAME[model.schema.names])


@pytest.mark.parametrize("name", FILES[:-1])
def test_a_damaged_file_gives_a_model_error_or_a_valid_model(name, tmp_path):
    path, _ = saved(name, tmp_path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ModelError):
        import_model(path)
    for at in rng.integers(len(whole), size=60):
        path.write_bytes(whole[:at] + rng.choice([b"9", b"-", b"", b" "]) + whole[at + 1 :])
        try:
            model_from_bytes(model_bytes(import_model(path)))
        except ModelError:
            refused += 1
    assert refused


def test_a_cycle_is_named_by_tree_and_node(tmp_path):
    path, _ = saved("xgboost.json", tmp_path)
    document = json.loads(path.read_text())
    document["learner"]["gradient_booster"]["model"]["trees"][2]["left_children"][1] = 0
    path.write_text(json.dumps(document))
    with pytest.raises(ModelError, match="Tree 2, node 1"):
        import_model(path)


@pytest.mark.parametrize(
    ("version", "absent"),
    [([1, 7, 6], ["cats", "iteration_indptr"]), *[([3, 3, 0], []) for _ in IF_NEW]],
)
def test_old_xgboost_files_need_their_levels(version, absent, tmp_path):
    path, source = saved("xgboost.json", tmp_path)
    document = json.loads(path.read_text()) | {"version": version}
    for key in absent:
        del document["learner"]["gradient_booster"]["model"][key]
    path.write_text(json.dumps(document))
    with pytest.raises(ModelError, match="levels of 'town'"):
        import_model(path)
    levels = {name: FRAME[name].cat.categories for name in ("town", "band")}
    assert_same(import_model(path, categories=levels), source, FRAME)


def test_the_best_iteration_is_the_last():
    held_out = [(HOLES, SIGNAL * 0.3)]
    sources = [
        xg(n_estimators=50, early_stopping_rounds=3).fit(
            HOLES, SIGNAL, eval_set=held_out, verbose=0
        ),
        lg(n_estimators=50, early_stopping_round=3).fit(HOLES, SIGNAL, eval_set=held_out),
        cat(iterations=50).fit(HOLES, SIGNAL, eval_set=held_out),
    ]
    for source in sources:
        model = import_model(source)
        assert model.forest.n_iterations < 20
        assert_same(model, source, HOLES)


def test_explanations_agree_with_the_sources_own():
    booster = xg().fit(HOLES, SIGNAL).get_booster()
    model, rows = import_model(booster), xgb.DMatrix(HOLES)
    expected = booster.predict(rows, pred_interactions=True)
    np.testing.assert_allclose(interaction_values(model, HOLES), expected, atol=1e-5)
    np.testing.assert_array_equal(leaf_indices(model, HOLES), booster.predict(rows, pred_leaf=True))
    for kind in ("weight", "total_cover", "cover", "total_gain", "gain"):
        expected = list(booster.get_score(importance_type=kind).values())
        np.testing.assert_allclose(importance(model, kind), expected, rtol=1e-5)
    for options in ({}, {"zero_as_missing": True}):
        source = lg(**options).fit(FRAME, FRAME_Y)
        expected = source.predict(FRAME, pred_contrib=True)
        np.testing.assert_allclose(contributions(import_model(source), FRAME), expected, atol=1e-9)
    source = cat().fit(HOLES, SIGNAL)
    expected = source.get_feature_importance(cb.Pool(HOLES), type="ShapValues")
    np.testing.assert_allclose(contributions(import_model(source), HOLES), expected, atol=1e-9)
    source = gb().fit(DENSE, SIGNAL)
    np.testing.assert_allclose(
        relative_importance(import_model(source)), source.feature_importances_
    )


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        (xg(booster="gblinear"), "real", "gblinear"),
        (xg(xgb.XGBClassifier, objective="binary:hinge"), "binary", "binary:hinge"),
        (xg(xgb.XGBClassifier, objective="binary:logitraw"), "binary", "one probability"),
        *[(xg(**EXPECTILE, expectile_alpha=[0.3, 0.6]), "real", "expectile") for _ in IF_NEW],
        (lg(linear_tree=True), "real", "linear trees"),
        (lg(reg_sqrt=True), "real", "sqrt"),
        (lg(lgb.LGBMClassifier, objective="multiclassova"), "three", "multiclassova"),
        (cat(loss_function="RMSEWithUncertainty"), "real", "RMSEWithUncertainty"),
        (gb(init=LinearRegression()), "real", "LinearRegression"),
        (ensemble.RandomForestRegressor(2), "real", "RandomForestRegressor"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(source, target, reason):
    with pytest.raises(ModelError, match=reason):
        import_model(source.fit(DENSE, TARGETS[target]))


def test_target_statistics_are_refused():
    source = cat(cat_features=["town", "band"]).fit(FRAME.fillna({"town": "z"}), FRAME_Y)
    with pytest.raises(ModelError, match="target statistics"):
        import_model(source)


def test_growth_from_zero_as_missing_is_limited(monkeypatch):
    monkeypatch.setattr(missing_range, "MAX_ADDED_NODES", 10)
    with pytest.raises(ModelError, match="treats 0 as missing"):
        import_model(lg(zero_as_missing=True).fit(HOLES, SIGNAL))


@pytest.mark.parametrize("make", [xg, lg, cat, gb, hist])
def test_an_unfitted_estimator_is_refused(make):
    with pytest.raises(ModelError, match="not been fitted"):
        import_model(make())


def test_other_files_and_objects_are_refused(tmp_path):
    path = tmp_path / "model"
    contents = {pickle.dumps(gb()): "is a pickle", b"": "not a model", b'{"a": 1}': "not a model"}
    for content, message in contents.items():
        path.write_bytes(content)
        with pytest.raises(ModelError, match=message):
            import_model(path)
    for source in (3, xgb.DMatrix(DENSE), lgb.Dataset(DENSE), cb.Pool(DENSE), xgb.Booster()):
        with pytest.raises(ModelError):
            import_model(source)


def test_sparse_rows_are_refused_where_xgboost_would_read_them_differently():
    rows = scipy.sparse.csr_matrix(DENSE)
    model = import_model(xgb.XGBRegressor(n_estimators=3).fit(rows, SIGNAL))
    with pytest.raises(DataError, match="absent from a sparse matrix"):
        raw_scores(model_from_bytes(model_bytes(model)), rows)
    source = xgb.XGBRegressor(n_estimators=3, missing=0).fit(rows, SIGNAL)
    found = raw_scores(import_model(source), rows)[:, 0]
    np.testing.assert_allclose(found, source.predict(rows), atol=1e-6)
