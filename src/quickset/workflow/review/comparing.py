"""`quickset.compare`: from models and a table to a comparison."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from quickset.data.names import distinct_names
from quickset.model.model import Model
from quickset.objectives.metrics.confidence import LEVEL
from quickset.reports.comparison import Comparison, common_metric, comparison_of
from quickset.runtime.errors import ParameterError, listing
from quickset.workflow.references import Source, open_model, source_of
from quickset.workflow.review.evaluating import evaluation_on
from quickset.workflow.scoring.api import Scoring


def compare(
    models: Sequence[Any] | Mapping[str, Any], data: Any, response: Any = None, **options: Any
) -> Comparison:
    """Judge two or more models on the same rows, which none of them should have learnt from.

    `models` are estimators, runs or model files, in a list or by name. `response` is a column or
    the targets themselves. The options are `metric`, `level` (0.95), `weight_column`,
    `group_column` (for rows that are not independent), `offset`, `exposure` and `n_jobs`.
    """
    if not isinstance(models, Mapping):
        given = models if isinstance(models, list | tuple) else [models]
        names = distinct_names(_name_of(model, place) for place, model in enumerate(given, 1))
        models = dict(zip(names, given, strict=True))
    opened = {str(name): open_model(model) for name, model in models.items()}
    return compare_on(opened, source_of(data, {}), response=response, **options)


def compare_on(
    models: Mapping[str, Model],
    source: Source,
    *,
    response: Any = None,
    metric: str | None = None,
    level: float = LEVEL,
    weight_column: str | None = None,
    group_column: str | None = None,
    offset: str | float | None = None,
    exposure: str | float | None = None,
    n_jobs: int | None = None,
    query_column: str | None = None,
    event_column: str | None = None,
    upper_column: str | None = None,
) -> Comparison:
    if len(models) < 2:
        raise ParameterError(f"Give two or more models to compare, not {len(models)}.", "models")
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ParameterError(
            f"level must lie between 0 and 1, as 0.95 does, not {level!r}.", "level"
        )
    metric = common_metric(models, metric)
    if response is None:
        response = _shared([model.roles.response for model in models.values()], "response")
    weights = [model.roles.weight for model in models.values()]
    usual_weight = None if weight_column else _shared(weights, "weight_column")
    # An offset is for the models that were trained with one, if any was.
    is_for_all = not any(model.needs_offset for model in models.values())
    named = {"query": query_column, "event": event_column, "upper": upper_column}
    judged, notes = {}, []
    for name, model in models.items():
        extras: dict[str, Any] = {"offset": offset, "exposure": exposure}
        scoring = Scoring(
            model, n_jobs=n_jobs, **extras if is_for_all or model.needs_offset else {}
        )
        evaluation, own_notes = evaluation_on(
            scoring,
            source,
            response,
            weight_column,
            usual_weight,
            group_column=group_column,
            task_columns=named,
        )
        judged[name] = model, evaluation
        notes += own_notes
    return comparison_of(judged, metric, float(level), notes)


def _name_of(model: Any, place: int) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    return getattr(model, "name", None) or f"model {place}"


def _shared(columns: list[str | None], option: str) -> str | None:
    """The column that the models were trained with."""
    if len(names := sorted(set(filter(None, columns)))) > 1:
        raise ParameterError(f"The models have {listing(names)} as {option}; name one.", option)
    return names[0] if names else None
