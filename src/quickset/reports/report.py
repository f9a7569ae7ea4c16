"""The report that users hold: results, and the ways to store and show them."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.reports.building import results_of
from quickset.reports.evaluation import Evaluation
from quickset.reports.rendering import page, terminal
from quickset.reports.results import Results, fields_of, rebuilt
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import DataError, ParameterError

__all__ = ["Evaluation", "Report", "build_report"]


class Report(Results):
    """Print it, show it in a notebook, or `save` it as .html, .json or .txt."""

    def to_json(self) -> str:
        return json.dumps(self, default=fields_of, allow_nan=False, separators=(",", ":"))

    def to_dict(self) -> dict[str, Any]:
        return json.loads(self.to_json())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Report":
        try:
            return rebuilt(cls, json.loads(text))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DataError(f"This is not a Quickset report ({error}).") from None

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        return page.document(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        forms: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".htm": self.to_html,
            ".json": self.to_json,
            ".txt": lambda: f"{self}\n",
        }
        form = forms.get(Path(path).suffix.lower())
        if form is None:
            raise ParameterError(f"A report is saved as .html, .json or .txt, not {path}.", "path")
        with replacing(path) as draft:
            draft.write_text(form(), encoding="utf-8")

    def __repr__(self) -> str:
        return terminal.plain_text(self)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        return terminal.renderables(self, options.max_width)

    def _repr_html_(self) -> str:
        return page.framed(self)


def build_report(
    model: Model,
    evaluations: Sequence[Evaluation],
    *,
    folds: Sequence[Evaluation] = (),
    fold_history: Mapping[str, np.ndarray] | None = None,
    by: Sequence[str] = (),
    effects: bool = True,
    notes: Sequence[str] = (),
) -> Report:
    """The headline figures come from the last evaluation that is neither training nor
    out-of-fold; failing that from the out-of-fold one, and failing that from the training one.

    `folds` get metrics only, and `fold_history` is the history pooled over their models. `by`
    names columns of the headline table, features or not, to show actual against expected by.
    `effects` adds partial dependence and interactions. A model with no recorded history has its
    errors replayed from a table, on a sample if that is large: score_each_iteration avoids it.
    """
    by = [by] if isinstance(by, str) else by
    results = results_of(model, evaluations, folds, fold_history, by, effects, notes)
    return Report(**fields_of(results))
