"""The result of `train`. Whatever costs time is worked out when it is first asked for."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from quickset.data.files.reading import file_names
from quickset.data.frames.table import Table
from quickset.model.file import model_bytes, model_from_bytes, save_model
from quickset.objectives.metrics.registry import Metrics
from quickset.reports.evaluation import TRAINING, VALIDATION, Evaluation, metrics_of
from quickset.workflow.claims import Claims, is_same_file
from quickset.workflow.command_lines import python_line, shell_line
from quickset.workflow.folds_folder import folds_folder, renew_folds
from quickset.workflow.references import columns_named
from quickset.workflow.request import Request
from quickset.workflow.review.held_out import HeldOut
from quickset.workflow.train.stages import Stages

if TYPE_CHECKING:
    from quickset.estimators.model_io import Estimator
    from quickset.reports.report import Report

# What a pickle holds in place of the rows, the fit and the request that they come from.
RESULTS = (
    "report", "metrics", "metrics_rows", "fold_metrics", "oof_predictions", "splits",
    "python_line", "shell_line", "notes", "was_stopped", "was_interrupted", "name", "path",
    "was_renamed", "folds_path", "_n_jobs", "_input_files", "id", "held_out",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class FoldSplit:
    """One fold: positions among the input's rows and, with keep_splits, the rows themselves."""

    train_rows: np.ndarray
    holdout_rows: np.ndarray
    table: Table | None = None

    @property
    def train(self) -> Table | None:
        return None if self.table is None else self.table.take(self.train_rows)

    @property
    def holdout(self) -> Table | None:
        return None if self.table is None else self.table.take(self.holdout_rows)


class Run:
    """`model_` is the bare model, and `model` the estimator around it.

    `name` and `id` are set once the run is in a workspace, and `path` once it is in a model file.
    `was_stopped` tells that a callback or Ctrl-C ended it early; `was_interrupted`, the latter.
    `was_renamed` tells that the name asked for was left to another model.
    """

    id: str | None = None

    def __init__(self, request: Request, stages: Stages) -> None:
        self.model_ = stages.model
        self._notes = [*stages.rows.notes, *stages.notes]
        self.was_stopped, self.was_interrupted = stages.was_stopped, stages.was_interrupted
        self.name: str | None = None
        self.path: Path | None = None
        self.was_renamed = False
        self.folds_path: Path | None = None
        self.request, self._rows, self._validation = request, stages.rows, stages.validation
        self.fold_models_ = [] if stages.validation is None else stages.validation.models
        self._folds = stages.folds if self.fold_models_ else []
        self._trials, self._n_jobs = stages.trials, stages.settings.n_jobs
        self._input_files = request.input_files

    def __getstate__(self) -> dict[str, Any]:
        models = [model_bytes(model) for model in (self.model_, *self.fold_models_)]
        return {name: getattr(self, name) for name in RESULTS} | {"models": models}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.model_, *self.fold_models_ = map(model_from_bytes, state["models"])
        self.held_out = None  # in an older pickle
        vars(self).update({name: state[name] for name in RESULTS if name in state})

    def __repr__(self) -> str:
        rounds, response = self.model_.forest.n_iterations, self.model_.roles.response
        return f"<Run of {rounds:,} rounds on {response!r}{', stopped' * self.was_stopped}>"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    @cached_property
    def notes(self) -> list[str]:
        from quickset.reports.leaks import leak_notes

        return [*self._notes, *leak_notes(self.model_, self._training)]

    @cached_property
    def model(self) -> "Estimator":
        return self._estimator(self.model_)

    @cached_property
    def fold_models(self) -> list["Estimator"]:
        return [self._estimator(model) for model in self.fold_models_]

    @cached_property
    def report(self) -> "Report":
        return self.make_report(effects=self.request.options.importance)

    def make_report(self, effects: bool) -> "Report":
        """`effects` are partial dependence and interactions, the slow part of a report."""
        from quickset.reports.report import build_report

        options, tables = self.request.options, self._rows.tables
        wanted = options.report_by or ()
        by = columns_named(tables[0].header.names, wanted, "report_by") if tables else []
        report = build_report(
            self.model_,
            [self._training] if self._judged is None else [self._training, self._judged],
            folds=self._out_of_fold[1] if self._folds else (),
            fold_history=self._held_out_history(),
            by=by,
            effects=effects,
            notes=self.notes,
        ).naming(self._names)
        if options.importance:
            return report
        return replace(report, importance={name: [] for name in report.importance})

    def name_report(self) -> None:
        """A report that was made before the model was saved does not know its name."""
        if "report" in vars(self):
            self.report = self.report.naming({"model": self.name or file_names(self.path)})

    @property
    def _names(self) -> dict[str, str | None]:
        source, validation = self.request.source, self.request.validation
        names = {"model": self.name or file_names(self.path), TRAINING: source.name}
        return names | ({VALIDATION: validation.name or "a frame"} if validation else {})

    @cached_property
    def held_out(self) -> HeldOut | None:
        """What `compare` needs to judge it without new data."""
        return None if self._judged is None else HeldOut.of(self.model_, self._judged)

    @cached_property
    def metrics(self) -> Metrics:
        """Of the rows that `metrics_rows` names: pooled over the folds, if there are any."""
        return metrics_of(self.model_, self._judged or self._training)

    @cached_property
    def metrics_rows(self) -> str:
        return (self._judged or self._training).name

    @cached_property
    def fold_metrics(self) -> list[Metrics]:
        parts = self._out_of_fold[1] if self._folds else []
        return [metrics_of(*pair) for pair in zip(self.fold_models_, parts, strict=True)]

    @cached_property
    def oof_predictions(self) -> np.ndarray | None:
        """For each input row, the probabilities or value from the fold that held it out.

        NaN where none did. None without folds.
        """
        if not self._folds:
            return None
        predicted: Any = self._out_of_fold[0].predictions
        return self._rows.every_prediction(predicted, self.fold_models_, self._folds)

    @cached_property
    def splits(self) -> list[FoldSplit]:
        return [FoldSplit(*self._rows.split(fold), self._rows.whole_table) for fold in self._folds]

    @cached_property
    def python_line(self) -> str:
        return python_line("train", *self.request.repeated())

    @cached_property
    def shell_line(self) -> str:
        return shell_line("train", *self.request.repeated())

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model file."""
        with Claims() as claims:
            target = claims.file(path, "path", self._input_files, overwrite)
            has_replaced = target.exists()
            save_model(self.model_, target, overwrite)
            if not (self.folds_path and is_same_file(self.folds_path, folds_folder(target))):
                self.notes += renew_folds(target, has_replaced, self._input_files)
        self.path = target
        self.name_report()

    def score_rows(self) -> None:
        """Do now what reads the caller's frame or cluster, which may change after `train`."""
        _ = self._training, self._judged

    @cached_property
    def _training(self) -> Evaluation:
        return self._rows.training(self.model_, self._n_jobs)

    @cached_property
    def _out_of_fold(self) -> tuple[Evaluation, list[Evaluation]]:
        return self._rows.out_of_fold(self.fold_models_, self._folds, self._n_jobs)

    @cached_property
    def _judged(self) -> Evaluation | None:
        if self._folds:
            return self._out_of_fold[0]
        if self._rows.held_name is not None:
            return self._rows.held_out(self.model_, self._n_jobs)
        scored = self._trials and self._trials.held_out and self._trials.held_out()
        return self._rows.scored_by_trials(self.model_, *scored) if scored else None

    def _estimator(self, model: Any) -> "Estimator":
        from quickset.estimators.model_io import estimator_of

        return estimator_of(model).set_params(n_jobs=self._n_jobs)

    def _held_out_history(self) -> dict[str, Any] | None:
        if self._trials is not None and self._trials.held_out_history is not None:
            return self._trials.held_out_history()
        return self._validation.history if self._validation else None
