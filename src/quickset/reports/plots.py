"""Plotly figures of the objects that a model's methods return."""

from typing import Any

from quickset.explain.dependence import Dependence, Interactions
from quickset.reports.effects import curve_of, outputs_of, pairs_of
from quickset.reports.rendering.figures import dependence_figure, interactions_figure
from quickset.runtime.errors import ParameterError

SHOWN_PAIRS = 20


def plot(result: Dependence | Interactions, model: Any = None) -> Any:
    """A Plotly figure of `model.partial_dependence(...)` or `model.interaction_strength(...)`.

    Given the `model` too, the curves carry the names of its classes or quantiles.
    """
    from plotly.graph_objects import Figure

    if isinstance(result, Dependence):
        outputs = [] if model is None else outputs_of(getattr(model, "model_", model))
        return Figure(dependence_figure(curve_of(result, outputs)))
    if isinstance(result, Interactions):
        return Figure(interactions_figure(pairs_of(result, SHOWN_PAIRS)))
    raise ParameterError(
        "plot draws the result of model.partial_dependence or model.interaction_strength, "
        f"not a {type(result).__name__}.",
        "result",
    )
