"""A report as plain data. Nothing here knows how it is computed or shown.

A `Columns` is a small table: names mapped to lists of equal length, ready for any frame library.
None stands for a number that has no meaning or was not recorded.
"""

from dataclasses import dataclass, field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from quickset.objectives.metrics.registry import Metrics

Columns = dict[str, list[Any]]


class Growing:
    """A result that gains fields from release to release. An older pickle gets their defaults."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)


@dataclass(frozen=True)
class ConfusionMatrix:
    """Rows are actual classes and columns predicted ones. numpy.asarray gives the counts.

    With weights, a count is a total weight. Only the cells that are not empty are stored.
    """

    labels: list[str]
    cells: Columns = field(repr=False)  # actual, predicted, count
    threshold: float | None = None  # of two classes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        counts = np.array(self.cells["count"])
        matrix = np.zeros(self.shape, dtype or counts.dtype)
        matrix[self.cells["actual"], self.cells["predicted"]] = counts
        return matrix

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    def tolist(self) -> list[list[float]]:
        return np.asarray(self).tolist()

    @property
    def class_errors(self) -> list[float | None]:
        """For each actual class, the share of its rows given another."""
        matrix = np.asarray(self)
        pairs = zip(matrix.diagonal().tolist(), matrix.sum(axis=1).tolist(), strict=True)
        return [(total - right) / total if total else None for right, total in pairs]

    @property
    def error(self) -> float:
        matrix = np.asarray(self)
        return float((matrix.sum() - matrix.trace()) / matrix.sum())


@dataclass(frozen=True)
class Scores(Growing):
    """The figures of one set of rows. `tables` holds those of its curves that apply:

    roc, precision_recall, thresholds, gains, calibration, lorenz, residuals, residual_sample,
    quantiles, ndcg, survival, distribution, targets.
    """

    name: str
    n_rows: int
    total_weight: float
    metrics: Metrics
    confusion_matrix: ConfusionMatrix | None = None
    max_f1_matrix: ConfusionMatrix | None = None
    tables: dict[str, Columns] = field(default_factory=dict, repr=False)
    intervals: dict[str, list[float]] = field(default_factory=dict)  # 95%, of the headline metrics


@dataclass(frozen=True)
class History:
    """Errors with no trees, and then after each round. Ranking and survival have no `mse`."""

    rows: str
    mse: list[float | None] = field(repr=False)
    loss: list[float | None] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Curve:
    """Partial dependence on one column, or a surface over two."""

    columns: list[str]
    kinds: list[str]
    grids: list[list[Any]]
    shares: list[list[float]]
    series: dict[str, list[Any]]  # by class or quantile; a surface has the first column outermost
    scale: str


@dataclass(frozen=True, repr=False)
class DriftResults(Growing):
    """A verdict is "stable", "moderate", "large", or "too few rows" to tell."""

    against: str  # "training" or "reference"
    n_rows: int
    score_psi: float  # of the output that moved most
    score_verdict: str
    score_scale: str
    score_bins: Columns  # bin, before, now
    weighted_psi: float  # the columns' mean, by importance
    importance_measure: str
    columns: Columns  # column, psi, verdict, importance, missing_before, missing, unseen
    bins: dict[str, Columns]  # of the first columns, which have the most PSI times importance
    names: dict[str, str] = field(default_factory=dict, compare=False)  # as in Results


@dataclass(frozen=True, repr=False)
class Results(Growing):
    """`rows` names the evaluation that the shortcuts below read: the most honest one."""

    title: str
    task: str
    response: str | None
    classes: list[str] | None
    n_columns: int
    loss: str
    main_metric: str
    rows: str
    evaluations: dict[str, Scores]
    folds: list[Scores]
    histories: list[History]  # the first is `mse_history`
    importance: Columns  # column, raw, scaled, percent, and value, share of another measure
    trees: dict[str, float]  # n_iterations, n_trees, and the min, mean and max depth and leaves
    parameters: dict[str, Any]  # those given a value other than the default
    chosen: dict[str, Any]  # what the defaults chose
    actual_expected: dict[str, Columns]  # by column: group, weight, actual, expected
    grouped_by: list[str]  # those of its columns that were asked for
    dependence: list[Curve]
    interactions: Columns  # first, second, strength, h
    effect_rows: str | None  # the rows behind dependence and interactions
    notes: list[str]
    importance_measure: str = "gain"  # that ranks the columns; or held_out, permutation or shap
    reasons: Columns = field(default_factory=dict)  # column, first, top_four: shares of effect_rows
    drift: DriftResults | None = None  # of new data
    derived: Columns = field(default_factory=dict)  # feature, in words, and its share of the gain
    # What the "model" and its rows ("training", "validation", "new data") are called, where known.
    names: dict[str, str] = field(default_factory=dict)
    ignored_columns: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # the column of the weight, offset, ...

    @property
    def main(self) -> Scores:
        return self.evaluations[self.rows]

    @property
    def metrics(self) -> Metrics:
        return self.main.metrics

    @property
    def intervals(self) -> dict[str, list[float]]:
        return self.main.intervals

    @property
    def confusion_matrix(self) -> ConfusionMatrix | None:
        return self.main.confusion_matrix

    @property
    def tables(self) -> dict[str, Columns]:
        return self.main.tables

    @property
    def mse_history(self) -> list[float | None]:
        """With no trees, and after each round. `histories[0].rows` says of which rows."""
        return self.histories[0].mse if self.histories else []

    @property
    def fold_spread(self) -> dict[str, tuple[float, float]]:
        """Each metric's mean and standard deviation over the folds in which it has a meaning."""
        spread = {}
        for name in self.metrics:
            values = [v for fold in self.folds if (v := fold.metrics.get(name)) is not None]
            if len(values) > 1:
                spread[name] = float(np.mean(values)), float(np.std(values, ddof=1))
        return spread


@dataclass(frozen=True, repr=False)
class ComparisonResults(Growing):
    """Both tables start with the best model. `lower` and `upper` bound a confidence interval."""

    metric: str
    level: float
    n_rows: int
    models: Columns  # model, value, lower, upper, is_best
    differences: Columns  # for every pair: model, against, difference, lower, upper, is_clear
    notes: list[str]
    names: dict[str, str] = field(default_factory=dict, compare=False)  # as in Results

    @property
    def best(self) -> str:
        return self.models["model"][0]


HEADLINES = {  # by main metric
    "log_loss": ("log_loss", "auc", "average_precision", "error", "balanced_accuracy", "mse"),
    "rmse": ("rmse", "mae", "r2", "gini"),
    "r2": ("r2", "rmse", "mae"),
    "log_likelihood": ("log_likelihood", "crps", "coverage_90", "rmse"),
    "mae": ("mae", "rmse", "r2", "gini"),
    "ndcg": ("ndcg", "mean_average_precision", "mrr"),
    "concordance": ("concordance", "brier"),
    "deviance": (
        "deviance",
        "deviance_explained",
        "coverage",
        "gini",
        "actual_over_expected",
        "mae",
    ),
}


def headline_names(main_metric: str, metrics: Metrics) -> list[str]:
    """The four metrics to read first."""
    return [name for name in HEADLINES[main_metric] if name in metrics][:4]


def plain(values: Any) -> Any:
    """An array as nested lists, with None for what JSON cannot hold."""
    array = np.asarray(values)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        array = np.where(np.isfinite(array), array, None)  # type: ignore[call-overload]
    return array.tolist()


def columns_of(**arrays: Any) -> Columns:
    return {name: plain(values) for name, values in arrays.items()}


def fields_of(result: Any) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(result)}


def rebuilt(kind: Any, data: Any) -> Any:
    """JSON values as the dataclasses that `kind` declares."""
    origin, inner = get_origin(kind), get_args(kind)
    if data is None or kind is Any:
        return data
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: rebuilt(hints[name], value) for name, value in data.items()})
    if origin is UnionType:
        return rebuilt(next(each for each in inner if each is not NoneType), data)
    if origin is list and is_dataclass(inner[0]):
        return [rebuilt(inner[0], item) for item in data]
    if origin is dict and is_dataclass(inner[1]):
        return {key: rebuilt(inner[1], item) for key, item in data.items()}
    return data
