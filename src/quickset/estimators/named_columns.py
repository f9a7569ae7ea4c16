"""An offset or exposure that is a column of X, so that it travels with its rows."""

from dataclasses import replace
from typing import Any

from quickset.data.frames.table import as_table
from quickset.data.matrix import Matrix
from quickset.data.targets import Targets, numbers_of
from quickset.distributed import is_lazy
from quickset.model.model import Model
from quickset.runtime.errors import DataError, suggestion

ROLES = ("offset", "exposure")


def column_names(targets: Targets) -> dict[str, str]:
    """For each role that was given as the name of a column."""
    return {role: name for role in ROLES if isinstance(name := getattr(targets, role), str)}


def split_off(X: Any, targets: Targets, names: dict[str, str]) -> tuple[Any, Targets]:
    """The predictors, and targets that hold those columns' values unless they have their own."""
    if not (names := names | column_names(targets)):
        return X, targets
    import narwhals

    frame = X if is_lazy(X) else narwhals.from_native(X, pass_through=True)
    present = list(getattr(frame, "columns", ()))
    for role, name in names.items():
        if isinstance(getattr(targets, role), str | None):
            if name not in present:
                hint = suggestion(name, map(str, present))
                raise DataError(f"{role} names the column {name!r}, which X does not have.{hint}")
            targets = replace(targets, **{role: X[name]})
    held = [name for name in set(names.values()) if name in present]
    if not held:
        return X, targets
    return (X.drop(columns=held) if is_lazy(X) else frame.drop(held).to_native()), targets


def offsets_in(model: Model, X: Any, offset: Any, exposure: Any) -> tuple[Any, Any]:
    """As given or, if neither is, from the columns that the model remembers."""
    if not model.needs_offset:
        return offset, exposure
    given = Targets(offset=offset, exposure=exposure)
    if offset is None and exposure is None and model.schema.named:
        given = Targets(offset=model.roles.offset, exposure=model.roles.exposure)
    found = {role: _column(X, role, name) for role, name in column_names(given).items()}
    return found.get("offset", offset), found.get("exposure", exposure)


def _column(X: Any, role: str, name: str) -> Any:
    if is_lazy(X):
        if name in getattr(X, "columns", ()):
            return X[name]
    elif not (isinstance(X, Matrix) or hasattr(X, "tocsr")) and name in (table := as_table(X)):
        return numbers_of(table[name], name)
    neutral = "exposure=1 asks for the rate" if role == "exposure" else "offset=0 leaves it out"
    raise DataError(
        f"This model was trained with an {role}, so it needs one to predict. X has no column "
        f"{name!r}. Add it or give {role}; {neutral}."
    )
