"""Every option of `train` and `grid` that is not a model parameter, declared once.

Python, the command line and the web form derive from `OPTIONS`, `READ_OPTIONS` and the model's
`PARAMETERS`. This module imports nothing heavy, so that `quickset --help` can use it.
"""

import os
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal

from quickset.data.read_options import ReadOptions
from quickset.runtime.limits import MAX_GRID_SIZE
from quickset.training.parameters import AUTO, PARAMETERS, Parameter

Command = Literal["train", "grid"]
Meaning = Literal["column", "columns", "table", "model", "name", "path", "text", "texts"]
MAX_FOLDS = 1_000
SCORED_ROLES = ("response", "weight_column", "offset_column", "exposure_column")
ROLE_OPTIONS = (*SCORED_ROLES, "fold_column", "group_column", "time_column")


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


def _text(name: str, meaning: Meaning, help: str, group: str, **rest: Any) -> Option:
    return Option(name, None, None, help, group, meaning=meaning, **rest)


# fmt: off
_DECLARED = (
    _text("response", "column", "The column to predict. Rows without a value are skipped.", "Data"),
    _text("ignored_columns", "columns",
          "Columns not to learn from, such as identifiers: names, or positions from 0.", "Data"),
    Option("classification", None, bool,
           "Whether the response holds classes or numbers. By default it is inferred and stated.",
           "Data", choices=(None,)),
    _text("weight_column", "column", "The column of each row's weight.", "Data"),
    _text("offset_column", "column", "A column that is added to the raw score.", "Data"),
    _text("exposure_column", "column",
          "The column of exposure, such as years insured, for a loss with the log link.", "Data"),

    _text("validation", "table", "Other rows, with the same columns, to judge the model on.",
          "Validation"),
    Option("holdout_fraction", 0.0, float,
           "The share of the rows, from the end, to judge the model on instead of training on.",
           "Validation", 0, 0.99),
    Option("n_folds", 0, int,
           "Cross-validation folds, shuffled and stratified. The model itself learns from all "
           "rows.", "Validation", 2, MAX_FOLDS, choices=(0,)),
    _text("fold_column", "column", "A column that gives each row's fold.", "Validation"),
    _text("group_column", "column",
          "Rows with the same value here stay on one side of every split.", "Validation"),
    _text("time_column", "column",
          "With this column, later rows always judge a model of earlier ones.", "Validation"),
    Option("keep_splits", False, bool, "Keep each fold's training and held-out rows as tables.",
           "Validation"),

    _text("checkpoint", "model",
          "A model to add n_estimators more rounds to. Its parameters are the defaults.",
          "Checkpoints"),
    Option("overwrite_checkpoint", False, bool, "Replace the checkpoint with the longer model.",
           "Checkpoints", only="train"),
    _text("resume_file", "path",
          "A file that holds the work so far, from which the same command carries on. It is "
          "removed at the end.", "Checkpoints"),
    Option("save_every", 60.0, float, "Seconds between saves to the resume file.",
           "Checkpoints", only="train"),

    Option("max_candidates", None, int, "Try only this many combinations, drawn at random.",
           "Grid", 1, MAX_GRID_SIZE, choices=(None,), only="grid"),
    Option("time_budget", None, float,
           "Seconds to spend, trying combinations in random order.",
           "Grid", 0, above_low=True, choices=(None,), only="grid"),
    Option("grid_parallelism", AUTO, int,
           "Candidates trained at once. They share the n_jobs threads.",
           "Grid", 1, 1024, choices=(AUTO, False, True), only="grid"),
    _text("sort_by", "text",
          "The metric to rank by, such as auc, error or mae. The default follows the loss.",
          "Grid", only="grid"),
    Option("keep_models", 1, int, "How many of the best candidates go into the workspace.",
           "Grid", 0, MAX_GRID_SIZE, only="grid"),

    _text("scheduler", "path",
          "The address of a Dask scheduler, whose workers do the training. In Python, also a "
          "client or a cluster.", "Running"),

    _text("output", "path", "The model file to write; of a grid, the best model's.", "Results"),
    _text("destination", "name", "The name to keep the result under in the workspace.", "Results"),
    _text("workspace", "path",
          "A folder of named data sets and models. Its names can stand for files.", "Results"),
    Option("overwrite", False, bool, "Replace a result that exists already.", "Results"),
    Option("importance", True, bool,
           "Report each column's importance, partial dependence and interactions.", "Results"),
    _text("report_by", "columns", "Columns to show actual against expected by.", "Results"),
)
# fmt: on

OPTIONS = {option.name: option for option in _DECLARED}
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
