"""`quickset.evaluate`: judging a model on new rows that have the response."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.binning.bins import spread_rows
from quickset.data.files import read_table
from quickset.data.files.reading import no_rows_in_words
from quickset.data.frames.adapters import vector_of
from quickset.data.frames.table import Table
from quickset.data.frames.vector import Vector
from quickset.data.names import positional_names
from quickset.data.rows.several_targets import target_columns
from quickset.data.rows.target_checks import check_times, reject_rows
from quickset.data.schema.encoding import encode, take_rows
from quickset.data.schema.frame_text import typed
from quickset.data.targets import Targets, codes_of, labels_of, lower_bounds, numbers_of
from quickset.model.model import Model
from quickset.reports.drift import DriftCounter
from quickset.reports.evaluation import NEW_DATA, Evaluation
from quickset.reports.report import Report, build_report
from quickset.runtime.errors import DataError, ParameterError
from quickset.workflow.references import (
    Source,
    column_named,
    columns_named,
    model_name,
    open_model,
    source_of,
)
from quickset.workflow.rows.response import without_missing_class
from quickset.workflow.scoring.api import Scoring

DRIFT_ROWS = 20_000


def evaluate(model: Any, data: Any, *, n_iterations: int | None = None, **columns: Any) -> Report:
    """The report of an estimator or a model file on a frame or a file.

    `response`, `weight_column`, `offset`, `exposure`, `query_column`, `event_column` and
    `upper_column` default to the columns of training; `by` lists columns to compare actual and
    expected by. `importance` may be 'permutation' or 'shap', to rank the columns by that measure
    on these rows.
    """
    extras = {name: columns.pop(name, None) for name in ("offset", "exposure")}
    scoring = Scoring(open_model(model), n_iterations=n_iterations, **extras)
    report = report_on(scoring, source_of(data, {}), **columns)
    return report.naming({"model": model_name(model)})


def report_on(
    scoring: Scoring,
    source: Source,
    *,
    response: Any = None,
    weight_column: str | None = None,
    by: Sequence[str] = (),
    effects: bool = True,
    importance: str | None = None,
    query_column: str | None = None,
    event_column: str | None = None,
    upper_column: str | None = None,
) -> Report:
    model, by = scoring.model.head(scoring.n_iterations), [by] if isinstance(by, str) else by
    response = model.roles.response if response is None else response
    named = {"query": query_column, "event": event_column, "upper": upper_column}
    rows, notes = evaluation_on(
        scoring, source, response, weight_column, model.roles.weight, by, task_columns=named
    )
    by = columns_named(getattr(rows.table, "names", model.schema.names), by, "report_by")
    report = build_report(model, [rows], by=by, effects=effects, notes=notes, importance=importance)
    report = report.naming({NEW_DATA: source.name})
    if model.profile is None:
        return report
    counter, n_rows = DriftCounter(model, model.profile, scoring.n_jobs), len(rows.targets)
    counter.add(encode(model.schema, take_rows(rows.table, spread_rows(n_rows, DRIFT_ROWS))))
    unseen = {name: count / n_rows for name, count in scoring.unseen.items()}
    return replace(report, drift=counter.results(unseen, scoring.absent))


def evaluation_on(
    scoring: Scoring,
    source: Source,
    response: Any,
    weight_column: str | None,
    usual_weight: str | None,
    by: Sequence[str] = (),
    group_column: str | None = None,
    task_columns: Mapping[str, str | None] | None = None,
) -> tuple[Evaluation, list[str]]:
    """The rows, and notes on them. `usual_weight` is used if the data has it and none is named."""
    model = scoring.model
    response = list(model.target_names) or None if response is None else response
    if response is None:
        raise ParameterError("The model does not know its response; name it.", "response")
    table = read_table(
        source.data, source.options, model.schema, optional=scoring.optional, n_jobs=scoring.n_jobs
    )
    if not len(table):
        raise DataError(no_rows_in_words(source.data, table.names))
    others, notes = columns_named(table.names, by, "report_by"), []

    def column(wanted: str | int, option: str) -> tuple[Any, str]:
        others.append(column_named(table.names, wanted, option))
        return typed(table[others[-1]], others[-1], model.schema.spelling), others[-1]

    classes, weight, group = model.objective.classes, None, None
    given: tuple[Any, str]
    if model.target_names and _names_columns(response):
        names = response if isinstance(response, list) else [response, *model.target_names[1:]]
        columns = [column(name, "response")[0] for name in names]
        given = Table(positional_names(len(names)), columns, len(table), named=False), "response"
    elif not isinstance(response, str | int):
        given = response, "y"
    elif classes is not None and all(isinstance(label, str) for label in classes):
        others.append(name := column_named(table.names, response, "response"))
        given = without_missing_class(_labels(model, table, name), classes), name
    else:
        given = column(response, "response")
    if model.target_names:
        target = target_columns(given[0], given[1], model.target_names)[1]
    else:
        target = numbers_of(*given) if classes is None else codes_of(classes, *given)
    if len(target) != len(table):
        raise DataError(f"There are {len(table):,} rows but {len(target):,} targets.")
    if weight_column is None and usual_weight in table.names:
        weight_column = usual_weight
    if weight_column is not None:
        weight = numbers_of(*column(weight_column, "weight_column"))
    elif usual_weight is not None:
        notes.append(f"The data has no {usual_weight!r}, so every row has the same weight.")
    if group_column is not None:
        others.append(column_named(table.names, group_column, "group_column"))
        group = labels_of(table[others[-1]], group_column)[1]
        if (group < 0).any():
            raise DataError(f"The group column {group_column!r} has missing values.")
    others += (own := _task_columns(model, table, task_columns or {})).values()
    fields: dict[str, Any] = {
        field: labels_of(table[name], name)[1]
        if field == "query"
        else numbers_of(typed(table[name], name, model.schema.spelling), name)
        for field, name in own.items()
    }
    if "query" in fields:
        reject_rows((fields["query"] < 0) & ~np.isnan(target), "The query is missing")
    if "upper" in fields:
        target = lower_bounds(target, fields["upper"])
    check_times(Targets(target, **fields), lambda is_bad, what: reject_rows(is_bad, f"The {what}"))
    features, extras = scoring.inputs(table, others)
    notes += filter(None, [scoring.unseen_note])
    by_row: dict[str, Any] = {
        k: np.broadcast_to(v, len(table)) for k, v in extras.items() if v is not None
    }
    targets = Targets(target, weight, group=group, **fields, **by_row)
    shown = scoring.completed(table) if by and model.schema.named else features
    return Evaluation(NEW_DATA, targets, table=shown), notes


def _task_columns(model: Model, table: Table, given: Mapping[str, str | None]) -> dict[str, str]:
    """By field of Targets, what a ranking or survival model is judged by besides the response."""
    task, named = model.objective.task, {field: name for field, name in given.items() if name}
    fields = {"ranking": ["query"], "survival": ["event", "upper"]}.get(task, [])
    for field in set(named) - set(fields):
        raise ParameterError(f"{field}_column does not apply to {task}.", f"{field}_column")
    named = named or {field: name for field in fields if (name := getattr(model.roles, field))}
    if fields and len(named) != 1:
        options = " or ".join(f"{field}_column" for field in fields)
        raise ParameterError(f"To judge a {task} model, give {options}.", f"{fields[0]}_column")
    return {field: column_named(table.names, n, f"{field}_column") for field, n in named.items()}


def _names_columns(response: Any) -> bool:
    names = response if isinstance(response, list) else [response]
    return all(isinstance(name, str | int) for name in names)


def _labels(model: Model, table: Table, name: str) -> Vector:
    """As the file has them: these rows alone might make them look like numbers."""
    text = replace(vector_of(table.original(name), name).coded(), told_kind="category")
    return typed(text, name, model.schema.spelling)
