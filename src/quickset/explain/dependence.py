"""Partial dependence on one or two columns, and how strongly pairs of columns interact."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.explain.columns import narrowed, require_count, sample_rows
from quickset.explain.grids import Axis, chosen_axis, natural_axis
from quickset.explain.importance import relative_importance
from quickset.explain.pair_effects import effects_by_output
from quickset.explain.scored_effects import effects_by_scoring
from quickset.explain.walk import BLOCK, in_blocks
from quickset.model.model import Model
from quickset.model.prediction import add_trees, predictions, row_offsets
from quickset.runtime.errors import ParameterError, listing
from quickset.runtime.threads import thread_count

SCALES = ("raw", "response")
BATCH_VALUES = 2**22
DEFAULT_PAIRED_COLUMNS = 30
MAX_PAIR_VALUES = 2**26
MAX_GRID_POINTS = 2**20
NOISE = 1e-10  # of the largest effect


@dataclass(frozen=True)
class Dependence:
    """The mean prediction when one or two columns are set to each point of a grid."""

    columns: tuple[str, ...]
    kinds: tuple[str, ...]  # number, boolean, datetime or category
    grids: tuple[np.ndarray, ...]  # for each column, values as a user would write them
    shares: tuple[np.ndarray, ...]  # for each column, the weight of the data at or nearest each
    values: np.ndarray  # (points[, points of the second column][, outputs])
    scale: str


@dataclass(frozen=True)
class Interactions:
    """Pairs of columns, the largest `strength` first. Purely additive pairs are left out."""

    pairs: list[tuple[str, str]]
    h: np.ndarray  # Friedman's H: `strength` over the spread of the pair's whole joint effect
    strength: np.ndarray  # root mean square of the part that is not additive, in raw score


def partial_dependence(
    model: Model,
    X: Any,
    columns: Any,
    *,
    scale: str = "raw",
    n_points: int | None = None,
    grid: Mapping[Any, Sequence[Any]] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    max_rows: int = 1000,
    n_iterations: int | None = None,
    n_jobs: int | None = None,
) -> Dependence:
    """`columns` is one name or position, or two. Without an offset or exposure, none is added."""
    if scale not in SCALES:
        raise ParameterError(f"scale must be one of {listing(SCALES)}, not {scale!r}.", "scale")
    indices = _column_indices(model, columns)
    if len(indices) not in (1, 2):
        raise ParameterError(f"Give one column or two, not {len(indices)}.", "columns")
    matrix = encode(model.schema, X)
    rows, weights = sample_rows(len(matrix), sample_weight, max_rows)
    axes = _axes(model, matrix.take(rows), weights, indices, n_points, {} if grid is None else grid)
    start = np.tile(model.bias, (len(rows), 1))
    if offset is not None or exposure is not None:
        offsets: Any = row_offsets(model, len(matrix), offset, exposure)
        start += offsets[rows].reshape(len(rows), -1)
    narrow, used = narrowed(model)
    narrow, sample = narrow.head(n_iterations), matrix.select(rows, used)
    points = np.stack(np.meshgrid(*(axis.codes for axis in axes), indexing="ij"), axis=-1)
    settings = points.reshape(-1, len(axes))
    batch, means = max(1, BATCH_VALUES // max(len(rows) * len(narrow.is_category), start.size)), []
    for part in np.split(settings, range(batch, len(settings), batch)):
        copies = sample.take(np.tile(np.arange(len(rows)), len(part)))
        scores = np.tile(start, (len(part), 1))
        for index, codes in zip(indices, part.T, strict=True):
            for place in np.flatnonzero(used == index).tolist():
                copies.block[:, place] = np.repeat(codes, len(rows))
                if place in copies.texts:
                    levels = np.array([*model.schema.columns[index].levels, None], object)
                    known = np.nan_to_num(copies.block[:, place], nan=-1).astype(np.intp)
                    copies.texts[place][:] = levels[known]
        add_trees(narrow, narrow.with_derived(copies), scores, n_jobs)
        if scale == "response":
            scores = predictions(model, scores).reshape(len(scores), -1)
            scores = scores[:, -1:] if model.n_outputs == 1 else scores
        means.append((scores.reshape(len(part), len(rows), -1) * weights[:, None]).sum(axis=1))
    values = np.concatenate(means).reshape(*points.shape[:-1], -1)
    return Dependence(
        columns=tuple(model.schema.names[index] for index in indices),
        kinds=tuple(model.schema.columns[index].kind for index in indices),
        grids=tuple(axis.labels for axis in axes),
        shares=tuple(axis.shares for axis in axes),
        values=values[..., 0] if model.n_outputs == 1 else values,
        scale=scale,
    )


def _column_indices(model: Model, columns: Any) -> list[int]:
    given = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
    indices = [model.schema.position(column, "columns") for column in given]
    if len(set(indices)) < len(indices):
        raise ParameterError("columns names the same column twice.", "columns")
    return indices


def _axes(
    model: Model,
    sample: Matrix,
    weights: np.ndarray,
    indices: list[int],
    n_points: int | None,
    grid: Mapping[Any, Sequence[Any]],
) -> list[Axis]:
    n_points = (50 if len(indices) == 1 else 20) if n_points is None else n_points
    require_count(n_points, "n_points", 2)
    if not isinstance(grid, Mapping):
        raise ParameterError("grid must map each column to its list of values.", "grid")
    given = {model.schema.position(column, "grid"): values for column, values in grid.items()}
    for index in given.keys() - set(indices):
        name = model.schema.names[index]
        raise ParameterError(f"grid has values for {name!r}, which is not in columns.", "grid")
    axes = []
    for index in indices:
        column, codes = model.schema.columns[index], sample.column(index).astype(np.float64)
        if index in given:
            axes.append(chosen_axis(column, codes, weights, given[index]))
        else:
            axes.append(natural_axis(column, codes, weights, n_points))
    if np.prod([len(axis.codes) for axis in axes]) > MAX_GRID_POINTS:
        raise ParameterError(f"A grid can have at most {MAX_GRID_POINTS:,} points.", "grid")
    return axes


def interaction_strength(
    model: Model,
    X: Any,
    columns: Any = None,
    *,
    sample_weight: Any = None,
    max_rows: int = 500,
    n_iterations: int | None = None,
    n_jobs: int | None = None,
) -> Interactions:
    """Every pair among `columns`, by default the 30 most important. Outputs are pooled."""
    matrix = encode(model.schema, X)
    rows, weights = sample_rows(len(matrix), sample_weight, max_rows)
    narrow, used = narrowed(model)
    narrow = narrow.head(n_iterations)
    if columns is None:
        ranked = np.argsort(-relative_importance(narrow), kind="stable")
        chosen = np.sort(ranked[:DEFAULT_PAIRED_COLUMNS])
    else:
        chosen = np.flatnonzero(np.isin(used, _column_indices(model, columns)))
    if len(chosen) ** 2 // 2 * max(len(rows), BLOCK) > MAX_PAIR_VALUES:
        raise ParameterError(
            f"The pairs of {len(chosen):,} columns on {len(rows):,} rows pass the limit of "
            f"{MAX_PAIR_VALUES:,} values. Give fewer columns or a smaller max_rows.",
            "columns",
        )
    sample, n_threads = matrix.select(rows, used), thread_count(n_jobs)
    if narrow.sources.is_joint.any():
        effects = effects_by_scoring(narrow, sample, weights, chosen, n_jobs)
    else:
        blocks = in_blocks(narrow.with_derived(sample).dense())
        weights = np.pad(weights, (0, -len(rows) % BLOCK))
        effects = effects_by_output(narrow, blocks, weights, chosen, n_threads)
    high, low = np.tril_indices(len(chosen), -1)
    variances = np.zeros((2, len(high)))
    for single, extra in effects:
        for variance, effect in zip(
            variances, (extra, extra + single[high] + single[low]), strict=True
        ):
            centred = effect - (effect * weights).sum(axis=1, keepdims=True)
            variance += (centred**2 * weights).sum(axis=1)
    strength, joint = np.sqrt(variances)
    order = np.argsort(-strength, kind="stable")
    noise = NOISE * max(joint.max(initial=0), np.abs(narrow.forest.value).max(initial=0))
    order = order[strength[order] > noise]
    names = [narrow.schema.names[index] for index in chosen]
    return Interactions(
        pairs=[(names[low[pair]], names[high[pair]]) for pair in order],
        h=strength[order] / np.maximum(joint[order], noise),
        strength=strength[order],
    )
