"""The fits of one run, in the order that leaves the most to keep if it is stopped."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.checks import checked_settings
from quickset.training.finishing import lacking_note
from quickset.training.loop import Callback, Interrupted, Progress, wishes_to_stop
from quickset.training.parameters import AUTO, PARAMETERS, Settings, Task
from quickset.training.results import CrossValidation, FitResult
from quickset.training.session import FitControl
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.train.resume_file import ResumeFile, as_one_fit, shifted
from quickset.workflow.watcher import Watcher

FITTING, FOLDS = "Training", "Cross-validating"


def relevant_settings(given: Mapping[str, Any], task: Task) -> Settings:
    """A parameter of the other task is let pass at its default."""
    relevant = {
        name: value
        for name, value in given.items()
        if PARAMETERS[name].task in (None, task) or repr(value) != repr(PARAMETERS[name].default)
    }
    return checked_settings(relevant, task)


def check_early(given: Mapping[str, Any]) -> None:
    """Ranges, which need no data."""
    for name, value in given.items():
        try:
            PARAMETERS[name].check(value)
        except ParameterError as error:
            is_several = isinstance(value, list | tuple | range) or "," in str(value)
            hint = " To try several values, use grid." * (is_several or ":" in str(value))
            raise ParameterError(f"{error}{hint}", name) from None


def _folds_choose_size(settings: Settings) -> bool:
    return bool(settings.patience or settings.time_limit) and not settings.is_automatic


def _without_folds(settings: Settings, n_rounds: int | None = None) -> Settings:
    """Those of the fit on all rows; `n_rounds` is the size that the folds chose."""
    if settings.is_automatic:
        return settings
    settings = replace(settings, eval_metric="loss")
    if n_rounds is None:
        return settings
    return replace(settings, n_estimators=n_rounds, early_stopping_rounds=AUTO, time_limit=None)


@dataclass(eq=False)
class Stages:
    """After `run`, `model` is usable even if `was_stopped`; `validation` is whole or None.

    A `validation` that is set beforehand is used instead of fitting the folds.
    """

    rows: RunRows
    settings: Settings
    folds: Sequence[np.ndarray] = ()
    checkpoint: Model | None = None
    callbacks: Sequence[Callback] = ()
    watcher: Watcher = field(default_factory=Watcher)
    resume: ResumeFile | None = None
    validation: CrossValidation | None = None
    trials: FitResult | None = None  # if they are all there is to judge the model by
    was_stopped: bool = False  # by a callback, the watcher or Ctrl-C
    was_interrupted: bool = False  # by the last two
    notes: list[str] = field(default_factory=list)
    model: Model = field(init=False)

    def run(self) -> None:
        if not self.folds:
            self._fit(self.settings)
            if self.rows.held_name and self.settings.patience and not self.was_stopped:
                self.notes.append(
                    f"The {self.rows.held_name} rows also chose the number of rounds, which "
                    "flatters their scores a little."
                )
        elif _folds_choose_size(self.settings):
            self._fit_sized_by_folds()
        else:
            self._fit(_without_folds(self.settings))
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
        self._fit(_without_folds(self.settings, n_rounds))
        if self.model.forest.n_iterations != n_rounds:
            self.validation = None

    def _fit(self, settings: Settings) -> None:
        resume = self.resume
        if resume is not None and resume.model is not None and resume.is_complete:
            self.model = resume.model
            return

        def after_round(progress: Progress) -> bool:
            if resume is not None and resume.is_due():
                resume.save(self.rows.with_roles(progress.model()))
            done = control.rounds_done
            return self._after_round(shifted(progress, done) if done else progress)

        share, before = self._time_share(1), _rounds(self.checkpoint)
        control = FitControl(
            self.checkpoint, [after_round], records_training=True, time_share=share
        )
        if resume is not None and resume.model is not None:
            start = resume.start(settings, before)
            control = control if start is None else control.resumed_from(start)
            self.notes.append(
                f"Resumed after round {control.rounds_done:,}." if start else _STARTED_AGAIN
            )
        self.watcher.started(FITTING)
        try:
            result = self.rows.fit(settings, control)
        except Interrupted as interruption:
            self.was_stopped = self.was_interrupted = True
            result = FitResult(
                self.rows.with_roles(_having_trees(interruption.model, self.checkpoint))
            )
        self.model = (
            as_one_fit(result.model, settings, before) if control.rounds_done else result.model
        )
        if result.held_out is not None and not result.was_stopped and self._trials_can_judge:
            self.trials = result
            self.notes.append(_JUDGED_BY_TRIALS)
        if self.was_stopped:
            self.notes.append(f"Training was stopped, and keeps {_rounds(self.model):,} rounds.")
            self.notes += filter(None, [lacking_note(self.model)])
        if resume is not None and (self.was_stopped or self.folds):
            resume.save(self.model, is_complete=not self.was_stopped)

    @property
    def _trials_can_judge(self) -> bool:
        """Whatever is learnt from the trials' held-out rows cannot also be judged on them."""
        is_plain = self.settings.threshold is None and not self.settings.needing_held_out
        return is_plain and not (self.folds or self.checkpoint or self.rows.held_name)

    def _cross_validate(self) -> Model | None:
        """Sets `validation`, or else returns what there is of the first model."""
        if self.validation is not None:
            return None
        count, results = len(self.folds), []
        in_turn = self.settings.is_automatic and not self.rows.spreads_fits
        together = [[fold] for fold in self.folds] if in_turn else [self.folds]
        try:
            for number, folds in enumerate(together, 1):
                self.watcher.started(FOLDS if len(folds) > 1 else f"Fold {number} of {count}")
                control = FitControl(
                    None, [self._after_round], time_share=self._time_share(len(folds))
                )
                results.append(self.rows.cross_validate(self.settings, folds, control))
                if self.was_stopped:
                    return results[0].models[0]
        except KeyboardInterrupt as interruption:
            self.was_stopped = self.was_interrupted = True
            model = getattr(interruption, "model", None)
            return model and self.rows.with_roles(model)
        models = [model for result in results for model in result.models]
        self.validation = replace(results[0], models=models)
        return None

    def _time_share(self, n_models: int) -> float:
        """The folds and the fit on all rows share the time limit."""
        return n_models / (len(self.folds) + 1)

    def _after_round(self, progress: Progress) -> bool:
        self.watcher.advanced(progress)
        if self.settings.verbose and progress.iteration % self.settings.verbose == 0:
            with suppress(OSError):  # its reader has gone, which must not cost the model
                print(progress, flush=True)
        self.was_interrupted |= self.watcher.should_stop()
        self.was_stopped |= wishes_to_stop(self.callbacks, progress) or self.was_interrupted
        return self.was_stopped


_JUDGED_BY_TRIALS = (
    "No validation was given, so the out-of-fold scores are those of the trials that sized this "
    "model, on rows that they held out. They are an estimate: n_folds, holdout_fraction or "
    "validation judges the whole fit."
)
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
