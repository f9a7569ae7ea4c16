"""Plotly figures of the objects that a model's methods return."""

from numbers import Integral
from typing import Any

from quickset.data.frames.values import level_text
from quickset.data.schema import Schema
from quickset.explain.attributions import Attributions
from quickset.explain.dependence import Dependence, Interactions
from quickset.reports.effects import as_the_columns_read, curve_of, labels_of, outputs_of, pairs_of
from quickset.reports.rendering import shap_figures
from quickset.reports.rendering.figures import dependence_figure, interactions_figure
from quickset.runtime.errors import ParameterError, listing

SHOWN_PAIRS = 20


def plot(
    result: Dependence | Interactions | Attributions,
    model: Any = None,
    *,
    row: int | None = None,
    column: Any = None,
    output: Any = None,
) -> Any:
    """A Plotly figure of `model.partial_dependence(...)` or `model.interaction_strength(...)`.

    Given the `model` too, the curves carry the names of its classes or quantiles.

    `model.attributions(...)` gives a beeswarm, or the waterfall of a `row`, or the dependence plot
    of a `column`. Where there are several classes or quantiles, `output` names one.
    """
    from plotly.graph_objects import Figure

    if isinstance(result, Attributions):
        return Figure(_shap_figure(result, row, column, output))
    if any(each is not None for each in (row, column, output)):
        raise ParameterError("row, column and output are for model.attributions.", "result")
    if isinstance(result, Dependence):
        names_of = outputs_of if result.scale == "raw" else labels_of
        if (bare := getattr(model, "model_", model)) is None:
            return Figure(dependence_figure(curve_of(result)))
        return Figure(
            dependence_figure(as_the_columns_read(bare, curve_of(result, names_of(bare))))
        )
    if isinstance(result, Interactions):
        return Figure(interactions_figure(pairs_of(result, SHOWN_PAIRS)))
    raise ParameterError(
        "plot draws the result of model.partial_dependence or model.interaction_strength, "
        f"or of model.attributions, not a {type(result).__name__}.",
        "result",
    )


def _shap_figure(found: Attributions, row: int | None, column: Any, output: Any) -> Any:
    if row is not None and column is not None:
        raise ParameterError("Give a row or a column, not both.", "row")
    names = [text for text in (str(output), level_text(output)) if text in found.outputs]
    if not names and (found.outputs or output is not None):
        known = f"one of {listing(found.outputs)}" if found.outputs else "None for this model"
        raise ParameterError(f"output must be {known}; got {output!r}.", "output")
    place, n_rows = found.outputs.index(names[0]) if names else 0, len(found.values)
    if not n_rows:
        raise ParameterError("There are no rows to plot.", "result")
    if column is not None:
        index = Schema(found.columns).position(column, "column")
        return shap_figures.shap_dependence_figure(found, index, place)
    if row is None:
        return shap_figures.beeswarm_figure(found, place)
    if not (isinstance(row, Integral) and -n_rows <= row < n_rows):
        raise ParameterError(f"row must be a position among {n_rows:,} rows; got {row!r}.", "row")
    return shap_figures.waterfall_figure(found, row, place)
