"""Backward selection: drop the columns of least held-out value, fit again, and so on.

Folds rank the columns. Other rows measure the loss, since the rows that chose the columns would
flatter every small set of them.
"""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.rows.source import InMemory
from quickset.data.targets import Targets
from quickset.distributed import is_lazy
from quickset.engine.backend import VALIDATE
from quickset.estimators.base import QuicksetEstimator
from quickset.estimators.fitting import validation_rows
from quickset.estimators.named_columns import column_names, split_off
from quickset.explain.columns import require_count
from quickset.explain.on_rows import permutation_importance
from quickset.model.model import Model
from quickset.model.prediction import raw_scores
from quickset.runtime.communicator import ALONE
from quickset.runtime.errors import ParameterError
from quickset.training.fitting import cross_validate
from quickset.training.parameters import Settings
from quickset.training.rows.dataset import Dataset, prepare
from quickset.training.rows.folds import default_roles, holding_out, make_folds, training_only

N_FOLDS, JUDGING_SHARE = 3, 0.25


@dataclass(frozen=True)
class Step:
    columns: list[str]  # in the table's order
    loss: float  # the mean, on the judging rows
    error: float  # the standard error of its difference from the least loss of any step


@dataclass(frozen=True)
class Selection:
    steps: list[Step]  # from all the columns to the fewest

    @property
    def columns(self) -> list[str]:
        """The fewest whose loss is within one standard error of the least."""
        least = min(step.loss for step in self.steps)
        return [step for step in self.steps if step.loss <= least + step.error][-1].columns

    def __str__(self) -> str:
        lines = [f"{'Columns':>7}  {'Loss':>10}  {'Error':>8}  Dropped"]
        for before, step in zip([self.steps[0], *self.steps], self.steps, strict=False):
            kept, mark = set(step.columns), "*" if step.columns is self.columns else " "
            dropped = ", ".join(name for name in before.columns if name not in kept)
            lines.append(f"{len(kept):>7}{mark} {step.loss:>10.5g}  {step.error:>8.2g}  {dropped}")
        return "\n".join(line.rstrip() for line in lines)


def select_columns(
    estimator: QuicksetEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    exposure: Any = None,
    groups: Any = None,
    times: Any = None,
    eval_set: Any = None,
    step: float = 0.2,
    min_columns: int = 1,
) -> Selection:
    """Drop columns step by step, by their held-out value, and measure the loss at each size.

    The estimator gives the parameters, and is not changed. `step` is a share of the columns that
    are left, or a whole number of them. The other arguments are those of `fit`.
    """
    require_count(min_columns, "min_columns")
    if not (isinstance(step, Real) and (step >= 1 if isinstance(step, Integral) else 0 < step < 1)):
        message = f"step must be a share between 0 and 1, or a whole number; got {step!r}."
        raise ParameterError(message, "step")
    if getattr(estimator, "_task", None) not in ("regression", "classification"):
        message = f"Expected a Quickset classifier or regressor, not {type(estimator).__name__}."
        raise ParameterError(message, "estimator")
    settings, targets = (
        estimator._settings(),
        Targets(y, sample_weight, offset, exposure, groups, times),
    )
    sets = [(X, targets), *validation_rows(eval_set)]
    if len(sets) > 2 or any(is_lazy(rows) for rows, _ in sets):
        raise ParameterError("select_columns takes rows in memory, and at most one eval_set.")
    training, *held = (InMemory(*split_off(*rows, column_names(targets))) for rows in sets)
    data = prepare(training, settings, *held)
    return _selected(data, settings, step, min_columns)


def _selected(data: Dataset, settings: Settings, step: Any, min_columns: int) -> Selection:
    roles, seed = default_roles(data), settings.random_state or 0
    if len(data) == data.n_train:
        roles = holding_out(data, JUDGING_SHARE, seed, roles)
    folds = make_folds(data, N_FOLDS, seed, training_only(roles))
    kept, sizes, losses = np.arange(len(data.schema)), [], []
    while True:
        own = _with_only(data, kept)
        models = cross_validate(own, settings, folds).models
        features, targets = _validation(own, roles)
        losses.append(np.mean([_losses(m, features, targets, settings) for m in models], axis=0))
        sizes.append([data.schema.names[place] for place in kept])
        if len(kept) <= min_columns:
            break
        value = np.sum(
            [_value(m, *_validation(own, f), settings) for m, f in zip(models, folds, strict=True)],
            axis=0,
        )
        count = int(step) if isinstance(step, Integral) else max(1, int(step * len(kept)))
        ranked = kept[np.argsort(-value[kept], kind="stable")]
        kept = np.sort(ranked[: max(min_columns, len(kept) - count)])
    weight = np.ones(len(targets)) if targets.weight is None else targets.weight
    means = [float(np.average(each, weights=weight)) for each in losses]
    best = losses[int(np.argmin(means))]
    errors = [_standard_error(each - best, weight, targets.group) for each in losses]
    return Selection(list(map(Step, sizes, means, errors)))


def _with_only(data: Dataset, kept: np.ndarray) -> Dataset:
    """The others are made constant, so that parameters which name or number columns still hold."""
    dropped = np.setdiff1d(np.arange(len(data.schema)), kept)

    def flattened(chunk: Matrix) -> Matrix:
        if not chunk.is_sparse:
            return chunk.shuffled(dropped.tolist(), np.zeros(len(chunk), np.intp))
        block = cast(Any, chunk.block).tocsr(copy=True)
        block.data[np.isin(block.indices, dropped)] = 0
        block.eliminate_zeros()
        return replace(chunk, block=block)

    sources = tuple(InMemory(flattened(chunk)) for chunk in data.chunks())
    return Dataset(data.schema, sources, data.targets, data.n_train, data.kept, data.is_sparse)


def _validation(data: Dataset, roles: np.ndarray) -> tuple[Matrix, Targets]:
    rows = np.flatnonzero(roles == VALIDATE)
    ((_, features),) = data.chunks_at(rows)
    return features, data.targets.take(rows)


def _losses(model: Model, features: Matrix, targets: Targets, settings: Settings) -> np.ndarray:
    raw = raw_scores(
        model, features, offset=targets.offset, exposure=targets.exposure, n_jobs=settings.n_jobs
    )
    return model.objective.among(targets, ALONE).losses_at(targets.target, raw.T)


def _value(model: Model, features: Matrix, targets: Targets, settings: Settings) -> np.ndarray:
    return permutation_importance(
        model,
        features,
        targets.target,
        sample_weight=targets.weight,
        offset=targets.offset,
        exposure=targets.exposure,
        n_jobs=settings.n_jobs,
    )


def _standard_error(values: np.ndarray, weight: np.ndarray, group: np.ndarray | None) -> float:
    """Of their weighted mean. The rows of a group count as one."""
    each = weight * (values - np.average(values, weights=weight)) / weight.sum()
    if group is not None and group.min() >= 0:
        each = np.bincount(group, each)
    return math.sqrt(np.square(each).sum())
