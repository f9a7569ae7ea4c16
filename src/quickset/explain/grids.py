"""The values at which partial dependence is worked out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.schema import Column, Schema
from quickset.data.schema.conversion import Unseen
from quickset.data.schema.encoding import encode
from quickset.runtime.errors import ParameterError

TAIL = 0.01  # left out at each end, so that one outlier does not flatten a plot


@dataclass(frozen=True)
class Axis:
    codes: np.ndarray  # encoded, for the trees
    labels: np.ndarray  # for people
    shares: np.ndarray


def natural_axis(column: Column, codes: np.ndarray, weights: np.ndarray, n_points: int) -> Axis:
    """A category's commonest levels; otherwise every value that occurs, or quantiles of them."""
    if column.kind == "category":
        slots = np.nan_to_num(codes, nan=len(column.levels) + 1).astype(np.intp)
        totals = np.bincount(slots, weights, len(column.levels) + 2)
        candidates = np.arange(len(column.levels))
        if totals[-1]:
            candidates = np.append(candidates, len(totals) - 1)
        kept = np.sort(candidates[np.argsort(-totals[candidates], kind="stable")[:n_points]])
        points = np.where(kept < len(column.levels), kept, np.nan)
    else:
        finite = np.isfinite(codes)
        points = np.unique(codes[finite])
        if len(points) > n_points:
            ranks = np.linspace(TAIL, 1 - TAIL, n_points)
            points = np.unique(
                np.quantile(codes[finite], ranks, method="inverted_cdf", weights=weights[finite])
            )
    points = points if len(points) else np.array([np.nan])
    return Axis(points, labels_of(column, points), _shares(column, codes, weights, points))


def chosen_axis(column: Column, codes: np.ndarray, weights: np.ndarray, values: Any) -> Axis:
    given = np.asarray(values, object if isinstance(values, Sequence) else None)
    if given.ndim != 1 or not len(given):
        raise ParameterError(f"The grid for {column.name!r} must be a list of values.", "grid")
    unseen: Unseen = {}
    points = encode(Schema((column,), named=False), given[:, None], unseen).dense()[:, 0]
    if any(unseen.values()):
        raise ParameterError(
            f"The grid for {column.name!r} holds a level that the model has not seen.", "grid"
        )
    return Axis(points, labels_of(column, points), _shares(column, codes, weights, points))


def labels_of(column: Column, points: np.ndarray) -> np.ndarray:
    present = np.isfinite(points)
    if column.kind == "category":
        return np.array([None if np.isnan(p) else column.levels[int(p)] for p in points], object)
    if column.kind == "datetime":
        elapsed = np.round(points * 1e6).astype("timedelta64[us]")
        return np.datetime64(int(column.origin), "s") + elapsed
    if column.kind == "boolean" and present.all():
        return points.astype(bool)
    if column.origin and present.all():
        return np.array([column.origin + int(point) for point in points])
    return points + column.origin


def _shares(
    column: Column, codes: np.ndarray, weights: np.ndarray, points: np.ndarray
) -> np.ndarray:
    shares = np.where(np.isnan(points), weights[np.isnan(codes)].sum(), 0.0)
    order = np.argsort(points)[: np.count_nonzero(~np.isnan(points))]
    if not len(order):
        return shares
    ascending = points[order]
    counted = np.isin(codes, ascending) if column.kind == "category" else ~np.isnan(codes)
    nearest = np.searchsorted(ascending[:-1] / 2 + ascending[1:] / 2, codes[counted])
    return shares + np.bincount(order[nearest], weights[counted], len(points))
