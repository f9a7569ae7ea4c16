"""Everything that must hold before a model reaches kernels, which do not check bounds."""

from collections.abc import Callable
from itertools import islice
from typing import Any, get_args, get_type_hints

import numpy as np

from quickset.data.binning.counts import ColumnCounts
from quickset.data.frames.spelling import GROUP_MARKS, Spelling
from quickset.data.layout import Layout
from quickset.data.schema import Column, Kind, Schema
from quickset.model.derived.checks import check_derived
from quickset.model.forest import FOREST_DTYPES, LEAF, NODE_FIELDS, Forest, splits_by_depth
from quickset.model.model import Model
from quickset.objectives.links import LinkName
from quickset.runtime.errors import ModelError
from quickset.runtime.limits import MAX_CLASSES, MAX_COLUMNS, MAX_DEPTH, MAX_LEVELS, MAX_ROUNDS

MAX_NODES = 2**31 - 1
_KINDS = get_args(Kind)


def validate(model: Model) -> None:
    """Raise a ModelError that names the first fault."""
    _check_schema(model.schema)
    _check_outputs(model)
    check_derived(model.derived, model.schema)
    _check_sizes(model.forest, model.n_outputs)
    _check_children(model.forest)
    _check_depth(model.forest)
    _check_nodes(model)
    _check_sets(model)
    _check_scoring_rules(model)
    _check_records(model)
    _check_objective(model)


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise ModelError(message)


def _require_array(array: Any, name: str, dtype: Any, ndim: int = 1) -> None:
    is_typed = isinstance(array, np.ndarray) and array.dtype == dtype
    if not (is_typed and array.ndim == ndim and array.flags.c_contiguous):
        raise ModelError(
            f"The model's {name} must be a contiguous {ndim}-D array of {np.dtype(dtype).name}."
        )


def _require_numbers(array: Any, name: str, length: int | None = None) -> None:
    _require_array(array, name, np.float64)
    _require(length in (None, len(array)), f"The model's {name} must hold {length} numbers.")
    _require(np.isfinite(array).all(), f"The model's {name} must be finite.")


def _check_schema(schema: Schema) -> None:
    _require(
        1 <= len(schema) <= MAX_COLUMNS,
        f"A model must have 1 to {MAX_COLUMNS:,} columns, not {len(schema):,}.",
    )
    flags = schema.named, schema.refuses_sparse, schema.numbered, schema.rounds_integers
    _require(
        all(isinstance(flag, bool) for flag in flags), "The schema's flags must be true or false."
    )
    names = set()
    for column in schema.columns:
        _check_column(column)
        _require(column.name not in names, f"Column {column.name!r} appears twice.")
        names.add(column.name)
    for spelling in {id(column.spelling): column.spelling for column in schema.columns}.values():
        _check_spelling(spelling)
    if schema.layout is not None:
        for name, kind in get_type_hints(Layout).items():
            value = getattr(schema.layout, name)
            values, kind = (value, str) if name == "names" else ([value], kind)
            _require(all(isinstance(x, kind) for x in values), f"The layout's {name} is not valid.")


def _check_spelling(spelling: Spelling) -> None:
    texts = *spelling.missing, spelling.decimal, spelling.unit, spelling.date_format
    _require(
        all(isinstance(text, str) for text in texts)
        and spelling.decimal in GROUP_MARKS
        and isinstance(spelling.is_clock, bool)
        and type(spelling.first_year) is int
        and 1 <= spelling.first_year <= 9900,
        f"A column's spelling is not valid: {spelling}.",
    )


def _check_column(column: Column) -> None:
    fault = None
    if not isinstance(column.name, str):
        fault = "needs text as its name"
    elif column.kind not in _KINDS:
        fault = f"has the unknown kind {column.kind!r}"
    elif not isinstance(column.origin, int | np.integer) or not -(2**63) <= column.origin < 2**64:
        fault = "needs a 64-bit whole number as its origin"
    elif not {type(column.codes_unseen), type(column.forgot_levels)} <= {bool, np.bool_}:
        fault = "needs true or false for codes_unseen and forgot_levels"
    elif column.is_text is not False and (column.is_text, column.kind) != (True, "category"):
        fault = "can be text only if it is a category"
    elif type(column.rare_mask) is not int or not 0 <= column.rare_mask < 2**32:
        fault = "needs a 32-bit mask for its rare levels"
    elif column.kind != "category":
        fault = "has levels but is no category" if column.levels or column.codes_unseen else None
    elif len(column.levels) > MAX_LEVELS:
        fault = f"has {len(column.levels):,} levels; the limit is {MAX_LEVELS:,}"
    elif not all(isinstance(level, str) for level in column.levels):
        fault = "has a level that is not text"
    elif len(set(column.levels)) < len(column.levels):
        fault = "lists a level twice"
    if fault:
        raise ModelError(f"Column {column.name!r} {fault}.")


def _check_outputs(model: Model) -> None:
    _require_numbers(model.intercept, "intercept")
    outputs, classes = model.n_outputs, model.classes
    _require(
        1 <= outputs <= MAX_CLASSES,
        f"A model must have 1 to {MAX_CLASSES:,} outputs, not {outputs:,}.",
    )
    _require(model.link in get_args(LinkName), f"The link {model.link!r} is unknown.")
    if model.prior_shift is not None:
        _require_numbers(model.prior_shift, "prior shift", outputs)
    names = model.target_names
    _require(
        all(isinstance(name, str) for name in names)
        and (not names or (classes is None and len(set(names)) == len(names) == outputs > 1)),
        "A model of several targets needs a different name for each output, and no classes.",
    )
    if classes is None:
        _require(model.label_weights is None, "Only a classifier can have label weights.")
        return
    _require(
        isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) >= 2,
        "A classifier's classes must be a 1-D array of at least two labels.",
    )
    link, needed = ("logit", 1) if len(classes) == 2 else ("softmax", len(classes))
    if model.link == "ordinal" and len(classes) > 2:
        link, needed = "ordinal", len(classes) - 1
    _require(
        (model.link, outputs) == (link, needed),
        f"A model of {len(classes):,} classes needs the {link} link and {needed:,} output(s), "
        f"not {model.link} and {outputs:,}.",
    )
    _require(len(set(classes.tolist())) == len(classes), "A class label appears twice.")


def _check_sizes(forest: Forest, n_outputs: int) -> None:
    for name, dtype in FOREST_DTYPES.items():
        _require_array(getattr(forest, name), name, dtype, 2 if name == "value" else 1)
    n_nodes = len(forest.feature)
    _require(n_nodes <= MAX_NODES, f"A model can have at most {MAX_NODES:,} nodes.")
    lengths = dict.fromkeys(NODE_FIELDS, n_nodes)
    lengths |= {"tree_starts": forest.n_trees + 1, "set_starts": n_nodes + 1}
    for name, length in lengths.items():
        _require(
            len(getattr(forest, name)) == length, f"The model's {name} must hold {length:,} items."
        )
    ends = {
        "iteration_starts": forest.n_trees,
        "tree_starts": n_nodes,
        "set_starts": len(forest.set_levels),
    }
    for name, end in ends.items():
        starts = getattr(forest, name)
        _require(
            len(starts) and starts[0] == 0 and starts[-1] == end,
            f"The model's {name} must run from 0 to {end:,}.",
        )
        _require((starts[1:] >= starts[:-1]).all(), f"The model's {name} must never decrease.")
    _require(
        forest.n_iterations <= MAX_ROUNDS, f"A model can have at most {MAX_ROUNDS:,} iterations."
    )
    width = forest.leaf_width
    _require(
        width in (1, n_outputs), f"A leaf must hold one value or {n_outputs:,}, not {width:,}."
    )
    for tree in np.flatnonzero(np.diff(forest.tree_starts) == 0)[:1]:
        raise ModelError(f"Tree {tree} has no nodes.")
    outside = (forest.tree_output < 0) | (forest.tree_output > n_outputs - width)
    for tree in np.flatnonzero(outside)[:1]:
        raise ModelError(
            f"Tree {tree} adds to output {forest.tree_output[tree]}, "
            f"but the model has {n_outputs:,} output(s)."
        )


def _refuse(forest: Forest, faulty: np.ndarray, fault: str | Callable[[int], str]) -> None:
    """`faulty` is a mask over all nodes, or node numbers."""
    nodes = faulty.nonzero()[0] if faulty.dtype == bool else faulty
    if len(nodes):
        node = int(nodes[0])
        tree = np.searchsorted(forest.tree_starts, node, "right") - 1
        text = fault(node) if callable(fault) else fault
        raise ModelError(f"Tree {tree}, node {node - forest.tree_starts[tree]}: {text}.")


def _check_children(forest: Forest) -> None:
    """Children after their parent and one parent each: together these make a tree."""
    firsts, sizes = forest.tree_starts[:-1], np.diff(forest.tree_starts)
    roots = np.repeat(firsts.astype(np.int32), sizes)
    position = np.arange(len(roots), dtype=np.int32)
    position -= roots
    is_split = forest.feature != LEAF
    reached = position == 0
    for side, child in (("left", forest.left), ("right", forest.right)):
        _refuse(forest, ~is_split & (child != LEAF), f"it is a leaf but has a {side} child")
        if (np.maximum.reduceat(child, firsts) >= sizes).any() or (is_split & (child < 0)).any():
            outside = (child < 0) | (child >= np.repeat(sizes, sizes))
            _refuse(forest, is_split & outside, f"its {side} child is not in the tree")
        _refuse(
            forest,
            is_split & (child <= position),
            f"its {side} child does not come after it, which could make a cycle",
        )
        reached[np.add(roots, child * is_split, dtype=np.intp)] = True
    if not reached.all() or 2 * np.count_nonzero(is_split) + forest.n_trees != len(roots):
        children = [(roots + child)[is_split] for child in (forest.left, forest.right)]
        _refuse(forest, np.bincount(np.concatenate(children)) > 1, "it has more than one parent")
        _refuse(forest, ~reached, "it cannot be reached from the root")


def _check_depth(forest: Forest) -> None:
    if np.diff(forest.tree_starts).max(initial=0) > 2 * MAX_DEPTH:
        for _, left, _ in islice(splits_by_depth(forest), MAX_DEPTH, None):
            _refuse(forest, left, f"it is deeper than the limit of {MAX_DEPTH:,}")


def _check_nodes(model: Model) -> None:
    forest, n_features = model.forest, len(model.is_category)
    _refuse(
        forest,
        (forest.feature < LEAF) | (forest.feature >= n_features),
        lambda node: f"it tests feature {forest.feature[node]}, but there are {n_features:,}",
    )
    unordered = np.flatnonzero(np.isnan(forest.threshold) & (forest.feature != LEAF))
    unordered = unordered[~model.is_category[forest.feature[unordered]]]
    _refuse(forest, unordered, "its threshold is NaN")
    _refuse(forest, forest.missing_left.view(np.uint8) > 1, "its missing direction is not 0 or 1")
    infinite = np.flatnonzero(~np.isfinite(forest.value)) // forest.leaf_width
    _refuse(forest, infinite, "its value is not finite")
    usable_cover = np.isfinite(forest.cover) & (forest.cover >= 0)
    _refuse(forest, ~usable_cover, "its cover is negative or not finite")
    _refuse(forest, forest.rows < 0, "its row count is negative")
    _refuse(forest, np.isnan(forest.gain), "its gain is NaN")


def _check_sets(model: Model) -> None:
    forest, levels = model.forest, model.forest.set_levels
    if not len(levels):
        return
    nodes = np.flatnonzero(np.diff(forest.set_starts))
    features, starts = forest.feature[nodes], forest.set_starts[nodes]
    misplaced = (features == LEAF) | ~model.is_category[features]
    _refuse(forest, nodes[misplaced], "it lists levels but does not split a category")
    falls = np.append(False, levels[1:] <= levels[:-1])
    falls[starts] = False
    owners = np.searchsorted(starts, np.flatnonzero(falls), "right") - 1
    _refuse(forest, nodes[owners], "its levels are not in ascending order")
    n_codes = np.array([len(c.levels) + c.codes_unseen for c in model.schema.columns])
    highest = levels[forest.set_starts[nodes + 1] - 1]
    unknown = (levels[starts] < 0) | (highest >= n_codes[features])
    _refuse(forest, nodes[unknown], "it lists a level that its column does not have")


def _check_scoring_rules(model: Model) -> None:
    if model.calibration is not None:
        knots, calibrated = model.calibration.scores, model.calibration.calibrated
        _require_numbers(knots, "calibration scores")
        _require_numbers(calibrated, "calibrated scores", len(knots))
        _require(
            len(knots)
            and (knots[1:] > knots[:-1]).all()
            and (calibrated[1:] >= calibrated[:-1]).all(),
            "The calibration needs ascending scores and values that never decrease.",
        )
    _require(
        isinstance(model.threshold, int | float | np.floating) and 0 <= model.threshold <= 1,
        f"The decision threshold must be from 0 to 1, not {model.threshold!r}.",
    )
    if model.label_weights is not None and model.classes is not None:
        _require_numbers(model.label_weights, "label weights", len(model.classes))
        _require((model.label_weights >= 0).all(), "The label weights must not be negative.")
    if model.residual_quantiles is not None:
        _require_numbers(model.residual_quantiles, "residual quantiles")
    _require(isinstance(model.needs_offset, bool | np.bool_), "needs_offset must be true or false.")


def _check_objective(model: Model) -> None:
    for name, values in model.learnt.items():
        _require_numbers(values, f"learnt {name}")
        _require(len(values), f"The learnt {name} must not be empty.")
    try:
        model.objective  # noqa: B018 - making it checks what the model records of its loss
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(f"The model's loss is malformed ({error}).") from None


def _check_counts(counts: ColumnCounts, n_levels: list[int]) -> None:
    like, problem = ColumnCounts.blank(0, n_levels), "The profile does not suit the model."
    for name in ("edges", "counts", "level_starts", "level_counts"):
        own, wanted = getattr(counts, name), getattr(like, name)
        _require((own.dtype, own.shape) == (wanted.dtype, wanted.shape), problem)
    _require(np.array_equal(counts.level_starts, like.level_starts), problem)
    _require(isinstance(counts.n_rows, int) and counts.n_rows > 0, problem)
    _require((counts.missing_counts() >= 0).all(), problem)
    _require((counts.counts >= 0).all() and (counts.level_counts >= 0).all(), problem)
    _require((counts.edges[:, 1:] >= counts.edges[:, :-1]).all(), problem)


def _check_records(model: Model) -> None:
    for role, given in vars(model.roles).items():
        for name in given if role == "ignored" else [given]:
            _require(isinstance(name, str | None), f"The name of the {role} column must be text.")
    for name in ("params", "chosen", "history"):
        record = getattr(model, name)
        _require(
            isinstance(record, dict) and all(isinstance(key, str) for key in record),
            f"The model's {name} must be a dictionary with text keys.",
        )
    if model.held_out_value is not None:
        _require_numbers(model.held_out_value, "held-out values", len(model.schema))
    if model.profile is not None:
        _check_counts(model.profile.columns, [len(each.levels) for each in model.schema.columns])
        _check_counts(model.profile.scores, [0] * model.n_outputs)
    length = model.forest.n_iterations + 1
    for name, values in model.history.items():
        _require(
            isinstance(values, np.ndarray)
            and values.dtype.kind in "fi"
            and values.shape == (length,),
            f"The history of {name!r} must hold {length:,} numbers.",
        )
