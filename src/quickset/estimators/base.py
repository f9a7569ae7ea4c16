"""What the classifier and the regressor share: parameters, fitting, scores and saving."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from quickset.data.matrix import Matrix
from quickset.data.rows.index_order import IndexOrders
from quickset.data.schema.conversion import Unseen
from quickset.data.schema.encoding import ColumnCountError, encode
from quickset.data.schema.findings import by_level, unseen_in_words, warn_if_nameless
from quickset.data.targets import Targets
from quickset.distributed import is_lazy
from quickset.estimators.named_columns import ROLES, offsets_in
from quickset.model.file import load_model, model_bytes, model_from_bytes, save_model
from quickset.model.model import Model
from quickset.model.predict.scorer import scorer_of
from quickset.model.prediction import predictions, raw_scores, staged_raw_scores
from quickset.runtime.errors import DataError, ParameterError, warn
from quickset.training.checks import checked_settings, reject_unknown
from quickset.training.parameters import (
    CUSTOM,
    Settings,
    Task,
    parameters_for,
)

# Methods that answer row by row, and so can answer partition by partition.
BY_ROW = (
    "predict", "predict_proba", "decision_function", "raw_predict", "predict_interval", "explain",
    "apply", "predict_survival", "predict_median_time", "predict_parameters",
)  # fmt: skip


def _lazy_on_dask(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if not is_lazy(X):
            if options and hasattr(X, "iloc"):
                IndexOrders().add(X, Targets.of_arguments(**options)).warn()
            return method(self, X, *args, **options)
        from quickset.distributed.prediction import predict_partitions, without_rows

        self._encoded(without_rows(X))
        if method.__name__ != "apply":
            found = offsets_in(self._model, X, *map(options.get, ROLES))
            options |= {
                role: own for role, own in zip(ROLES, found, strict=True) if own is not None
            }
        return predict_partitions(self, method.__name__, X, args, options)

    return dispatch


def constructor(task: Task) -> Callable[..., None]:
    """An `__init__` whose signature, which scikit-learn reads, lists the task's parameters."""
    declared = parameters_for(task)

    def __init__(self: Any, **params: Any) -> None:
        reject_unknown(params, task)
        for name, parameter in declared.items():
            setattr(self, name, params.get(name, parameter.default))

    keyword = inspect.Parameter.KEYWORD_ONLY
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [inspect.Parameter(name, keyword, default=p.default) for name, p in declared.items()]
    )
    return __init__


def parameter_docs(task: Task) -> str:
    entries = [
        f"{name} : {parameter.allowed}, default={parameter.default!r}\n    {parameter.help}\n"
        for name, parameter in parameters_for(task).items()
    ]
    return "\n\nParameters\n----------\n" + "\n".join(entries)


class QuicksetEstimator(BaseEstimator):
    """After `fit`, `model_` holds everything that was learned."""

    _task: ClassVar[Task]
    model_: Model
    n_jobs: int | None
    result_dtype: str
    # scikit-learn's metadata routing hands these over unasked: a model is wrong without them.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("offset", "exposure", "groups", "times"), True
    )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in set(vars(cls)).intersection(BY_ROW):
            setattr(cls, name, _lazy_on_dask(vars(cls)[name]))

    @classmethod
    def from_model(cls, model: Model) -> Self:
        known = parameters_for(cls._task)
        estimator = cls(**{name: value for name, value in model.params.items() if name in known})
        estimator.model_ = model
        return estimator

    def set_params(self, **params: Any) -> Self:
        reject_unknown(set(params) - set(self.get_params(deep=False)), self._task)
        return super().set_params(**params)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
        times: Any = None,
        eval_set: Any = None,
        checkpoint: Any = None,
        callbacks: Sequence[Callable[..., Any]] = (),
        **foreign: Any,
    ) -> Self:
        """Learn from X and y. After Ctrl-C, the estimator holds the rounds finished so far.

        `offset` is added to raw scores, as is the log of `exposure`. Either may name a column of
        X, which predictions then take from their own X. `groups` and `times` keep
        the fit's own folds honest: a group stays in one fold, and later rows validate earlier
        ones. `eval_set` is (X, y), (X, y, sample_weight), a dict with any of this method's
        first five arguments, or a list of sets of which the last decides when to stop.
        `checkpoint` is a fitted estimator or a model file to add rounds
        to. Each callback receives a `Progress` after every round, and may return True to stop.
        """
        targets = Targets(y, sample_weight, offset, exposure, groups, times)
        return self._fit(X, targets, eval_set, checkpoint, callbacks, foreign)

    def _unpacked(self, targets: Targets) -> Targets:
        """With any fields that y holds besides the target."""
        return targets

    def _fit(
        self, X: Any, targets: Targets, eval_set: Any, checkpoint: Any, callbacks: Any, foreign: Any
    ) -> Self:
        from quickset.estimators.fitting import fit_anywhere, validation_rows
        from quickset.training.finishing import lacking_note
        from quickset.training.loop import Interrupted

        if foreign:
            from quickset.training.foreign.fit_arguments import reject_foreign_keywords

            reject_foreign_keywords(foreign, inspect.signature(self.fit).parameters)
        training = X, self._unpacked(targets)
        held = [(rows, self._unpacked(own)) for rows, own in validation_rows(eval_set)]
        start = None if checkpoint is None else model_of(checkpoint)
        try:
            self.model_ = fit_anywhere(training, held, self._settings(), start, callbacks)
        except Interrupted as interruption:
            self.model_ = interruption.model
            if note := lacking_note(self.model_):
                warn(note)
            raise
        return self

    def _settings(self) -> Settings:
        given = {name: getattr(self, name) for name in parameters_for(self._task)}
        if isinstance(given["random_state"], np.random.RandomState):
            given["random_state"] = given["random_state"].randint(2**31)
        for name in ("loss", "eval_metric"):
            if CUSTOM in (given[name] if isinstance(given[name], list) else [given[name]]):
                message = f"A model file cannot hold a function: set {name} again before fitting."
                raise ParameterError(message, name)
        return checked_settings(given, self._task)

    def save(self, path: str | os.PathLike[str], overwrite: bool = True) -> None:
        """Write the model file. An earlier file stays whole until the new one is complete."""
        if not overwrite and os.path.exists(path):
            raise FileExistsError(f"{path} exists, and overwrite is off.")
        save_model(self._model, path)

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None

    def unseen(self, X: Any) -> dict[str, dict[str, int]]:
        """For each column that has any, the levels in X that training never saw, and their rows.

        Those that training saw too rarely to keep are not among them.
        """
        found: Unseen = {}
        self._encoded(X, found)
        return by_level(found)

    def _encoded(self, X: Any, unseen: Unseen | None = None) -> Matrix:
        """Unseen levels are warned of, unless they are counted in `unseen`."""
        if isinstance(X, Matrix):
            return X
        schema, found = self._model.schema, {} if unseen is None else unseen
        try:
            rows = encode(schema, X, found)
        except ColumnCountError as error:
            raise DataError(
                f"X has {error.found} features, but {type(self).__name__} is expecting "
                f"{error.expected} features as input."
            ) from None
        warn_if_nameless(schema, X)
        if found and unseen is None:
            warn(f"{unseen_in_words(found)} They were scored as missing; unseen(X) lists them.")
        return rows

    def _scores(self, X: Any, n_iterations: int | None, offset: Any, exposure: Any) -> np.ndarray:
        offset, exposure = offsets_in(self._model, X, offset, exposure)
        return raw_scores(
            self._model,
            self._encoded(X),
            n_iterations=n_iterations,
            offset=offset,
            exposure=exposure,
            n_jobs=self.n_jobs,
        )

    def _staged_scores(self, X: Any, offset: Any, exposure: Any) -> Iterator[np.ndarray]:
        rows = self._encoded(X)
        offset, exposure = offsets_in(self._model, X, offset, exposure)
        return staged_raw_scores(
            self._model, rows, offset=offset, exposure=exposure, n_jobs=self.n_jobs
        )

    def _predicted(
        self, X: Any, n_iterations: int | None, offset: Any, exposure: Any
    ) -> np.ndarray:
        """Float64 predictions, by the quickest way that suits X."""
        model, rows = self._model, X
        if model.needs_offset:
            offset, exposure = offsets_in(model, X, offset, exposure)
        if not (type(X) is np.ndarray and X.ndim == 2 and model.schema.is_plain):
            X = self._encoded(X)
            rows = None if X.extra or X.is_sparse else X.block
        is_plain = rows is not None and n_iterations is None and offset is None and exposure is None
        if is_plain and (answer := scorer_of(model).predict_few(rows)) is not None:
            if rows is X and model.schema.named:
                warn_if_nameless(model.schema, X)
            return answer
        scores = self._scores(X, n_iterations, offset, exposure)
        return predictions(model, scores, self.n_jobs, may_overwrite=True)

    def _main_metric(self, X: Any, targets: Targets) -> float:
        from quickset.estimators.scoring import main_metric

        return main_metric(self._model, self._encoded(X), self._unpacked(targets), self.n_jobs)

    def _typed(self, values: np.ndarray) -> np.ndarray:
        return values if self.result_dtype == "float64" else values.astype(self.result_dtype)

    def _linked(self, scores: np.ndarray) -> np.ndarray:
        return self._typed(predictions(self.model_, scores, self.n_jobs))

    def _flat(self, scores: np.ndarray) -> np.ndarray:
        return self._typed(scores[:, 0] if scores.shape[1] == 1 else scores)

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._model.schema.named:
            raise AttributeError("The model was fitted without column names.")
        return np.array(self._model.schema.names, object)

    @property
    def target_names_(self) -> np.ndarray:
        if not self._model.target_names:
            raise AttributeError("The model was fitted on one target.")
        return np.array(self._model.target_names, object)

    @property
    def n_estimators_(self) -> int:
        """The rounds that the model has: with early stopping, up to the best one."""
        return self._model.forest.n_iterations

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """Scores before any tree and after each round."""
        return self._model.history

    @property
    def chosen_params_(self) -> dict[str, Any]:
        """What each 'auto' became."""
        return self._model.chosen

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file's bytes, so it too opens in later releases."""
        state = dict(vars(self))
        return state | ({"model_": model_bytes(self.model_)} if "model_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = {name: p.default for name, p in parameters_for(self._task).items()}
        self.__dict__.update(defaults | state)
        if "model_" in state:
            self.model_ = model_from_bytes(state["model_"])


def model_of(source: Any) -> Model:
    """The model of a fitted estimator or in a file."""
    if isinstance(source, Model):
        return source
    if isinstance(source, QuicksetEstimator):
        return source._model
    if isinstance(source, str | os.PathLike):
        return load_model(source)
    raise ParameterError(f"Expected a Quickset model or its file, not {type(source).__name__}.")
