"""Random valid models, rows that probe them, and a slow obvious predictor to compare with."""

import numpy as np

from quickset.data.schema import Column, Schema
from quickset.model.forest import LEAF, Forest, starts_of
from quickset.model.model import Calibration, Encoding, Model

LINKS = ("identity", "log", "logit", "softmax", "sorted")


def random_model(
    seed,
    *,
    link=None,
    n_numbers=4,
    n_categories=2,
    n_levels=12,
    n_encodings=None,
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
        Encoding(int(i), rng.normal(size=len(columns[i].levels) + 1))
        for i in (rng.choice(categories, n_encodings) if categories else ())
    )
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
        encodings=encodings,
        prior_shift=rng.normal(size=n_outputs) if classes is not None and seed % 2 else None,
        calibration=calibration,
    )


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
        for encoding in model.encodings:
            code = row[encoding.column]
            row.append(encoding.values[-1 if np.isnan(code) else int(code)])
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
