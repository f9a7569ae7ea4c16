"""Telling which library an object or a file comes from."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from quickset.interop.importers import catboost, lightgbm, scikit_learn, ubjson, xgboost
from quickset.interop.importers.agreement import check_agreement
from quickset.interop.importers.conversion import converted
from quickset.interop.importers.foreign import ForeignModel, Hints, require_fitted
from quickset.interop.importers.several_targets import joined
from quickset.model.model import Model
from quickset.runtime.errors import ModelError, ParameterError, QuicksetError
from quickset.runtime.limits import MAX_MODEL_BYTES

READERS = {"xgboost": xgboost, "lightgbm": lightgbm, "catboost": catboost, "sklearn": scikit_learn}
FILES = "XGBoost (.json, .ubj), LightGBM (text) or CatBoost (.cbm, .json)"
_DAMAGE = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


def import_model(
    source: Any,
    *,
    feature_names: Sequence[str] | None = None,
    categories: Mapping[Any, Sequence[Any]] | None = None,
    sample: Any = None,
    expected: Any = None,
) -> Model:
    """A fitted estimator, a booster, or the path of the library's own model file.

    The options supply what some libraries do not record: the names of all the columns, and for
    category columns (by name or position) their levels, in the order of their codes.

    `sample` is some rows as the source takes them. They too show the category columns, and the
    import is refused unless it predicts for them what the source does. `expected` is the source's
    predictions for them, where it cannot be asked.
    """
    if not isinstance(categories, Mapping | None):
        raise ParameterError("categories must map each column to its levels.", "categories")
    if feature_names is not None:
        _require_list(feature_names, "feature_names", "feature_names")
    for column, levels in (categories or {}).items():
        _require_list(levels, f"The levels of {column!r}", "categories")
    if expected is not None and sample is None:
        raise ParameterError("expected needs the rows that it is for, as sample.", "expected")
    hints = Hints(feature_names, categories or {}, sample)
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        reader, foreign, model = _import_file(source, hints)
    else:
        reader, foreign = _read_object(source, hints)
        model = converted(foreign)
    if sample is not None:
        expected = _predictions(reader, source, sample, foreign) if expected is None else expected
        check_agreement(model, sample, expected, foreign.library)
    return model


def _predictions(reader: ModuleType, source: Any, rows: Any, foreign: ForeignModel) -> Any:
    try:
        if isinstance(source, Path):
            source = reader.load(source)
        return reader.predict(source, rows, foreign)
    except Exception as error:  # each library has its own kinds, and may not be installed
        raise ModelError(
            f"{foreign.library} cannot score the sample ({str(error).strip()[:300]}). Give rows "
            "as it takes them, or its predictions for them as expected=."
        ) from error


def _import_file(source: Path, hints: Hints) -> tuple[ModuleType, ForeignModel, Model]:
    try:
        reader, foreign = _read_file(source, hints)
        return reader, foreign, converted(foreign)
    except QuicksetError:
        raise
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ModelError(
            f"{source} is damaged, or is not a model from {FILES} ({cause})."
        ) from error


def _require_list(values: Any, subject: str, option: str) -> None:
    if isinstance(values, str | set | frozenset) or not isinstance(values, Collection):
        raise ParameterError(f"{subject} must be a list, in order; got {values!r:.60}.", option)


def _read_object(source: Any, hints: Hints) -> tuple[ModuleType, ForeignModel]:
    if type(source).__name__ == "MultiOutputRegressor":
        require_fitted(hasattr(source, "estimators_"), source)
        return scikit_learn, joined([_read_object(each, hints)[1] for each in source.estimators_])
    for kind in type(source).__mro__:  # a user's subclass lives in a module of their own
        if reader := READERS.get(kind.__module__.partition(".")[0]):
            return reader, reader.read_object(source, hints)
    raise ModelError(
        f"Cannot import a {type(source).__name__}. Give a fitted XGBoost, LightGBM, CatBoost or "
        f"scikit-learn booster, or the path of a file from {FILES}."
    )


def _read_file(path: Path, hints: Hints) -> tuple[ModuleType, ForeignModel]:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{path} is larger than the limit of {MAX_MODEL_BYTES:,} bytes.")
    with path.open("rb") as file:
        start = file.read(64).lstrip()
    if start.startswith(catboost.BINARY_START):
        return catboost, catboost.read_binary(path, hints)
    if start.split()[:1] == [b"tree"]:
        return lightgbm, lightgbm.read_text(path.read_text(encoding="utf-8"), hints)
    if start.startswith(b"{"):
        is_binary = start[1:2] in ubjson.LENGTH_MARKERS
        document = (ubjson.loads if is_binary else json.loads)(path.read_bytes())
        if "learner" in document:
            return xgboost, xgboost.read_document(document, hints)
        if "features_info" in document:
            return catboost, catboost.read_document(document, hints)
    if start.startswith(b"\x80"):
        raise ModelError(
            f"{path} is a pickle, which could run code when read. If you trust it, load it "
            "yourself and import the object."
        )
    raise ModelError(f"{path} is not a model file from {FILES}, as their save_model writes it.")
