"""The fits of one run, in the order that leaves the most to keep if it is stopped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.auto.fit import HeldOut
from quickset.training.fitting import CrossValidation
from quickset.training.loop import Callback, Interrupted, Progress, wishes_to_stop
from quickset.training.parameters import AUTO, PARAMETERS, Task, check_parameters
from quickset.workflow.rows.run_rows import Rows
from quickset.workflow.train import trial_scores
from quickset.workflow.train.resume_file import ResumeFile, as_one_fit, shifted
from quickset.workflow.watcher import Watcher

FITTING, FOLDS = "Training", "Cross-validating"


def checked_params(given: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Every parameter of the task. One of the other task is let pass at its default."""
    relevant = {
        name: value
        for name, value in given.items()
        if PARAMETERS[name].task in (None, task) or repr(value) != repr(PARAMETERS[name].default)
    }
    return check_parameters(relevant, task)


def check_early(given: Mapping[str, Any]) -> None:
    """Ranges, which need no data."""
    for name, value in given.items():
        try:
            PARAMETERS[name].check(value)
        except ParameterError as error:
            is_several = isinstance(value, list | tuple | range) or "," in str(value)
            hint = " To try several values, use grid." * (is_several or ":" in str(value))
            raise ParameterError(f"{error}{hint}", name) from None


def _folds_choose_size(params: Mapping[str, Any]) -> bool:
    stops = _stops_early(params) or params["time_limit"] is not None
    return stops and params["n_estimators"] != AUTO


def _stops_early(params: Mapping[str, Any]) -> bool:
    return isinstance(params["early_stopping_rounds"], int)


def _without_folds(params: Mapping[str, Any], n_rounds: int | None = None) -> dict[str, Any]:
    """The parameters of the fit on all rows; `n_rounds` is the size that the folds chose."""
    if params["n_estimators"] == AUTO:
        return dict(params)
    changes: dict[str, Any] = {"eval_metric": "loss"}
    if n_rounds is not None:
        changes |= {"n_estimators": n_rounds, "early_stopping_rounds": AUTO, "time_limit": None}
    return {**params, **changes}


@dataclass(eq=False)
class Stages:
    """After `run`, `model` is usable even if `was_stopped`; `validation` is whole or None.

    A `validation` that is set beforehand is used instead of fitting the folds.
    """

    rows: Rows
    params: dict[str, Any]
    folds: Sequence[np.ndarray] = ()
    checkpoint: Model | None = None
    callbacks: Sequence[Callback] = ()
    watcher: Watcher = field(default_factory=Watcher)
    resume: ResumeFile | None = None
    validation: CrossValidation | None = None
    trials: HeldOut | None = None  # if they are all there is to judge the model by
    was_stopped: bool = False  # by a callback, the watcher or Ctrl-C
    was_interrupted: bool = False  # by the last two
    notes: list[str] = field(default_factory=list)
    model: Model = field(init=False)

    def run(self) -> None:
        if not self.folds:
            self._fit(self.params)
            if self.rows.held_name and _stops_early(self.params) and not self.was_stopped:
                self.notes.append(
                    f"The {self.rows.held_name} rows also chose the number of rounds, which "
                    "flatters their scores a little."
                )
        elif _folds_choose_size(self.params):
            self._fit_sized_by_folds()
        else:
            self._fit(self._with_time(_without_folds(self.params), 1))
            if not self.was_stopped:
                self._cross_validate()
            if self.validation is None:
                self.notes.append("The run was stopped before its folds were done, so it has none.")

    def _fit_sized_by_folds(self) -> None:
        first_fold = self._cross_validate()
        if self.validation is None:
            self.model = _having_trees(first_fold, None)
            self.notes.append(
                f"Stopped in round {self.model.forest.n_iterations:,} of the folds. The model is "
                "the first fold's, which did not learn from the rows that it held out."
            )
            return
        n_rounds = self.validation.n_rounds
        self.notes.append(f"The folds chose {n_rounds:,} rounds, and all rows were then refitted.")
        self._fit(_without_folds(self.params, n_rounds))
        if self.model.forest.n_iterations != n_rounds:
            self.validation = None

    def _fit(self, params: dict[str, Any]) -> None:
        resume, before = self.resume, _rounds(self.checkpoint)
        if resume is not None and resume.model is not None and resume.is_complete:
            self.model = resume.model
            return
        start = None if resume is None else resume.start(params, before)
        done = 0 if start is None else _rounds(start) - before
        if resume is not None and resume.model is not None:
            self.notes.append(f"Resumed after round {done:,}." if done else _STARTED_AGAIN)
        left = params | {"score_each_iteration": True}
        left |= {"n_estimators": params["n_estimators"] - done} if done else {}

        def finished(model: Model) -> Model:
            model = as_one_fit(model, params, before) if done else model
            recorded = {"score_each_iteration": params["score_each_iteration"]}
            return self.rows.with_roles(replace(model, params=model.params | recorded))

        def after_round(progress: Progress) -> bool:
            if resume is not None and resume.is_due():
                resume.save(self.rows.with_roles(progress.model()))
            return self._after_round(shifted(progress, done) if done else progress)

        self.watcher.started(FITTING)
        try:
            model = self._grown(left, start or self.checkpoint, [after_round])
        except Interrupted as interruption:
            self.was_stopped = self.was_interrupted = True
            model = _having_trees(interruption.model, self.checkpoint)
        self.model = finished(model)
        if self.was_stopped:
            self.notes.append(f"Training was stopped, and keeps {_rounds(self.model):,} rounds.")
        if resume is not None and (self.was_stopped or self.folds):
            resume.save(self.model, is_complete=not self.was_stopped)

    def _grown(
        self, params: dict[str, Any], start: Model | None, callbacks: Sequence[Callback]
    ) -> Model:
        if self.folds or start is not None or not trial_scores.can_judge(self.rows, params):
            return self.rows.fit(params, start, callbacks)
        model, self.trials = trial_scores.fit_keeping_trials(self.rows, params, callbacks)
        if self.trials is not None:
            self.notes.append(trial_scores.NOTE)
        return model

    def _cross_validate(self) -> Model | None:
        """Sets `validation`, or else returns what there is of the first model."""
        if self.validation is not None:
            return None
        count, results = len(self.folds), []
        in_turn = self.params["n_estimators"] == AUTO and not self.rows.spreads_fits
        together = [[fold] for fold in self.folds] if in_turn else [self.folds]
        try:
            for number, folds in enumerate(together, 1):
                self.watcher.started(FOLDS if len(folds) > 1 else f"Fold {number} of {count}")
                params = self._with_time(self.params, len(folds))
                results.append(self.rows.cross_validate(params, folds, [self._after_round]))
                if self.was_stopped:
                    return results[0].models[0]
        except KeyboardInterrupt as interruption:
            self.was_stopped = self.was_interrupted = True
            model = getattr(interruption, "model", None)
            return model and self.rows.with_roles(model)
        models = [model for result in results for model in result.models]
        self.validation = replace(results[0], models=models)
        return None

    def _with_time(self, params: dict[str, Any], n_models: int) -> dict[str, Any]:
        """The folds and the fit on all rows share the time limit."""
        if params["time_limit"] is None:
            return params
        return params | {"time_limit": params["time_limit"] * n_models / (len(self.folds) + 1)}

    def _after_round(self, progress: Progress) -> bool:
        self.watcher.advanced(progress)
        if self.params["verbose"] and progress.iteration % self.params["verbose"] == 0:
            print(progress, flush=True)
        self.was_interrupted |= self.watcher.should_stop()
        self.was_stopped |= wishes_to_stop(self.callbacks, progress) or self.was_interrupted
        return self.was_stopped


_STARTED_AGAIN = (
    "The resume file's trees were not enough to carry on from, so the fit started again; its "
    "model is the same."
)


def _rounds(model: Model | None) -> int:
    return 0 if model is None else model.forest.n_iterations


def _having_trees(model: Model | None, checkpoint: Model | None) -> Model:
    if model is None or _rounds(model) <= _rounds(checkpoint):
        raise KeyboardInterrupt from None  # nothing was learnt, so there is nothing to keep
    return model
