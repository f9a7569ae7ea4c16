"""Telling which library an object or a file comes from."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from quickset.interop.importers import catboost, lightgbm, scikit_learn, ubjson, xgboost
from quickset.interop.importers.conversion import converted
from quickset.interop.importers.foreign import Foreign, Hints
from quickset.model.model import Model
from quickset.runtime.errors import ModelError, ParameterError, QuicksetError
from quickset.runtime.limits import MAX_MODEL_BYTES

READERS = {
    "xgboost": xgboost.read_object,
    "lightgbm": lightgbm.read_object,
    "catboost": catboost.read_object,
    "sklearn": scikit_learn.read_object,
}
FILES = "XGBoost (.json, .ubj), LightGBM (text) or CatBoost (.cbm, .json)"
_DAMAGE = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


def import_model(
    source: Any,
    *,
    feature_names: Sequence[str] | None = None,
    categories: Mapping[Any, Sequence[Any]] | None = None,
) -> Model:
    """A fitted estimator, a booster, or the path of the library's own model file.

    The options supply what some libraries do not record: the names of all the columns, and for
    category columns (by name or position) their levels, in the order of their codes.
    """
    if not isinstance(categories, Mapping | None):
        raise ParameterError("categories must map each column to its levels.", "categories")
    if feature_names is not None:
        _require_list(feature_names, "feature_names", "feature_names")
    for column, levels in (categories or {}).items():
        _require_list(levels, f"The levels of {column!r}", "categories")
    hints = Hints(feature_names, categories or {})
    if not isinstance(source, str | os.PathLike):
        return converted(_read_object(source, hints))
    try:
        return converted(_read_file(Path(source), hints))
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


def _read_object(source: Any, hints: Hints) -> Foreign:
    for kind in type(source).__mro__:  # a user's subclass lives in a module of their own
        if reader := READERS.get(kind.__module__.partition(".")[0]):
            return reader(source, hints)
    raise ModelError(
        f"Cannot import a {type(source).__name__}. Give a fitted XGBoost, LightGBM, CatBoost or "
        f"scikit-learn booster, or the path of a file from {FILES}."
    )


def _read_file(path: Path, hints: Hints) -> Foreign:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{path} is larger than the limit of {MAX_MODEL_BYTES:,} bytes.")
    with path.open("rb") as file:
        start = file.read(64).lstrip()
    if start.startswith(b"CBM1"):
        return catboost.read_binary(path, hints)
    if start.split()[:1] == [b"tree"]:
        return lightgbm.read_text(path.read_text(encoding="utf-8"), hints)
    if start.startswith(b"{"):
        is_binary = start[1:2] in ubjson.LENGTH_MARKERS
        document = (ubjson.loads if is_binary else json.loads)(path.read_bytes())
        if "learner" in document:
            return xgboost.read_document(document, hints)
        if "features_info" in document:
            return catboost.read_document(document, hints)
    if start.startswith(b"\x80"):
        raise ModelError(
            f"{path} is a pickle, which could run code when read. If you trust it, load it "
            "yourself and import the object."
        )
    raise ModelError(f"{path} is not a model file from {FILES}, as their save_model writes it.")
