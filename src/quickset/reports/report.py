"""The report that users hold: results, and the ways to store and show them."""

from collections.abc import Mapping, Sequence

import numpy as np

from quickset.model.model import Model
from quickset.reports.building import results_of
from quickset.reports.document import Document
from quickset.reports.evaluation import Evaluation
from quickset.reports.rendering import contents, reviews
from quickset.reports.rendering.outline import Outline
from quickset.reports.results import DriftResults, Results, fields_of

__all__ = ["Drift", "Evaluation", "Report", "build_report"]


class Report(Document, Results):
    """Print it, show it in a notebook, or `save` it as .html, .json or .txt."""

    def _outline(self) -> Outline:
        return contents.page_outline(self)

    def _terminal_outline(self) -> Outline:
        return contents.terminal_outline(self)


class Drift(Document, DriftResults):
    """Print it, show it in a notebook, or `save` it as .html, .json or .txt."""

    def _outline(self) -> Outline:
        return reviews.drift_outline(self)


def build_report(
    model: Model,
    evaluations: Sequence[Evaluation],
    *,
    folds: Sequence[Evaluation] = (),
    fold_history: Mapping[str, np.ndarray] | None = None,
    by: Sequence[str] = (),
    effects: bool = True,
    notes: Sequence[str] = (),
    importance: str | None = None,
) -> Report:
    """The headline figures come from the last evaluation that is neither training nor
    out-of-fold; failing that from the out-of-fold one, and failing that from the training one.

    `folds` get metrics only, and `fold_history` is the history pooled over their models. `by`
    names columns of the headline table, features or not, to show actual against expected by.
    `effects` adds partial dependence and interactions. A model with no recorded history has its
    errors replayed from a table, on a sample if that is large: score_each_iteration avoids it.
    `importance` may be 'permutation' or 'shap', to measure that on the headline rows.
    """
    by = [by] if isinstance(by, str) else by
    results = results_of(model, evaluations, folds, fold_history, by, effects, notes, importance)
    return Report(**fields_of(results))
