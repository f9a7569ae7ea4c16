"""The rows of a run, and all that is ever done with them.

`train` and `grid` reach their data only through `RunRows`, whether it is in memory or, as
`StreamedRows`, on disk, and whether fits run here or on a cluster.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.matrix import Matrix
from quickset.data.rows.file_rows import TableRows
from quickset.data.targets import FIELDS
from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.model import Model, Roles
from quickset.model.prediction import predictions, raw_scores
from quickset.reports.evaluation import OUT_OF_FOLD, TRAINING, Evaluation
from quickset.runtime.threads import thread_count
from quickset.training.fitting import cross_validate, fit_model
from quickset.training.parameters import Settings
from quickset.training.results import CrossValidation, FitResult
from quickset.training.rows.dataset import Dataset
from quickset.training.rows.folds import folds_from_numbers, make_folds
from quickset.training.session import FitControl

if TYPE_CHECKING:
    from quickset.distributed.trainers import ClusterTrainer

MOST_HELD_SCORES = 2**25


@dataclass(frozen=True, eq=False)
class RunRows:
    """A fold is an array of the roles of `data`'s rows, as in training.folds."""

    data: Dataset
    roles: Roles
    n_input: int  # rows of the training table, used or not
    held_name: str | None = None  # what to call the validation rows, if there are any
    fold_numbers: np.ndarray | None = None  # from a fold column, for each training row
    tables: tuple[TableRows, ...] = ()  # the training and validation rows as read, if a report asks
    notes: list[str] = field(default_factory=list)
    whole_table: Table | None = None  # as read, if the splits are to be kept
    remote: "ClusterTrainer | None" = None
    held_kept: np.ndarray | None = None  # each validation row's place in its table, if not all are

    @property
    def spreads_fits(self) -> bool:
        """Whether each fit takes one of a cluster's workers."""
        return self.remote is not None and self.remote.is_parallel

    def thread_count(self, n_jobs: int | None) -> int:
        """Of all the machines that run fits."""
        return thread_count(n_jobs) if self.remote is None else self.remote.thread_count(n_jobs)

    def fit(self, settings: Settings, control: FitControl) -> FitResult:
        """Rows that will judge the model do not also choose it, unless the user says so."""
        fit = partial(fit_model, self.data) if self.remote is None else self.remote.fit
        result = fit(settings, replace(control, validation_only_judges=True))
        return replace(result, model=self.with_roles(result.model))

    def cross_validate(
        self, settings: Settings, folds: Sequence[np.ndarray], control: FitControl
    ) -> CrossValidation:
        run = (
            partial(cross_validate, self.data)
            if self.remote is None
            else self.remote.cross_validate
        )
        result = run(settings, folds, control)
        return replace(result, models=[self.with_roles(model) for model in result.models])

    def with_roles(self, model: Model) -> Model:
        return replace(model, roles=self.roles)

    def folds(self, n_folds: int, seed: int) -> list[np.ndarray]:
        if self.fold_numbers is not None:
            return folds_from_numbers(self.data, self.fold_numbers, self.fold_numbers.max() + 1)
        return make_folds(self.data, n_folds, seed) if n_folds else []

    def split(self, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places in the training table of the rows that a fold trains on, and holds out."""
        return self._input_rows(fold == TRAIN), self._input_rows(fold == VALIDATE)

    def _input_rows(self, mask: np.ndarray) -> np.ndarray:
        return self._places(0, np.flatnonzero(mask[: self.data.n_train]))

    def _places(self, part: int, rows: np.ndarray) -> np.ndarray:
        """Of some training or validation rows, in the table that they were read from."""
        kept = self.held_kept if part else self.data.kept
        return rows if kept is None else kept[rows]

    def training(self, model: Model, n_jobs: int | None) -> Evaluation:
        return self._scored(TRAINING, 0, model, n_jobs)

    def held_out(self, model: Model, n_jobs: int | None) -> Evaluation:
        assert self.held_name is not None
        scored = self._scored(self.held_name, 1, model, n_jobs)
        return replace(scored, places=self._places(1, np.arange(len(scored.targets))))

    def out_of_fold(
        self, models: Sequence[Model], folds: Sequence[np.ndarray], n_jobs: int | None
    ) -> tuple[Evaluation, list[Evaluation]]:
        """Pooled over all training rows, where those that no fold holds out count for nothing,
        and then each fold alone."""
        whole, parts = self._part(OUT_OF_FOLD, 0), []
        pooled, weight = None, np.zeros(self.data.n_train)
        for number, (model, fold) in enumerate(zip(models, folds, strict=True)):
            rows = np.flatnonzero(fold == VALIDATE)
            predicted = self._predicted(model, self._features[0].take(rows), rows, n_jobs)
            if pooled is None:
                pooled = np.full((self.data.n_train, *predicted.shape[1:]), np.nan)
            pooled[rows] = predicted
            weight[rows] = 1.0 if whole.targets.weight is None else whole.targets.weight[rows]
            parts.append(replace(whole.part(f"fold {number}", rows), predictions=predicted))
        targets, places = replace(whole.targets, weight=weight), np.arange(self.data.n_train)
        return replace(
            whole, predictions=pooled, targets=targets, places=self._places(0, places)
        ), parts

    def scored_by_trials(self, model: Model, rows: np.ndarray, raw: np.ndarray) -> Evaluation:
        """Of these training rows, which have these raw scores from trees that never saw them."""
        order = np.argsort(rows)
        whole, rows = self._part(OUT_OF_FOLD, 0), rows[order]
        if len(rows) < self.data.n_train:
            whole = replace(whole.part(OUT_OF_FOLD, rows), table=whole.table.take(rows))
        return replace(
            whole, predictions=predictions(model, raw[order]), places=self._places(0, rows)
        )

    def every_prediction(
        self, pooled: np.ndarray, models: Sequence[Model], folds: Sequence[np.ndarray]
    ) -> np.ndarray:
        """For each input row, given what `out_of_fold` pooled."""
        return self.aligned(pooled)

    def aligned(self, values: np.ndarray) -> np.ndarray:
        """Values of the training rows, spread over the input's rows with NaN between."""
        result = np.full((self.n_input, *values.shape[1:]), np.nan)
        result[slice(None) if self.data.kept is None else self.data.kept] = values
        return result

    @cached_property
    def fingerprint(self) -> str:
        """Of everything that a model could learn from, or be judged on."""
        data = self.data
        classes = None if data.targets.classes is None else data.targets.classes.tolist()
        digest = hashlib.sha256(ascii((data.schema, classes, data.n_train, self.roles)).encode())
        for values in (*(getattr(data.targets, name) for name in FIELDS), self.fold_numbers):
            digest.update(b"-" if values is None else np.ascontiguousarray(values).data)
        for source in self._sources:
            for buffer in source.fingerprint():
                digest.update(buffer)
        return digest.hexdigest()

    @property
    def _sources(self) -> tuple[TableRows, ...]:
        return cast(tuple[TableRows, ...], self.data.sources)

    @cached_property
    def _features(self) -> list[Matrix]:
        """Of the training rows, and of the validation rows."""
        return list(self.data.chunks())

    def _span(self, part: int) -> slice:
        return slice(self.data.n_train, None) if part else slice(self.data.n_train)

    def _part(self, name: str, part: int) -> Evaluation:
        table = self.tables[part].loaded() if self.tables else self._features[part]
        return Evaluation(name, self.data.targets.take(self._span(part)), table=table)

    def _offset(self, rows: slice | np.ndarray) -> np.ndarray | None:
        offset = self.data.targets.score_offset
        return None if offset is None else offset[0, rows]

    def _scored(self, name: str, part: int, model: Model, n_jobs: int | None) -> Evaluation:
        if len(self._features[part]) * model.n_outputs > MOST_HELD_SCORES:
            return self._part(name, part)  # the report then scores it in batches
        predicted = self._predicted(model, self._features[part], self._span(part), n_jobs)
        return replace(self._part(name, part), predictions=predicted)

    def _predicted(
        self, model: Model, features: Matrix, rows: slice | np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        offset = self._offset(rows)
        return predictions(model, raw_scores(model, features, offset=offset, n_jobs=n_jobs))
