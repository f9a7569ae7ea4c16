"""`quickset.compare`: from models and a table to a comparison."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from quickset.data.names import distinct_names
from quickset.model.model import Model
from quickset.objectives.metrics.confidence import LEVEL
from quickset.reports.comparison import Comparison, common_metric, comparison_of
from quickset.reports.evaluation import NEW_DATA
from quickset.runtime.errors import ParameterError, listing
from quickset.workflow.references import Source, open_model, source_of
from quickset.workflow.review.evaluating import evaluation_on
from quickset.workflow.review.held_out import HeldOut, on_shared_rows, shared_places
from quickset.workflow.scoring.api import Scoring
from quickset.workflow.workspace.entry import Entry


def compare(
    models: Sequence[Any] | Mapping[str, Any],
    data: Any = None,
    response: Any = None,
    **options: Any,
) -> Comparison:
    """Judge two or more models on the same rows, which none of them should have learnt from.

    `models` are estimators, runs or model files, in a list or by name. `response` is a column or
    the targets themselves. The options are `metric`, `level` (0.95), `weight_column`,
    `group_column` (for rows that are not independent), `offset`, `exposure` and `n_jobs`.

    Without `data`, runs or a workspace's entries are judged on the rows that they all held out.
    """
    if not isinstance(models, Mapping):
        given = models if isinstance(models, list | tuple) else [models]
        names = distinct_names(_name_of(model, place) for place, model in enumerate(given, 1))
        models = dict(zip(names, given, strict=True))
    opened = {str(name): open_model(model) for name, model in models.items()}
    if data is not None:
        return compare_on(opened, source_of(data, {}), response=response, **options)
    for option in {*options, *["response"] * (response is not None)} - {"metric", "level"}:
        raise ParameterError(f"{option} needs data to judge the models on.", option)
    held = {str(name): held_out_of(model) for name, model in models.items()}
    return compare_held_out(opened, held, **options)


def held_out_of(model: Any) -> HeldOut | None:
    return (
        HeldOut.read(model.folder) if isinstance(model, Entry) else getattr(model, "held_out", None)
    )


def compare_held_out(
    models: Mapping[str, Model],
    held: Mapping[str, HeldOut | None],
    metric: str | None = None,
    level: float = LEVEL,
) -> Comparison:
    metric, kept = _checked_metric(models, metric, level), list[HeldOut]()
    _shared([model.roles.weight for model in models.values()], "weight_column")
    for name, rows in held.items():
        if rows is None:
            raise ParameterError(f"{name!r} has no held-out predictions. Give data.", "data")
        if len(shared_places([*kept, rows])) < 2 or not rows.shares_rows_with([*kept, rows][0]):
            raise ParameterError(f"{name!r} held out other rows than the rest. Give data.", "data")
        kept.append(rows)
    judged = dict(zip(models, zip(models.values(), on_shared_rows(kept), strict=True), strict=True))
    return comparison_of(judged, metric, float(level), [])


def _checked_metric(models: Mapping[str, Model], metric: str | None, level: float) -> str:
    if len(models) < 2:
        raise ParameterError(f"Give two or more models to compare, not {len(models)}.", "models")
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ParameterError(
            f"level must lie between 0 and 1, as 0.95 does, not {level!r}.", "level"
        )
    return common_metric(models, metric)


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
    metric = _checked_metric(models, metric, level)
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
    return comparison_of(judged, metric, float(level), notes).naming({NEW_DATA: source.name})


def _name_of(model: Any, place: int) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    return getattr(model, "name", None) or f"model {place}"


def _shared(columns: list[str | None], option: str) -> str | None:
    """The column that the models were trained with."""
    if len(names := sorted(set(filter(None, columns)))) > 1:
        raise ParameterError(f"The models have {listing(names)} as {option}; name one.", option)
    return names[0] if names else None
