"""From a request's files or frames to encoded rows: roles, skipped rows and the holdout."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from quickset.data.files.reading import no_rows_in_words
from quickset.data.frames.spelling import Spelling
from quickset.data.frames.table import Table
from quickset.data.frames.vector import Vector
from quickset.data.rows.file_rows import TableRows
from quickset.data.rows.labels import in_order
from quickset.data.rows.target_checks import reject_rows
from quickset.data.schema import Schema
from quickset.data.schema.frame_text import typed
from quickset.data.targets import FIELDS, Targets, labels_of, lower_bounds, numbers_of
from quickset.model.model import Model
from quickset.model.new_levels import with_schema
from quickset.objectives.coupled.queries import is_below_peak
from quickset.reports.evaluation import HOLDOUT, VALIDATION, metrics_of
from quickset.runtime.errors import DataError, ParameterError, listing
from quickset.training.parameters import PARAMETERS, Settings, Task
from quickset.training.rows.dataset import Dataset, prepare
from quickset.workflow.options import (
    MAX_FOLDS,
    SCORED_ROLES,
    TASK_ROLES,
)
from quickset.workflow.references import Source, columns_named
from quickset.workflow.request import Request
from quickset.workflow.rows.classes import (
    classes_with_held_out,
    coded,
    warn_in_notes,
    with_class_order,
    with_given_labels,
)
from quickset.workflow.rows.columns import Columns, divided_columns, responses_in
from quickset.workflow.rows.response import (
    choose_task,
    choose_task_of_several,
    without_missing_class,
)
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.rows.same_rows import copies_in_holdout, copies_in_validation
from quickset.workflow.rows.storage import Place


def load_rows(request: Request, place: Place) -> RunRows:
    options, checkpoint = request.options, request.checkpoint
    notes: list[str] = []
    source = _read_training(request, place)
    columns, features, roles = divided_columns(source, request, notes)
    table, responses = _role_columns(request, source, columns), responses_in(columns)
    used = _rows_with_response(table, responses, "training", notes)
    y = table[columns["response"]][used]
    if responses[1:]:
        task, note = choose_task_of_several(table.select(responses), options, request.params)
    else:
        task, note = choose_task(columns["response"], y, options, request.params)
    notes[:0] = [] if note is None else [note]
    if task == "classification" and not responses[1:]:
        request = with_class_order(request, source.header, columns["response"])
        table = with_given_labels(table, source.header, columns["response"])
    held_name, other, held = None, source, []
    if options.holdout_fraction:
        held_name, mask = HOLDOUT, _holdout(table, columns, used, options.holdout_fraction)
        used, held = used & ~mask, [(table, mask)]
    elif request.validation is not None:
        classes = labels_of(y, "y")[0] if y.kind == "category" else None
        other = _read_validation(request, place, source, columns, features, classes is not None)
        held_name, own = VALIDATION, _role_columns(request, other, _scored(columns), classes)
        held = [(own, _rows_with_response(own, responses, VALIDATION, notes))]
    own_targets = [_targets(table, columns, used)]
    own_targets += [_targets(own, _scored(columns), mask) for own, mask in held]
    pairs = zip((source, other), own_targets, strict=False)
    parts = [replace(rows.select(features), targets=given) for rows, given in pairs]
    data = _prepared(parts, task, request, held_name, notes)
    copies_in = copies_in_holdout if held_name == HOLDOUT else copies_in_validation
    if held_name is not None and (is_copy := copies_in(data)).any():
        skipped = f"{held_name.capitalize()} rows skipped for being copies of training rows"
        notes.append(f"{skipped}: {is_copy.sum():,}.")
        parts[1], kept = _without(parts[1], is_copy), np.flatnonzero(~is_copy)
        targets = data.targets.take(np.append(np.ones(data.n_train, bool), ~is_copy))
        data = replace(data, sources=(data.sources[0], data.sources[1].take(kept)), targets=targets)
    copied = data.targets.target.copy()  # it may be the caller's own array
    data = replace(data, targets=replace(data.targets, target=copied))
    _check_predictors(data, request, notes)
    if weightless := int(used.sum()) - data.n_train:
        notes.append(f"Training rows skipped for a weight or exposure of zero: {weightless:,}.")
    tables = ()
    if options.report_by:
        tables = _report_tables([source, other], parts, list(options.report_by))
    numbers = _fold_numbers(table, columns, data, options.n_folds)
    whole = source.loaded() if options.keep_splits else None
    rows = RunRows(data, roles, len(table), held_name, numbers, tables, notes, whole)
    if held and (counts := parts[1].targets.rows_that_count()) is not None:
        rows = replace(rows, held_kept=np.flatnonzero(counts))
    rows = place.placed(rows)
    if checkpoint is not None and held_name == HOLDOUT:
        _check_holdout_is_unseen(rows, with_schema(checkpoint, data.schema))
    return rows


def _check_holdout_is_unseen(rows: RunRows, checkpoint: Model) -> None:
    """A checkpoint that had this very holdout scores on it what its history says."""
    held, objective = rows.held_out(checkpoint, None), checkpoint.objective
    if objective.couples_rows:
        recorded = checkpoint.history.get("validation_loss", [math.nan])[-1]
        objective = objective.among(held.targets, rows.data.communicator)
        scores = np.atleast_2d(np.asarray(held.predictions))
        found = objective.losses_at(held.targets.target, scores)[0]
    else:
        recorded = checkpoint.history.get("validation_mse", [math.nan])[-1]
        found = metrics_of(checkpoint, held)["mse"]
        if checkpoint.target_names and held.predictions is not None:  # a gap counts as no error
            errors = objective.squared_errors(held.predictions, held.targets.target)
            found = np.average(errors, weights=held.targets.weight)
    if not math.isclose(recorded, found or 0.0, rel_tol=1e-4):
        warn_in_notes(
            rows.notes,
            "The checkpoint was not judged on this holdout. If it learnt from these rows, their "
            "scores flatter the model.",
            depth=5,
        )


def _read_training(request: Request, place: Place) -> TableRows:
    declared = request.params.get("categorical_features")
    names = declared if isinstance(declared, list | tuple) else [declared]
    schema = request.checkpoint.schema if request.checkpoint else None
    return _read(request.source, request, place, schema, [n for n in names if isinstance(n, str)])


def _read(
    source: Source, request: Request, place: Place, schema: Schema | None, categories: list[str]
) -> TableRows:
    """The `categories` keep their text, so that 410 and 410.0 stay apart."""
    types = [*((name, "category") for name in categories if name), *source.options.types]
    is_training = source is request.source
    try:
        as_text = replace(source, options=replace(source.options, types=types))
        table = place.table(as_text, schema, is_training)
    except ParameterError:  # a position, or a mistake that has an error of its own
        table = place.table(source, schema, is_training)
    if not table.n_rows:
        which = "training" if is_training else VALIDATION
        raise DataError(no_rows_in_words(source.data, table.header.names, f"The {which} data"))
    return table


def _read_validation(
    request: Request,
    place: Place,
    table: TableRows,
    columns: Columns,
    features: list[str],
    has_labels: bool,
) -> TableRows:
    """By the training table's rules, so that no column is read differently."""
    assert request.validation is not None
    schema = request.checkpoint.schema if request.checkpoint else None
    if request.validation.is_on_disk:
        declared = _categorical(request, features)
        schema = table.select(features).learn_schema(declared, before=schema)[0]
    other = _read(request.validation, request, place, schema, [columns["response"]] * has_labels)
    try:
        other.select([*features, *_scored(columns).values()])
    except DataError as error:
        raise ParameterError(f"validation: {error}", "validation") from None
    return other


def _scored(columns: Columns) -> Columns:
    """Those that validation rows need too."""
    return {
        role: name
        for role, name in columns.items()
        if role.split()[0] in (*SCORED_ROLES, *TASK_ROLES)
    }


def _role_columns(
    request: Request, source: TableRows, columns: Columns, classes: np.ndarray | None = None
) -> Table:
    """Typed by the rules of a file, whatever they came from. `classes` are those of training."""
    table = source.select([*dict.fromkeys(columns.values())]).loaded()
    told = Spelling.told_by(request.source.options)
    if request.checkpoint is not None:
        told = request.checkpoint.schema.spelling.updated(told)

    def column(name: str) -> Vector:
        if name == columns["response"] and (upper := columns.get("upper_column")):
            bounds = (numbers_of(typed(table[each], each, told), each) for each in (name, upper))
            return Vector("number", lower_bounds(*bounds))
        if name == columns["response"]:
            return without_missing_class(typed(table[name], name, told), classes)
        is_label = name in map(columns.get, ("group_column", "fold_column", "query_column"))
        return table[name] if is_label else typed(table[name], name, told)

    return table.replacing(dict(enumerate(map(column, table.names))))


def _rows_with_response(
    table: Table, responses: list[str], which: str, notes: list[str]
) -> np.ndarray:
    has_response = ~np.all([table[name].is_missing() for name in responses], axis=0)
    if not has_response.any():
        raise DataError(f"The response {listing(responses)} is missing in every {which} row.")
    if skipped := len(table) - int(has_response.sum()):
        notes.append(f"{which.capitalize()} rows skipped for having no response: {skipped:,}.")
    return has_response


def _holdout(table: Table, columns: Columns, used: np.ndarray, fraction: float) -> np.ndarray:
    """The last rows: in time if there are times, and in whole groups if there are groups."""
    rows = np.flatnonzero(used)
    n_train = math.floor((1 - Fraction(str(fraction))) * len(rows))
    order = np.arange(len(rows))
    if "time_column" in columns:
        order = _codes(table, columns["time_column"], rows)
    elif whole := columns.get("group_column") or columns.get("query_column"):
        codes = _codes(table, whole, rows)
        order = np.unique(codes, return_index=True)[1][codes]
    held = np.zeros(len(table), bool)
    held[rows] = order >= np.partition(order, n_train)[n_train]
    if held.sum() == len(rows):
        message = f"A holdout_fraction of {fraction} leaves none of the {len(rows):,} rows"
        raise ParameterError(f"{message} to train on.", "holdout_fraction")
    return held


def _codes(table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    codes = labels_of(table[name][rows], name)[1]
    reject_rows(codes < 0, f"Column {name!r} is missing", lambda bad: rows[bad].tolist())
    return codes


def _targets(table: Table, columns: Columns, used: np.ndarray) -> Targets:
    """Unused rows get weight zero, so that errors count rows as the user does."""
    stand_ins: Any = slice(None)
    if not used.all():
        stand_ins = np.where(used, np.arange(len(table)), used.argmax())
    values: dict[str, Any] = {}
    if len(responses := responses_in(columns)) > 1:
        values["response"] = table.select(responses).take(stand_ins)
        columns = {role: name for role, name in columns.items() if name not in responses}
    for role, name in columns.items():
        values[role] = table[name][stand_ins]
        is_bad = used & values[role].is_missing() & (role != "upper_column")
        reject_rows(is_bad, f"The {role.replace('_', ' ')} {name!r} is missing")
        if role in (*SCORED_ROLES[1:], *TASK_ROLES[1:]):
            values[role] = numbers_of(values[role], name)
    if not used.all():
        values["weight_column"] = np.where(used, values.get("weight_column", 1.0), 0.0)
    given: dict[str, Any] = {name: values.get(field.option) for name, field in FIELDS.items()}
    return Targets(**given)


def _without(part: TableRows, is_left_out: np.ndarray) -> TableRows:
    """`is_left_out` is a mask of the rows that count."""
    given, counts = part.targets.weight, part.targets.rows_that_count()
    weight = np.ones(len(part.targets)) if given is None else given.copy()
    weight[is_left_out if counts is None else np.flatnonzero(counts)[is_left_out]] = 0
    return replace(part, targets=replace(part.targets, weight=weight))


def _categorical(request: Request, features: list[str]) -> Any:
    """Positions count the predictors, and text from a flag may be either name or position."""
    given = request.params.get("categorical_features")
    if not isinstance(given, list | tuple):
        return given
    is_text = all(isinstance(each, str) for each in given)
    return columns_named(features, given, "categorical_features") if is_text else given


def _prepared(
    parts: list[TableRows], task: Task, request: Request, held_name: str | None, notes: list[str]
) -> Dataset:
    settings = Settings(
        task,
        categorical_features=_categorical(request, parts[0].header.names),
        n_classes=PARAMETERS["n_classes"].check(request.params.get("n_classes")),
    )
    classes, order = None, PARAMETERS["class_order"].check(request.params.get("class_order"))
    losses = request.params.get("loss")
    is_ordinal = "ordinal" in (losses if isinstance(losses, list) else [losses])
    if task == "classification" and held_name and not isinstance(parts[0].targets.target, Table):
        classes = classes_with_held_out(parts, held_name, notes)
    if classes is None or settings.n_classes or request.checkpoint is not None:
        settings = replace(settings, class_order=order, loss="ordinal" if is_ordinal else "auto")
        return prepare(parts[0], settings, (*parts, None)[1], request.checkpoint)
    classes = in_order(classes, order, is_ordinal)
    training, held = (coded(part, classes) for part in parts)
    data = prepare(training, replace(settings, n_classes=len(classes)), held)
    return replace(data, targets=replace(data.targets, classes=classes))


def _check_predictors(data: Dataset, request: Request, notes: list[str]) -> None:
    def varies(index: int) -> bool:
        values = next(data.chunks()).column(index)
        is_missing = np.isnan(values)
        return not is_missing.all() and bool(is_missing.any() or (values != values[0]).any())

    is_held = data.sources[0].is_in_memory  # or it would take a pass over the files
    if is_held and not data.schema.text_columns and not any(map(varies, range(len(data.schema)))):
        raise DataError(
            f"Every predictor ({listing(data.schema.names)}) is constant, missing or an "
            "identifier, so there is nothing to learn from."
        )
    if blank := [column.name for column in data.schema.columns if column.is_unused]:
        notes.append(f"Columns unused for being empty or all different: {listing(blank)}.")
    texts = [column.name for column in data.schema.columns if column.is_text and column.is_blank]
    derives, rounds = (
        request.params.get(name, "auto") for name in ("derive_features", "n_estimators")
    )
    if texts and (derives is False or (derives == "auto" and rounds != "auto")):
        notes.append(f"Free text is learnt from only with derive_features: {listing(texts)}.")


def _report_tables(tables: list[TableRows], parts: list[TableRows], by: list[Any]) -> Any:
    """The rows that count, with their predictors and the columns to report by."""
    taken = []
    for table, part in zip(tables, parts, strict=False):
        wanted = columns_named(table.header.names, by, "report_by")
        table = table.select([*dict.fromkeys([*part.header.names, *wanted])])
        counts = part.targets.rows_that_count()
        taken.append(table if counts is None else table.take(counts))
    return tuple(taken)


def _fold_numbers(table: Table, columns: Columns, data: Dataset, n_folds: int) -> np.ndarray | None:
    if (name := columns.get("fold_column")) is None:
        return None
    numbers = _codes(table, name, np.arange(len(table)) if data.kept is None else data.kept)
    count = int(numbers.max()) + 1
    if not 2 <= count <= MAX_FOLDS or n_folds not in (0, count):
        needed = f"n_folds is {n_folds}" if n_folds else f"it needs 2 to {MAX_FOLDS:,}"
        message = f"The fold column {name!r} has {count:,} distinct values, but {needed}."
        raise ParameterError(message, "fold_column")
    if data.targets.query is not None:
        is_split = is_below_peak(numbers, data.targets.query[: data.n_train], data.communicator)
        data.reject(is_split, f"The fold column {name!r} must keep a query whole, but splits some")
    return numbers
