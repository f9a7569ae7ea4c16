from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from quickset.explain.shap import contributions
from quickset.model.builder import ModelBuilder
from quickset.model.file import model_bytes, model_from_bytes
from quickset.model.prediction import label_codes, leaf_indices, predictions, raw_scores
from quickset.runtime.errors import ModelError, ParameterError


def add_stump(builder, feature, test, low, high, label=None, covers=(None, None), **options):
    tree = builder.create_tree(3, label)
    root = builder.add_split_node(tree, None, 0, feature, test, **options)
    builder.add_leaf_node(tree, root, 1, high, covers[1])
    builder.add_leaf_node(tree, root, 0, low, covers[0])


def test_an_infinite_gain_is_refused():
    builder = ModelBuilder(1, 1)
    with pytest.raises(ModelError, match="Tree 0, node 0: gain must be finite"):
        builder.add_split_node(builder.create_tree(3), None, None, 0, 0.5, gain=np.inf)


@pytest.mark.parametrize("default_left", [False, True])
def test_an_ordered_split_sends_its_own_value_left(default_left):
    builder = ModelBuilder(2, 1, base_score=10)
    add_stump(builder, 1, 0.1, -1, 1, default_left=default_left)
    model = model_from_bytes(model_bytes(builder.get_model()))
    x = [0.1, np.nextafter(0.1, 1), -np.inf, np.inf, np.nan]
    scores = raw_scores(model, np.column_stack([np.zeros(5), x]))
    assert scores.ravel().tolist() == [9, 11, 9, 11, 9 if default_left else 11]
    assert model.classes is None


def test_a_first_child_reserves_two_numbers_which_become_leaf_indices():
    builder = ModelBuilder(1, 1)
    tree = builder.create_tree(n_nodes=5)
    root = builder.add_split_node(tree, parent=None, position=7, feature_index=0, feature_value=0)
    right = builder.add_split_node(tree, root, 1, 0, 5)
    leaves = [builder.add_leaf_node(tree, *place, response=1) for place in [(2, 1), (0, 0), (2, 0)]]
    assert (root, right, leaves) == (0, 2, [4, 1, 3])
    assert leaf_indices(builder.get_model(), [[9], [-1], [3]]).ravel().tolist() == leaves


def test_a_label_means_its_class_in_any_order_of_creation():
    for order in set(permutations("aabbcc")):
        builder = ModelBuilder(1, 2, classes=["a", "b", "c"])
        for index, label in enumerate(order):
            value = ("abc".index(label) + 1) * (10 if label in order[:index] else 1)
            builder.add_leaf_node(builder.create_tree(1, label), None, 0, value)
        model = builder.get_model()
        assert model.forest.value.ravel().tolist() == [1, 2, 3, 10, 20, 30]
        assert model.forest.tree_output.tolist() == [0, 1, 2, 0, 1, 2]
    assert raw_scores(model, [[0]], n_iterations=1).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("label", [None, 0, 1])
def test_two_classes_share_one_score_and_zero_means_the_second(label):
    builder = ModelBuilder(1, 1, 2)
    add_stump(builder, 0, 0, -np.log(3), 0, label)
    model = builder.get_model()
    probabilities = predictions(model, raw_scores(model, [[0], [1]]))
    np.testing.assert_allclose(probabilities, [[0.75, 0.25], [0.5, 0.5]])
    assert label_codes(model, probabilities).tolist() == [0, 1]


@pytest.mark.parametrize("declared", [["town"], [0], {"town": ["c", "b", "a", 2]}])
@pytest.mark.parametrize("default_left", [False, True])
def test_category_splits_test_equality_or_membership(declared, default_left):
    builder = ModelBuilder(1, 2, feature_names=["town"], categorical_features=declared)
    add_stump(builder, "town", 2.0, 1, 0, default_left=default_left)
    add_stump(builder, 0, {"a", "c"}, 10, 0, default_left=default_left)
    frame = pd.DataFrame({"town": ["2", "a", "b", "c", "new", None]})
    scores = raw_scores(builder.get_model(), frame)
    assert scores.ravel().tolist() == [1, 10, 0, 10, 0, 11 * default_left]


@pytest.mark.parametrize(("covers", "expected"), [((None, None), [-2, 2]), ((3, 1), [-1, 1])])
def test_covers_set_the_expected_score_and_default_to_even(covers, expected):
    builder = ModelBuilder(1, 1)
    add_stump(builder, 0, 0, 0, 4, covers=covers)
    model = builder.get_model()
    assert contributions(model, [[0]]).tolist() == [expected]
    assert model.forest.cover[0] == sum(filter(None, covers))


def begun():
    """Tree 0 is whole. Tree 1, of five nodes, has its root and a leaf on the left."""
    builder = ModelBuilder(2, 2, categorical_features={1: ["a", "b"]})
    add_stump(builder, 0, 0, 1, 2)
    builder.add_leaf_node(1, builder.add_split_node(builder.create_tree(5), None, 0, 0, 0), 0, 1)
    return builder


def finish(builder, response=1.0, cover=None):
    split = builder.add_split_node(1, 0, 1, 0, 1)
    builder.add_leaf_node(1, split, 0, response, cover)
    builder.add_leaf_node(1, split, 1, 1, cover)
    return builder.get_model()


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("add_leaf_node", (1, 0, 0, 1), "Tree 1, node 0: it already has a left child"),
        ("add_leaf_node", (1, None, 0, 1), "Tree 1, node 0: the tree already has its root"),
        ("add_leaf_node", (1, 1, 0, 1), "Tree 1, node 1: it is a leaf"),
        ("add_leaf_node", (1, 2, 0, 1), "Tree 1, node 2: it has not been added"),
        ("add_leaf_node", (1, 99, 0, 1), "Tree 1, node 99: it has not been added"),
        ("add_leaf_node", (1, 0, 2, 1), "Tree 1, node 0: .* position"),
        ("add_leaf_node", (1, 0, 1, np.nan), "Tree 1, node 2: response"),
        ("add_leaf_node", (1, 0, 1, "1"), "Tree 1, node 2: response"),
        ("add_leaf_node", (2, None, 0, 1), "Tree 2 has not been created"),
        ("add_leaf_node", (-1, None, 0, 1), "Tree -1 has not been created"),
        ("add_split_node", (1, 0, 1, 2, 0), "Tree 1, node 2: there is no feature 2"),
        ("add_split_node", (1, 0, 1, -1, 0), "Tree 1, node 2: there is no feature -1"),
        ("add_split_node", (1, 0, 1, 0, np.nan), "Tree 1, node 2: feature_value"),
        ("add_split_node", (1, 0, 1, 0, [1, 2]), "Tree 1, node 2: feature_value"),
        ("add_split_node", (1, 0, 1, 1, "c"), "Tree 1, node 2: .* no level 'c'"),
        ("add_split_node", (1, 0, 1, 1, []), "Tree 1, node 2: .* at least one level"),
        ("add_split_node", (1, 0, 1, 0, 0, "left"), "Tree 1, node 2: default_left"),
        ("create_tree", (0,), "Tree 2: n_nodes"),
        ("create_tree", (1,), "Tree 2: the model already has"),
        ("create_tree", (1, 1), "Tree 2: class_label 1"),
        ("get_model", (), "Tree 1, node 0: .* right child was never added"),
    ],
)
def test_a_fault_is_named_and_changes_nothing(call, arguments, message):
    builder = begun()
    with pytest.raises(ModelError, match=message):
        getattr(builder, call)(*arguments)
    assert model_bytes(finish(builder)) == model_bytes(finish(begun()))


def test_faults_of_whole_trees_are_named():
    with pytest.raises(ModelError, match="Tree 1, node 1: it has no cover"):
        finish(begun(), cover=2)
    builder = begun()
    builder.add_leaf_node(1, 0, 1, 1)
    with pytest.raises(ModelError, match="Tree 1, node 3: it was never added"):
        builder.get_model()
    builder = ModelBuilder(1, 1)
    tree = builder.create_tree(2)
    with pytest.raises(ModelError, match="Tree 0, node 0: the root"):
        builder.get_model()
    with pytest.raises(ModelError, match="Tree 0, node 0: its two children do not fit"):
        builder.add_leaf_node(tree, builder.add_split_node(tree, None, 0, 0, 0), 0, 1)


@pytest.mark.parametrize(
    ("fault", "message"), [({"high": np.inf}, "value"), ({"high": 1, "covers": (1, -1)}, "cover")]
)
def test_errors_use_the_callers_tree_numbers(fault, message):
    builder = ModelBuilder(1, 1, 3)
    add_stump(builder, 0, 0, 1, label=2, **fault)
    add_stump(builder, 0, 0, 1, 1, 0)
    with pytest.raises(ModelError, match="Tree 2 was never created: class 1"):
        builder.get_model()
    for label in (None, 3):
        with pytest.raises(ModelError, match="Tree 2: class_label"):
            builder.create_tree(1, label)
    add_stump(builder, 0, 0, 1, 1, 1)
    with pytest.raises(ModelError, match=f"Tree 0, node 2: its {message}"):
        builder.get_model()


@pytest.mark.parametrize(
    "options",
    [
        {"n_features": 0},
        {"n_iterations": 10**9},
        {"n_classes": 1},
        {"feature_names": ["a"]},
        {"categorical_features": [2]},
        {"categorical_features": [False, True]},
        {"base_score": [1, 2]},
        {"link": "softmax"},
        {"classes": "ab"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        ModelBuilder(**{"n_features": 2, "n_iterations": 1} | options)
