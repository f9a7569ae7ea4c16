"""The TreeSHAP kernel: Shapley sums as integrals, with rows in vector lanes.

On the way to a leaf, let o be 1 if a row passes all the tests on a column, z the share of the
cover that does, and f(t) = z(1 - t) + ot. The leaf gives column i

    value * integral from 0 to 1 of g_i(t) * (product of f over the columns), g = (o - z) / f,

and gives a pair of columns half the same integral with g_i * g_j. With d columns on the path
these are polynomials of degree under d, which Gauss-Legendre on d / 2 points integrates exactly.

Going down an edge multiplies the product by a factor and raises one column's g by a rise. So
the edge credits that column with its rise times the sum of value * product over the leaves
below, and one walk does the whole tree. Factor and rise depend on a row only through whether it
passes, fails here, or had already failed on that column. No formula divides by z.
"""

from typing import Any

from quickset.explain.walk import (
    LANES,
    Steps,
    Trees,
    has_unseen_child,
    lanes_of,
    start_walk,
    step_down,
    step_up,
)
from quickset.model.forest import LEAF
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct
from quickset.runtime.jit.vectors import load, splat, store, where

FACTOR_PASSING, FACTOR_FAILING, RISE_PASSING, RISE_FAILING = range(4)
TERMS = 4


class Rules(Struct):
    """What integration needs to know about a forest."""

    share: Float64s  # (nodes): of the parent's cover
    n_points: Int64s  # (trees)
    first_point: Int64s  # (trees): where its rule starts in `points` and `weights`
    points: Float64s  # padded, like `weights`, so that a vector can be read at any rule
    weights: Float64s


class Scratch(Struct):
    """One thread's memory, for `width` rows at a time: a multiple of LANES, at most BLOCK."""

    width: int
    steps: Steps
    latest: Int64s  # (columns), zero between trees
    z: Float64s  # (depths)
    terms: Float64s  # (depths, points, TERMS)
    products: Float64s  # (depths, points, width)
    sums: Float64s  # (depths, points, width): value * product over the leaves seen below


@inline
def edge_terms(t: Any, z_before: float, z: float) -> tuple[Any, Any, Any, Any]:
    """The factors and rises, in the order of TERMS, at a point or a vector of points."""
    inverse_before = 1 / (z_before * (1 - t) + t)
    g_before, f = (1 - z_before) * inverse_before, z * (1 - t) + t
    factor_passing, factor_failing = f * inverse_before, z * (1 - t) * inverse_before
    return factor_passing, factor_failing, (1 - z) / f - g_before, -1 / (1 - t) - g_before


@inline
def _open_edge(scratch: Any, depth: int, points: Any, share: float, value: float) -> None:
    step, n_points, width = scratch.steps[depth], len(points), scratch.width
    terms = scratch.terms[depth * n_points * TERMS :]
    z_before = scratch.z[step.earlier]
    z = z_before * share
    scratch.z[depth] = z
    for point in range(n_points):
        at = point * TERMS
        terms[at], terms[at + 1], terms[at + 2], terms[at + 3] = edge_terms(
            points[point], z_before, z
        )
    products, sums, size = scratch.products, scratch.sums, n_points * width
    rows, rows_before = step.passing, scratch.steps[step.earlier].passing
    for first in range(0, width, LANES):
        passing, passed_before = lanes_of(rows, first), lanes_of(rows_before, first)
        for point in range(n_points):
            failing = where(passed_before, terms[point * TERMS + FACTOR_FAILING], share)
            factor = where(passing, terms[point * TERMS + FACTOR_PASSING], failing)
            at = depth * size + point * width + first
            product = load(products, at - size, LANES) * factor
            store(products, at, product)
            store(sums, at, product * value)


@inline
def _rise(terms: Any, point: int, passing: Any, passed_before: Any) -> Any:
    failing = where(passed_before, terms[point * TERMS + RISE_FAILING], 0.0)
    return where(passing, terms[point * TERMS + RISE_PASSING], failing)


@inline
def _close_edge(scratch: Any, depth: int, n_points: int, credits: Any) -> None:
    """Credit the edge's column, and leave rise * sum in the products for `_credit_pairs`."""
    step, width = scratch.steps[depth], scratch.width
    terms = scratch.terms[depth * n_points * TERMS :]
    products, sums, size = scratch.products, scratch.sums, n_points * width
    rows, rows_before = step.passing, scratch.steps[step.earlier].passing
    start = step.column * width
    for first in range(0, width, LANES):
        passing, passed_before = lanes_of(rows, first), lanes_of(rows_before, first)
        credit = load(credits, start + first, LANES)
        for point in range(n_points):
            at = depth * size + point * width + first
            below = load(sums, at, LANES)
            store(sums, at - size, load(sums, at - size, LANES) + below)
            part = below * _rise(terms, point, passing, passed_before)
            store(products, at, part)
            credit += part
        store(credits, start + first, credit)


@inline
def _credit_pairs(scratch: Any, depth: int, n_points: int, pairs: Any) -> None:
    """Credit the edge's column paired with that of each edge above it."""
    steps, products, width = scratch.steps, scratch.products, scratch.width
    column = steps[depth].column
    for above in range(1, depth):
        step = steps[above]
        if step.column == column:
            continue
        terms = scratch.terms[above * n_points * TERMS :]
        start = (column * len(scratch.latest) + step.column) * width
        rows, rows_before = step.passing, steps[step.earlier].passing
        for first in range(0, width, LANES):
            passing, passed_before = lanes_of(rows, first), lanes_of(rows_before, first)
            credit = load(pairs, start + first, LANES)
            for point in range(n_points):
                part = load(products, (depth * n_points + point) * width + first, LANES)
                credit += part * _rise(terms, point, passing, passed_before)
            store(pairs, start + first, credit)


@kernel
def credit_block(
    trees: Trees,
    rules: Rules,
    scratch: Scratch,
    n_trees: int,
    block: Float64s,
    credits: Float64s,
    pairs: Float64s,
) -> None:
    """Add the first trees' contributions for one block (features, BLOCK) of rows.

    `credits` is (outputs, columns, width). `pairs` is empty, or (outputs, columns, columns,
    width), and then an interaction value is the mean of cells [i, j] and [j, i].
    """
    steps, latest, width = scratch.steps, scratch.latest, scratch.width
    scratch.z[0] = 1.0
    for task in range(n_trees * trees.leaf_width):
        tree, part = divmod(task, trees.leaf_width)
        start = (trees.tree_output[tree] + part) * len(latest) * width
        n_points, first_point = rules.n_points[tree], rules.first_point[tree]
        points = rules.points[first_point : first_point + n_points]
        for at in range(0, n_points * width, LANES):
            store(scratch.products, at, splat(rules.weights[first_point + at // width], LANES))
        start_walk(trees, tree, steps)
        depth = 0
        while depth or has_unseen_child(trees, steps[0]):
            if has_unseen_child(trees, steps[depth]):
                depth += 1
                step_down(trees, steps, depth, latest, block)
                node = steps[depth].node
                is_leaf = trees.feature[node] == LEAF
                value = trees.value[node * trees.leaf_width + part] if is_leaf else 0.0
                _open_edge(scratch, depth, points, rules.share[node], value)
            else:
                _close_edge(scratch, depth, n_points, credits[start:])
                if len(pairs):
                    _credit_pairs(scratch, depth, n_points, pairs[start * len(latest) :])
                step_up(steps[depth], latest)
                depth -= 1
