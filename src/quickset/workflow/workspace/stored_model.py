"""A model on its way into a workspace: from a file or an object, to a line in the listing."""

import os
from pathlib import Path
from typing import Any

from quickset.model.file import load_model
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError


def model_from(given: Any) -> Model:
    """From a file, a fitted estimator, a run or a grid's candidate."""
    if isinstance(given, str | os.PathLike):
        if not (path := Path(given).expanduser()).is_file():
            raise ParameterError(f"There is no model file {os.fspath(given)}.")
        return load_model(path)
    model = getattr(given, "model_", given)
    if not isinstance(model, Model):
        kind = type(given).__name__
        raise ParameterError(f"Expected a fitted Quickset model or its file, not this {kind}.")
    return model


def model_details(model: Model) -> dict[str, Any]:
    """What a listing shows of a model without opening it."""
    return {
        "task": model.objective.task,
        "response": model.roles.response,
        "n_iterations": model.forest.n_iterations,
        "n_columns": len(model.schema),
    }
