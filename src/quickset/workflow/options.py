"""Every option of `train` and `grid` that is not a model parameter, declared once.

Python, the command line and the web form derive from `OPTIONS`, `READ_OPTIONS` and the model's
`PARAMETERS`. This module imports nothing heavy, so that `quickset --help` can use it.
"""

# ruff: noqa: RUF009 (the calls in RunOptions make fields)

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, Literal

from quickset.data.read_options import ReadOptions
from quickset.runtime.limits import MAX_GRID_SIZE
from quickset.training.parameters import AUTO, PARAMETERS, Parameter

Command = Literal["train", "grid"]
Meaning = Literal["column", "columns", "table", "model", "name", "path", "text", "texts"]
ColumnKey = str | int  # a name, or a position from 0
FilePath = str | os.PathLike[str]
MAX_FOLDS = 1_000
SCORED_ROLES = ("response", "weight_column", "offset_column", "exposure_column")
TASK_ROLES = ("query_column", "position_column", "event_column", "upper_column")
JUDGED_ROLES = ("response", "weight_column", "query_column", "event_column", "upper_column")
ROLE_OPTIONS = (*SCORED_ROLES, *TASK_ROLES, "fold_column", "group_column", "time_column")


@dataclass(frozen=True)
class Option(Parameter):
    """An option with a `meaning` is text, or in Python also the thing that the text names."""

    meaning: Meaning | None = None
    only: Command | None = None

    @property
    def allowed(self) -> str:
        nouns = {
            "column": "a column's name or position",
            "columns": "a list of columns' names or positions",
            "path": "a path",
        }
        return nouns.get(self.meaning, "text") if self.meaning else super().allowed

    def check(self, value: Any) -> Any:
        if value is None:
            return self.default
        if self.meaning == "column" and isinstance(value, tuple):  # a label of several levels
            return str(value)
        if self.meaning == "columns" and isinstance(value, list):
            value = [str(each) if isinstance(each, tuple) else each for each in value]
        if self.meaning in ("table", "model", "texts") or self.name in ("workspace", "scheduler"):
            return value
        if self.meaning == "columns":
            is_several = hasattr(value, "__iter__") and not isinstance(value, str)
            return [_plain(each) for each in super().check(list(value) if is_several else [value])]
        return super().check(value)

    def _accepts(self, value: Any) -> bool:
        if self.meaning == "columns":
            return all(map(_is_column, value))
        if self.meaning == "column":
            return _is_column(value)
        if self.meaning is not None:
            return isinstance(value, str | os.PathLike if self.meaning == "path" else str)
        return super()._accepts(value)


def _is_column(value: Any) -> bool:
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def _plain(column: Any) -> str | int:
    return str(column) if isinstance(column, str) else int(column)


def _option(default: Any, kind: Any, help: str, group: str, *bounds: Any, **rest: Any) -> Any:
    """A field of RunOptions, which gives the option its name."""
    declared = Option("", default, kind, help, group, *bounds, **rest)
    return field(default=default, metadata={"option": declared})


def _text(meaning: Meaning, help: str, group: str, **rest: Any) -> Any:
    return _option(None, None, help, group, meaning=meaning, **rest)


# fmt: off
@dataclass(frozen=True, eq=False)
class RunOptions:
    """The checked options of one call. Those typed `Any` also take what their text names."""

    response: ColumnKey | None = _text(
        "column", "The column to predict. Rows without a value are skipped.", "Data")
    other_responses: Sequence[ColumnKey] | None = _text(
        "columns",
        "More columns to predict with the same model: all numbers, or all labels of 0 or 1.",
        "Data")
    ignored_columns: Sequence[ColumnKey] | None = _text(
        "columns", "Columns not to learn from, such as identifiers: names, or positions from 0.",
        "Data")
    keep_row_counters: bool = _option(
        False, bool,
        "Learn from columns such as id that only number the rows. By default they are left out.",
        "Data")
    classification: bool | None = _option(
        None, bool,
        "Whether the response holds classes or numbers. By default it is inferred and stated.",
        "Data", choices=(None,))
    weight_column: ColumnKey | None = _text("column", "The column of each row's weight.", "Data")
    offset_column: ColumnKey | None = _text(
        "column", "A column that is added to the raw score.", "Data")
    exposure_column: ColumnKey | None = _text(
        "column", "The column of exposure, such as years insured, for a loss with the log link.",
        "Data")
    query_column: ColumnKey | None = _text(
        "column", "Rank the rows that have the same value here. The response is their relevance.",
        "Ranking and survival")
    position_column: ColumnKey | None = _text(
        "column", "For ranking, where each row was shown. Its effect is left out of the scores.",
        "Ranking and survival")
    event_column: ColumnKey | None = _text(
        "column", "For survival: 1 if the response is the time of the event, 0 if that is to come.",
        "Ranking and survival")
    upper_column: ColumnKey | None = _text(
        "column",
        "For survival: the event came between the response and this time; blank if it is to come.",
        "Ranking and survival")

    validation: Any = _text(
        "table", "Other rows, with the same columns, to judge the model on.", "Validation")
    holdout_fraction: float = _option(
        0.0, float,
        "The share of the rows, from the end, to judge the model on instead of training on.",
        "Validation", 0, 0.99)
    n_folds: int = _option(
        0, int,
        "Cross-validation folds, shuffled and stratified. The model itself learns from all rows.",
        "Validation", 2, MAX_FOLDS, choices=(0,))
    fold_column: ColumnKey | None = _text(
        "column", "A column that gives each row's fold.", "Validation")
    group_column: ColumnKey | None = _text(
        "column", "Rows with the same value here stay on one side of every split.", "Validation")
    time_column: ColumnKey | None = _text(
        "column", "With this column, later rows always judge a model of earlier ones.",
        "Validation")
    keep_splits: bool = _option(
        False, bool, "Keep each fold's training and held-out rows as tables.", "Validation")

    checkpoint: Any = _text(
        "model", "A model to add n_estimators more rounds to. Its parameters are the defaults.",
        "Checkpoints")
    overwrite_checkpoint: bool = _option(
        False, bool, "Replace the checkpoint with the longer model.", "Checkpoints", only="train")
    resume_file: FilePath | None = _text(
        "path",
        "A file that holds the work so far, from which the same command carries on. It is "
        "removed at the end.", "Checkpoints")
    save_every: float = _option(
        60.0, float, "Seconds between saves to the resume file.", "Checkpoints", only="train")

    max_candidates: int | None = _option(
        None, int, "Try only this many combinations, drawn at random.",
        "Grid", 1, MAX_GRID_SIZE, choices=(None,), only="grid")
    time_budget: float | None = _option(
        None, float, "Seconds to spend, trying combinations in random order.",
        "Grid", 0, above_low=True, choices=(None,), only="grid")
    grid_parallelism: int | str = _option(
        AUTO, int, "Candidates trained at once. They share the n_jobs threads.",
        "Grid", 1, 1024, choices=(AUTO, False, True), only="grid")
    sort_by: str | None = _text(
        "text", "The metric to rank by, such as auc, error or mae. The default follows the loss.",
        "Grid", only="grid")
    keep_models: int = _option(
        1, int, "How many of the best candidates go into the workspace.",
        "Grid", 0, MAX_GRID_SIZE, only="grid")

    scheduler: Any = _text(
        "path",
        "The address of a Dask scheduler, whose workers do the training. In Python, also a "
        "client or a cluster.", "Running")

    output: FilePath | None = _text(
        "path", "The model file to write; of a grid, the best model's.", "Results")
    destination: str | None = _text(
        "name", "The name to keep the result under in the workspace.", "Results")
    workspace: Any = _text(
        "path", "A folder of named data sets and models. Its names can stand for files.",
        "Results")
    overwrite: bool = _option(False, bool, "Replace a result that exists already.", "Results")
    importance: bool = _option(
        True, bool, "Report each column's importance, partial dependence and interactions.",
        "Results")
    report_by: Sequence[ColumnKey] | None = _text(
        "columns", "Columns to show actual against expected by.", "Results")
# fmt: on


OPTIONS: dict[str, Option] = {
    each.name: replace(each.metadata["option"], name=each.name) for each in fields(RunOptions)
}
GRID_ONLY = {name: option.default for name, option in OPTIONS.items() if option.only == "grid"}
READ_OPTIONS = {
    each.name: Option(
        each.name,
        None,
        each.metadata["type"] if each.metadata["type"] in (int, bool) else None,
        each.metadata["help"],
        "Reading files",
        choices=(None,),
        meaning={str: "text", list: "texts"}.get(each.metadata["type"]),  # type: ignore[arg-type]
    )
    for each in fields(ReadOptions)
}


def options_for(command: Command) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if option.only in (None, command)}


def everything_for(command: Command) -> dict[str, Parameter]:
    """Every keyword of `train` or `grid` that text can give."""
    return {**options_for(command), **PARAMETERS, **READ_OPTIONS}


def changed_options(options: ReadOptions) -> dict[str, Any]:
    """Those that are not the default, as JSON values that ReadOptions takes."""
    plain = vars(options) | {
        "missing": list(options.missing),
        "types": [f"{name}={kind}" for name, kind in options.types],
    }
    return {name: value for name, value in plain.items() if value is not None and value != []}
