"""Random valid models, rows that probe them, and a slow obvious predictor to compare with."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from quickset.data.schema import Column, Schema
from quickset.data.schema.encoding import encode
from quickset.model.assembly import Tree, forest_of
from quickset.model.derived import Arithmetic, Calendar, Lookup, Projection
from quickset.model.forest import LEAF, Forest, empty_forest, starts_of
from quickset.model.model import Calibration, Model

LINKS = ("identity", "log", "logit", "softmax", "sorted")


def random_model(
    seed,
    *,
    link=None,
    n_numbers=4,
    n_categories=2,
    n_levels=12,
    n_encodings=None,
    n_formulas=0,
    n_iterations=5,
    max_depth=5,
    split_chance=0.8,
    n_outputs=None,
    vector_leaves=None,
    calibrated=False,
    infinite_thresholds=True,
):
    """Options left as None are drawn from the seed. Seeds 0 to 4 give the five links."""
    rng = np.random.default_rng(seed)
    link = link or LINKS[seed % len(LINKS)]
    n_outputs = n_outputs or (int(rng.integers(3, 5)) if link in ("softmax", "sorted") else 1)
    vector_leaves = rng.random() < 0.5 if vector_leaves is None else vector_leaves
    width = n_outputs if vector_leaves else 1
    columns = [Column(f"number{i}") for i in range(n_numbers)]
    for i in range(n_categories):
        levels = tuple(f"level{j:05}" for j in range(max(2, n_levels >> i)))
        columns.append(Column(f"category{i}", "category", levels, codes_unseen=rng.random() < 0.3))
    columns = [columns[i] for i in rng.permutation(len(columns))]
    categories = [i for i, column in enumerate(columns) if column.kind == "category"]
    n_encodings = int(rng.integers(3)) if n_encodings is None else n_encodings
    encodings = tuple(
        Lookup.of_levels(int(i), rng.normal(size=len(columns[i].levels) + 1))
        for i in (rng.choice(categories, n_encodings) if categories else ())
    )
    for number in range(n_formulas):
        encodings += (_random_formula(rng, columns, encodings, number),)
    codes = [len(column.levels) + column.codes_unseen for column in columns] + [0] * len(encodings)
    one_round = list(range(n_outputs // width))
    rounds = [one_round * (1 + (rng.random() < 0.25)) for _ in range(n_iterations)]
    outputs = [output for trees in rounds for output in trees]
    trees = [
        _random_tree(rng, codes, width, max_depth, split_chance, infinite_thresholds)
        for _ in outputs
    ]
    calibration = None
    if calibrated:
        calibration = Calibration(np.sort(rng.normal(size=6)), np.sort(rng.normal(size=6)))
    classes = {"logit": np.array(["no", "yes"]), "softmax": np.arange(n_outputs) * 10}.get(link)
    return Model(
        schema=Schema(tuple(columns)),
        forest=_forest_of(trees, outputs, [len(trees) for trees in rounds], width),
        intercept=rng.normal(size=n_outputs),
        link=link,
        classes=classes,
        derived=encodings,
        prior_shift=rng.normal(size=n_outputs) if classes is not None and seed % 2 else None,
        calibration=calibration,
    )


def _random_formula(rng, columns, derived, number):
    ordered = [i for i, column in enumerate(columns) if column.kind != "category"]
    lookups = [len(columns) + i for i, each in enumerate(derived) if len(each.inputs) == 1]
    if number % 5 < 3:
        pair = rng.choice(
            ordered + list(range(len(columns), len(columns) + len(derived))), 2, False
        )
        return Arithmetic(tuple(pair.tolist()), "-*/"[number % 5])
    if number % 5 == 3:
        terms = rng.normal(size=(3, 4))
        terms[:, 2:] = -np.abs(terms[:, 2:]) * [2, -2]
        return Projection(tuple(rng.choice(ordered + lookups, 3, False).tolist()), terms)
    inputs = rng.choice(len(columns), 2, False).tolist()
    lows = tuple(0 if columns[i].levels else -1 for i in inputs)
    sizes = tuple(len(columns[i].levels) or 3 for i in inputs)
    keys = np.arange((sizes[0] + 1.0) * (sizes[1] + 1))
    if number % 2:
        return Lookup(tuple(inputs), lows, sizes, rng.normal(size=len(keys)))
    keys = keys[rng.random(len(keys)) < 0.7]
    return Lookup(tuple(inputs), lows, sizes, rng.normal(size=len(keys) + 1), keys)


def reference_value(feature, row):
    """A derived feature, from the earlier features of one row."""
    inputs = [np.float64(row[index]) for index in feature.inputs]
    if isinstance(feature, Lookup):
        key = 0
        for x, low, size in zip(inputs, feature.lows, feature.sizes, strict=True):
            key = key * (size + 1) + (int(x - low) if float(x - low) in range(size) else size)
        keys = feature.keys if len(feature.keys) else range(len(feature.values))
        return feature.values[list(keys).index(key) if key in keys else -1]
    if isinstance(feature, Projection):
        total = 0.0
        for x, (weight, centre, low, high) in zip(inputs, feature.terms, strict=True):
            total += 0.0 if np.isnan(x) else weight * (min(max(x, low), high) - centre)
        return total
    if isinstance(feature, Calendar):
        if np.isnan(inputs[0]):
            return np.nan
        day = datetime(1970, 1, 1) + timedelta(seconds=int(np.floor(inputs[0])) + feature.origin)
        hour = (day.hour * 3600 + day.minute * 60 + day.second) / 3600
        parts = {"hour": hour, "weekday": day.weekday(), "day": day.day, "month": day.month}
        return parts.get(feature.part, day.timetuple().tm_yday)
    x, y = inputs
    with np.errstate(all="ignore"):
        return {"-": x - y, "*": x * y, "/": x / y if y else np.nan}[feature.operator]


def _random_tree(rng, codes, width, max_depth, split_chance, infinite_thresholds):
    """Nodes in breadth-first order, each a dict of the forest's fields."""
    nodes = [{"depth": 0, "rows": 2**20, "cover": 1000.0}]
    for node in nodes:
        node.update(feature=LEAF, threshold=0.0, missing_left=False, left=LEAF, right=LEAF)
        node.update(value=np.zeros(width), gain=0.0, levels=[])
        if node["depth"] == max_depth or rng.random() > split_chance:
            node["value"] = rng.normal(scale=0.3, size=width)
            continue
        feature = int(rng.integers(len(codes)))
        node.update(feature=feature, missing_left=rng.random() < 0.5, gain=rng.exponential())
        node.update(left=len(nodes), right=len(nodes) + 1)
        if codes[feature]:
            count = rng.integers(1, codes[feature] + 1)
            node["levels"] = np.sort(rng.choice(codes[feature], count, replace=False))
        else:
            node["threshold"] = _random_threshold(rng, infinite_thresholds)
        share = rng.integers(1, 8) / 8
        rows = int(node["rows"] * share)
        for part, count in ((share, rows), (1 - share, node["rows"] - rows)):
            nodes.append({"depth": node["depth"] + 1, "rows": count, "cover": node["cover"] * part})
    return nodes


def _random_threshold(rng, infinite):
    draw, value = rng.random(), rng.normal()
    if draw < 0.03 and infinite:
        return np.copysign(np.inf, value)
    if draw < 0.3:
        return float(np.round(value, 1))
    return float(np.float32(value)) if draw < 0.5 else value


def _forest_of(trees, outputs, trees_per_iteration, width):
    nodes = [node for tree in trees for node in tree]
    dtypes = {
        "feature": np.int32, "threshold": float, "missing_left": bool, "left": np.int32,
        "right": np.int32, "cover": float, "rows": np.int64, "gain": float,
    }  # fmt: skip
    return Forest(
        iteration_starts=starts_of(trees_per_iteration),
        tree_starts=starts_of([len(tree) for tree in trees]),
        tree_output=np.array(outputs, np.int32),
        value=np.array([node["value"] for node in nodes]).reshape(len(nodes), width),
        set_starts=starts_of([len(node["levels"]) for node in nodes]),
        set_levels=np.concatenate([[], *(node["levels"] for node in nodes)]).astype(np.int32),
        **{name: np.array([node[name] for node in nodes], dtype) for name, dtype in dtypes.items()},
    )


def random_rows(model, n, seed):
    """Encoded float64 rows with values on and next to thresholds, NaN and infinities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(model.schema)))
    for index, column in enumerate(model.schema.columns):
        if column.kind == "category":
            n_codes = len(column.levels) + column.codes_unseen
            X[:, index] = rng.integers(n_codes, size=n) if n_codes else np.nan
        else:
            used = model.forest.threshold[model.forest.feature == index]
            near = rng.choice(np.append(used, 0.0), n)
            below, above = np.nextafter(near, -np.inf), np.nextafter(near, np.inf)
            extreme = rng.choice([-np.inf, np.inf, 0.0, -0.0], n)
            kind = rng.choice(5, n, p=[0.5, 0.15, 0.15, 0.15, 0.05])
            X[:, index] = np.choose(kind, [X[:, index], near, below, above, extreme])
        X[rng.random(n) < 0.1, index] = np.nan
    return X


def reference_leaves(model, X):
    """(rows, trees) leaves, counted from each root, for encoded rows."""
    forest = model.forest
    leaves = np.zeros((len(X), forest.n_trees), np.int32)
    for i, row in enumerate(np.asarray(X, np.float64).tolist()):
        for feature in model.derived:
            row.append(reference_value(feature, row))
        for tree, root in enumerate(forest.tree_starts[:-1]):
            node = root
            while forest.feature[node] != LEAF:
                goes_left = _goes_left(model, node, row[forest.feature[node]])
                node = root + (forest.left if goes_left else forest.right)[node]
            leaves[i, tree] = node - root
    return leaves


def _goes_left(model, node, x):
    forest = model.forest
    if np.isnan(x):
        return forest.missing_left[node]
    if model.is_category[forest.feature[node]]:
        return forest.missing_left[node] != (x in forest.levels_of(node))
    return x <= forest.threshold[node]


def reference_raw_scores(model, X, offset=0.0):
    """(rows, outputs) scores for encoded rows, summed in the order that the product promises."""
    forest = model.forest
    offset = np.asarray(offset, np.float64)
    scores = np.zeros((len(X), model.n_outputs))
    scores[:] = model.bias + (offset[:, None] if offset.ndim == 1 else offset)
    for tree, leaves in enumerate(reference_leaves(model, X).T):
        first = forest.tree_output[tree]
        values = forest.value[forest.tree_starts[tree] + leaves]
        scores[:, first : first + forest.leaf_width] += values
    return scores


def stumps_on(schema, derived, rows):
    """A model that tells apart all the values that each derived feature has in these rows."""
    blank = Model(schema, empty_forest(), np.zeros(1), derived=derived)
    features, trees = blank.with_derived(encode(schema, rows)).dense().T, []
    for feature in range(len(schema), len(features)):
        values = np.unique(features[feature][np.isfinite(features[feature])])
        for cut in [*values, *np.nextafter(values, -np.inf)]:
            arrays = (
                [feature, LEAF, LEAF],
                cut,
                False,
                [1, LEAF, LEAF],
                [2, LEAF, LEAF],
                [0, 0, 1.0],
            )
            trees.append(Tree(*map(np.array, arrays), cover=np.array([2.0, 1, 1])))
    return replace(blank, forest=forest_of(trees, range(len(trees) + 1), schema))
