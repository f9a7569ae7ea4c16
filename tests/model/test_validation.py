from dataclasses import replace

import numpy as np
import pytest
from random_models import random_model

from quickset.data.schema import Column, Schema
from quickset.model.derived import Arithmetic, Calendar, Lookup, Projection, TextScore
from quickset.model.forest import Forest, join_forests
from quickset.model.model import Calibration, Model, Roles
from quickset.model.validation import validate
from quickset.runtime.errors import ModelError
from quickset.runtime.limits import MAX_DEPTH

COLOUR = Column("colour", "category", ("red", "green", "blue"))


def tree(feature, left, right, set_sizes=None, set_levels=()):
    n = len(feature)
    return Forest(
        iteration_starts=np.array([0, 1]),
        tree_starts=np.array([0, n]),
        tree_output=np.zeros(1, np.int32),
        feature=np.array(feature, np.int32),
        threshold=np.zeros(n),
        missing_left=np.zeros(n, bool),
        left=np.array(left, np.int32),
        right=np.array(right, np.int32),
        value=np.zeros((n, 1)),
        cover=np.ones(n),
        rows=np.zeros(n, np.int64),
        gain=np.zeros(n),
        set_starts=np.cumsum([0, *(set_sizes or [0] * n)]),
        set_levels=np.array(set_levels, np.int32),
    )


def small_tree():
    return tree([0, 1, -1, -1, -1], [1, 3, -1, -1, -1], [2, 4, -1, -1, -1], [0, 2, 0, 0, 0], [0, 2])


def model_ending_with(last):
    forest = join_forests([small_tree(), last])
    return Model(Schema((Column("size"), COLOUR)), forest, np.zeros(1))


@pytest.mark.parametrize("seed", range(10))
def test_random_models_are_valid(seed):
    model = random_model(seed, calibrated=True, n_iterations=seed)
    assert validate(model) is None
    assert validate(model.head(min(seed, 1))) is None


@pytest.mark.parametrize(
    ("field", "index", "value", "message"),
    [
        ("left", 1, 0, "node 1: its left child does not come after it, which could make a cycle"),
        ("right", 1, 1, "node 1: its right child does not come after"),
        ("left", 0, 5, "node 0: its left child is not in the tree"),
        ("right", 0, -1, "node 0: its right child is not in the tree"),
        ("right", 0, 2**31 - 1, "node 0: its right child is not in the tree"),
        ("right", 0, 3, "node 3: it has more than one parent"),
        ("right", 1, 3, "node 3: it has more than one parent"),
        ("left", 2, 3, "node 2: it is a leaf but has a left child"),
        ("feature", 0, 2, "node 0: it tests feature 2, but there are 2"),
        ("feature", 0, -2, "node 0: it tests feature -2"),
        ("feature", 1, 0, "node 1: it lists levels but does not split a category"),
        ("threshold", 0, np.nan, "node 0: its threshold is NaN"),
        ("value", 3, np.nan, "node 3: its value is not finite"),
        ("value", 4, np.inf, "node 4: its value is not finite"),
        ("cover", 2, -1, "node 2: its cover"),
        ("rows", 2, -1, "node 2: its row count"),
        ("gain", 0, np.nan, "node 0: its gain"),
        ("set_levels", 1, 0, "node 1: its levels are not in ascending order"),
        ("set_levels", 1, 3, "node 1: it lists a level that its column does not have"),
        ("set_levels", 0, -1, "node 1: it lists a level that its column does not have"),
    ],
)
def test_a_faulty_node_is_named(field, index, value, message):
    last = small_tree()
    getattr(last, field)[index] = value
    with pytest.raises(ModelError, match=f"Tree 1, {message}"):
        validate(model_ending_with(last))


def test_an_unreachable_node_is_named():
    with pytest.raises(ModelError, match="Tree 1, node 3: it cannot be reached"):
        validate(model_ending_with(tree([0, -1, -1, -1], [1, -1, -1, -1], [2, -1, -1, -1])))


def test_depth_is_allowed_up_to_its_limit():
    def chain(depth):
        node = np.arange(2 * depth + 1)
        is_leaf = (node % 2 == 1) | (node == 2 * depth)
        return model_ending_with(tree(*np.where(is_leaf, -1, [0 * node, node + 1, node + 2])))

    validate(chain(MAX_DEPTH))
    with pytest.raises(ModelError, match="deeper than the limit"):
        validate(chain(MAX_DEPTH + 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tree_output": np.array([0, 1], np.int32)}, "Tree 1 adds to output 1"),
        ({"tree_starts": np.array([0, 0, 10])}, "Tree 0 has no nodes"),
        ({"tree_starts": np.array([0, 11, 10])}, "never decrease"),
        ({"iteration_starts": np.array([0, 1])}, "from 0 to 2"),
        ({"gain": np.zeros(9)}, "gain must hold 10 items"),
        ({"threshold": np.zeros(10, np.float32)}, "array of float64"),
        ({"value": np.zeros((10, 2))}, "A leaf must hold one value"),
    ],
)
def test_faulty_arrays_are_named(changes, message):
    model = model_ending_with(small_tree())
    with pytest.raises(ModelError, match=message):
        validate(replace(model, forest=replace(model.forest, **changes)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"link": "probit"}, "'probit' is unknown"),
        ({"intercept": np.array([np.nan])}, "intercept must be finite"),
        ({"intercept": np.zeros(1001)}, "1 to 1,000 outputs"),
        ({"prior_shift": np.zeros(2)}, "prior shift must hold 1"),
        ({"classes": np.arange(3), "link": "softmax"}, "3 classes needs the softmax link and 3"),
        ({"classes": np.ones(2), "link": "logit"}, "label appears twice"),
        ({"label_weights": np.ones(2)}, "Only a classifier"),
        ({"threshold": 1.5}, "from 0 to 1"),
        ({"derived": (Arithmetic((0, 9), "-"),)}, "must read earlier features"),
        ({"derived": (Arithmetic((0, 0), "%"),)}, "a known operator"),
        ({"derived": (Arithmetic((0, 1), "-"),)}, "cannot calculate with a category"),
        ({"derived": (Calendar((0,), 0, "day"),)}, "one column of dates"),
        ({"derived": (Projection((0,), np.zeros((2, 4))),)}, "a term for each column"),
        ({"derived": (TextScore((1,), np.zeros(4, np.int16)),)}, "one column of text"),
        ({"derived": (Lookup((1,), (0,), (3,), np.zeros(3), np.ones(2)),)}, "ascending keys"),
        ({"derived": (Lookup((1,), (0,), (3,), np.zeros(3)),)}, "must hold 4 numbers"),
        ({"calibration": Calibration(np.zeros(2), np.zeros(2))}, "ascending scores"),
        ({"schema": Schema((COLOUR, COLOUR))}, "'colour' appears twice"),
        ({"schema": Schema((Column("a", "text"), COLOUR))}, "unknown kind"),
        ({"schema": Schema((replace(COLOUR, levels=("a", "a")),))}, "lists a level twice"),
        ({"roles": Roles(weight=3)}, "weight column must be text"),
        ({"history": {"loss": np.zeros(2)}}, "history of 'loss' must hold 3"),
    ],
)
def test_faults_outside_the_trees_are_named(changes, message):
    with pytest.raises(ModelError, match=message):
        validate(replace(model_ending_with(small_tree()), **changes))
