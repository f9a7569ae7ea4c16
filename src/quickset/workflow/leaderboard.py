"""A grid's candidates, best first."""

import html
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import stdev
from typing import TYPE_CHECKING, Any, overload

from quickset.objectives.metrics.registry import METRICS, Metrics
from quickset.runtime.errors import QuicksetError
from quickset.training.parameters import PARAMETERS, storable
from quickset.workflow.option_text import text_of

if TYPE_CHECKING:
    from quickset.estimators.model_io import Estimator
    from quickset.model.model import Model
    from quickset.reports.report import Report

# Shown where they apply.
BRIEF_METRICS = (
    "log_loss",
    "auc",
    "error",
    "rmse",
    "mae",
    "r2",
    "ndcg",
    "mrr",
    "concordance",
    "brier",
)


@dataclass(eq=False)
class Candidate:
    """One combination. Its model and report are trained when first asked for.

    `params` holds the values that the grid varies; `metrics` come from rows that it did not
    train on; `seconds` is the time of the fit, which several tree counts may share.
    """

    params: dict[str, Any]
    metrics: Metrics = field(default_factory=dict)
    fold_metrics: list[Metrics] = field(default_factory=list, repr=False)
    n_rounds: int | None = None
    seconds: float = 0.0
    error: str | None = None
    name: str | None = None  # of its model in the workspace
    model_id: str | None = None
    train: Callable[["Candidate"], Any] | None = field(default=None, repr=False)

    @cached_property
    def run(self) -> Any:
        """What `quickset.train` returns for this candidate."""
        if self.error is None and self.train is not None:
            return self.train(self)
        remedy = "Train it with its params."
        if self.name is not None:
            remedy = f"Its model is {self.name!r} in the workspace."
        reason = self.error or f"a stored or pickled leaderboard has no rows. {remedy}"
        raise QuicksetError(f"The candidate {self.params} has no model: {reason}")

    def __getstate__(self) -> dict[str, Any]:
        """With its run if that is trained, but without the rows to train it on."""
        return vars(self) | {"train": None}

    @property
    def model(self) -> "Estimator":
        return self.run.model

    @property
    def model_(self) -> "Model":
        return self.run.model_

    @property
    def report(self) -> "Report":
        return self.run.report

    def record(self) -> dict[str, Any]:
        """As JSON values."""
        shown = ("metrics", "fold_metrics", "n_rounds", "seconds", "error", "name", "model_id")
        return {"params": storable(self.params)} | {name: getattr(self, name) for name in shown}

    def rank(self, metric: str) -> tuple[bool, bool, float]:
        """Lower is better."""
        score, sign = self.metrics.get(metric), -1 if METRICS[metric].higher_is_better else 1
        return self.error is not None, score is None, sign * (score or 0.0)

    def spread(self, metric: str) -> float | None:
        """The standard deviation over the folds."""
        values = [value for fold in self.fold_metrics if (value := fold.get(metric)) is not None]
        return stdev(values) if len(values) > 1 else None


class Leaderboard(Sequence[Candidate]):
    """Ranked by `sort_by` on the rows that `rows` names. Failed candidates come last."""

    id: str | None = None  # in the workspace

    def __init__(
        self, candidates: Sequence[Candidate], sort_by: str, rows: str, notes: Sequence[str] = ()
    ) -> None:
        self._candidates = sorted(candidates, key=lambda candidate: candidate.rank(sort_by))
        self.sort_by, self.rows, self.notes = sort_by, rows, list(notes)
        self.was_stopped = False
        self.name: str | None = None  # in the workspace
        self.python_line = self.shell_line = ""

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Leaderboard":
        """From a grid's details in a workspace. Only named candidates have models there."""
        candidates = [Candidate(**each) for each in record["candidates"]]
        board = cls(candidates, record["sort_by"], record["rows"], record["notes"])
        board.was_stopped = record["was_stopped"]
        board.python_line, board.shell_line = record["python_line"], record["shell_line"]
        return board

    def record(self) -> dict[str, Any]:
        shown = ("sort_by", "rows", "notes", "was_stopped", "python_line", "shell_line")
        candidates = [candidate.record() for candidate in self]
        return {name: getattr(self, name) for name in shown} | {"candidates": candidates}

    def __len__(self) -> int:
        return len(self._candidates)

    @overload
    def __getitem__(self, index: int) -> Candidate: ...
    @overload
    def __getitem__(self, index: slice) -> list[Candidate]: ...
    def __getitem__(self, index: int | slice) -> Candidate | list[Candidate]:
        return self._candidates[index]

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._candidates)

    @property
    def best(self) -> Candidate:
        return self[0]

    @property
    def failed(self) -> list[Candidate]:
        return [candidate for candidate in self if candidate.error is not None]

    def columns(self, brief: bool = False) -> dict[str, list[Any]]:
        """Rank, parameters, metrics with `sort_by` first, rounds, seconds and `failure`."""
        columns: dict[str, list[Any]] = {"rank": list(range(1, len(self) + 1))}
        for name in self[0].params:
            columns[name] = _one_type(name, [each.record()["params"][name] for each in self])
        found = [name for name in METRICS if any(name in each.metrics for each in self)]
        if brief:
            found = [name for name in BRIEF_METRICS if name in found]
        for name in dict.fromkeys([self.sort_by, *found]):
            columns[name] = [each.metrics.get(name) for each in self]
            if name == self.sort_by and len(self[0].fold_metrics) > 1:
                columns[f"{name}_sd"] = [each.spread(name) for each in self]
        columns["rounds"] = [each.n_rounds for each in self]
        columns["seconds"] = [each.seconds for each in self]
        for title, attribute in (("model", "name"), ("failure", "error")):
            if any(values := [getattr(each, attribute) for each in self]):
                columns[title] = values
        return columns

    def to_frame(self, backend: str | None = None) -> Any:
        """A 'pandas', 'polars' or 'pyarrow' frame; by default, of the first that is installed."""
        from importlib.util import find_spec

        import narwhals

        backend = backend or next(filter(find_spec, ("pandas", "polars", "pyarrow")))
        return narwhals.from_dict(self.columns(), backend=backend).to_native()  # type: ignore[arg-type]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As CSV or Parquet, by the suffix."""
        from quickset.data.files import write_batches

        write_batches(path, [self.columns()])

    @property
    def caption(self) -> str:
        return f"{len(self):,} candidates, ranked by {self.sort_by} on {self.rows} rows"

    def cells(self, most: int = 50) -> list[list[str]]:
        """The heading and the best rows of the brief table, as text."""
        columns = self.columns(brief=True)
        body = zip(*(values[:most] for values in columns.values()), strict=True)
        return [list(columns), *([_cell(value) for value in row] for row in body)]

    def __repr__(self) -> str:
        rows = self.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.caption, *lines])

    def _repr_html_(self) -> str:
        lines = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for tag, row in zip(["th", *["td"] * len(self)], self.cells(), strict=False)
        ]
        body = "".join(f"<tr>{line}</tr>" for line in lines)
        return f"<table><caption>{html.escape(self.caption)}</caption>{body}</table>"


def _one_type(name: str, values: list[Any]) -> list[Any]:
    """Numbers stay numbers, but a frame's column cannot mix them with 'auto' or with lists."""
    kinds = set(map(type, values))
    if kinds in ({int}, {bool}) or kinds <= {str}:
        return values
    if kinds <= {int, float} and not name.startswith("max_features"):
        return [float(value) for value in values]
    return values if kinds == {float} else [text_of(PARAMETERS[name], value) for value in values]


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
