from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from random_models import random_model

from quickset.data.schema import Column, Schema
from quickset.model.builder import ModelBuilder
from quickset.model.drawing import draw_tree
from quickset.model.inspection import traverse, tree_columns
from quickset.runtime.errors import ParameterError


def small_model(name="town", level="a"):
    builder = ModelBuilder(2, 1, feature_names=["age", name], categorical_features=[1])
    root = builder.add_split_node(builder.create_tree(5), None, 0, "age", 30.5, gain=8)
    young = builder.add_split_node(0, root, 0, name, [level, "b"], default_left=False)
    builder.add_leaf_node(0, root, 1, -1, cover=6)
    builder.add_leaf_node(0, young, 0, 2, cover=3)
    builder.add_leaf_node(0, young, 1, 0.25, cover=1)
    return builder.get_model()


def test_orders_of_traversal_and_skipping_a_subtree():
    model = small_model()
    assert [node.node for node in traverse(model, 0)] == [0, 1, 3, 4, 2]
    assert [node.depth for node in traverse(model, 0, "breadth")] == [0, 1, 1, 2, 2]
    for order in ("depth", "breadth"):
        visited = traverse(model, 0, order, descend=lambda split: split.column != "town")
        assert [node.node for node in visited] == [0, 1, 2]


def test_what_nodes_say():
    root, young, leaf, *_ = traverse(small_model(), 0)
    assert (root.column, root.threshold, root.gain, root.cover) == ("age", 30.5, 8, 10)
    assert (young.levels, young.threshold, young.missing_left) == (("a", "b"), None, False)
    assert (leaf.is_leaf, leaf.value, leaf.parent, young.is_leaf) == (True, 2, 1, False)


@pytest.mark.parametrize("arguments", [(1,), (-1,), (0.0,), (0, "sideways")])
def test_bad_requests_fail_at_once(arguments):
    with pytest.raises(ParameterError):
        traverse(small_model(), *arguments)


@pytest.mark.parametrize("seed", range(5))
def test_the_frame_agrees_with_traversal(seed):
    model = random_model(seed, n_iterations=2)
    frame = pd.DataFrame(tree_columns(model)).set_index(["tree", "node"])
    nodes = [node for tree in range(model.forest.n_trees) for node in traverse(model, tree)]
    assert len(nodes) == len(frame) == len(pl.DataFrame(tree_columns(model)))
    for node in nodes:
        row = frame.loc[node.tree, node.node]
        parent = -1 if node.parent is None else node.parent
        assert (row["depth"], row["parent"], row["cover"]) == (node.depth, parent, node.cover)
        if node.is_leaf:
            assert row.filter(like="value").tolist() == np.atleast_1d(node.value).tolist()
        else:
            assert (row["column"], row["condition"]) == (node.column, node.condition)


@pytest.mark.parametrize("shape", [{"max_depth": 0}, {"n_iterations": 0}])
def test_models_without_splits(shape):
    model = random_model(0, **shape)
    assert len(pd.DataFrame(tree_columns(model))) == model.forest.n_trees
    for tree in range(model.forest.n_trees):
        assert len(draw_tree(model, tree).text.splitlines()) == 2


@pytest.mark.parametrize(
    ("column", "threshold", "condition"),
    [
        (Column("c", "datetime", origin=1_704_067_200), 86400, "c <= 2024-01-02"),
        (Column("c", "datetime"), 1e300, "c <= 1e+300"),
        (Column("c", "boolean"), 0.5, "c is false"),
        (Column("c", origin=2**60), 1.5, f"c <= {2**60 + 1}"),
        (Column("c"), 20240101.5, "c <= 20240101.5"),
        (Column("c"), np.inf, "c is not missing"),
    ],
)
def test_conditions_are_in_the_columns_own_terms(column, threshold, condition):
    builder = ModelBuilder(1, 1)
    builder.add_split_node(builder.create_tree(3), None, 0, 0, threshold)
    for position in (0, 1):
        builder.add_leaf_node(0, 0, position, 0)
    model = replace(builder.get_model(), schema=Schema((column,)))
    assert next(traverse(model, 0)).condition == condition


def test_the_text_form():
    assert str(draw_tree(small_model())).splitlines() == [
        "Tree 0",
        "age <= 30.5  (#0, cover 10, gain 8)",
        "├─ yes: town in {'a', 'b'}  (#1, cover 4)",
        "│  ├─ yes: +2  (#3, cover 3)",
        "│  └─ no, missing: +0.25  (#4, cover 1)",
        "└─ no, missing: -1  (#2, cover 6)",
    ]
    assert len(draw_tree(small_model(), max_depth=1).text.splitlines()) == 4


def test_names_stay_text_in_the_picture(tmp_path):
    name = '<script>&"\x00\x1b\n'
    drawing = draw_tree(small_model(name, "</text><a>"))
    drawing.save(tmp_path / "tree.svg")
    picture = ElementTree.parse(tmp_path / "tree.svg").getroot()
    tags = {element.tag.partition("}")[2] for element in picture.iter()}
    assert tags == {"svg", "title", "rect", "text", "g", "path"}
    assert r"""<script>&"\x00\x1b\n in {'</text><a>', 'b'}""" in picture.itertext()
    assert drawing._repr_svg_() == drawing.svg
    with pytest.raises(ParameterError, match="svg"):
        drawing.save(tmp_path / "tree.png")
