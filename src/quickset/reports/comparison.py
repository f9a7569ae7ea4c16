"""Several models on the same rows, with a paired confidence interval for each difference.

Models tend to find the same rows hard. Pairing takes that out, so a difference is often clear even
where the models' own intervals overlap.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.objectives.metrics.confidence import influences_on, interval_of, margins
from quickset.objectives.metrics.registry import METRICS, metrics_from
from quickset.objectives.objective import Objective
from quickset.reports.document import Document
from quickset.reports.evaluation import Evaluation, counted_rows, outcomes_of
from quickset.reports.rendering.outline import Outline
from quickset.reports.rendering.reviews import comparison_outline
from quickset.reports.results import Columns, ComparisonResults
from quickset.runtime.errors import DataError, ParameterError, listing, suggestion

OF_THE_LOSS = ("deviance", "deviance_explained")


class Comparison(Document, ComparisonResults):
    """Print it, show it in a notebook, or `save` it as .html, .json or .txt."""

    def _outline(self) -> Outline:
        return comparison_outline(self)


def comparison_of(
    judged: Mapping[str, tuple[Model, Evaluation]], metric: str, level: float, notes: Sequence[str]
) -> Comparison:
    """Of evaluations of the same rows, on those that count for every model."""
    counts = np.all([counted_rows(*pair) for pair in judged.values()], axis=0)
    values: dict[str, float] = {}
    influences: dict[str, np.ndarray] = {}
    for name, (model, rows) in judged.items():
        weight = counts * (1.0 if rows.targets.weight is None else rows.targets.weight)
        outcomes = outcomes_of(model, replace(rows, targets=replace(rows.targets, weight=weight)))
        if (value := metrics_from(outcomes, [metric]).get(metric)) is None:
            raise DataError(f"{metric} has no meaning for {name!r} on these rows. Choose another.")
        values[name], influences[name] = value, influences_on(metric, outcomes)
    names = sorted(values, key=values.__getitem__, reverse=bool(METRICS[metric].higher_is_better))

    def difference(name: str, other: str) -> dict[str, Any]:
        gap, paired = values[name] - values[other], influences[name] - influences[other]
        is_same = not gap and not paired.any()
        found = (0.0, 0.0) if is_same else margins(paired, level)
        lower, upper = (None, None) if found is None else (gap + found[0], gap + found[1])
        is_clear = lower is not None and upper is not None and not lower <= 0 <= upper
        return {"difference": gap, "lower": lower, "upper": upper, "is_clear": is_clear}

    def score(name: str) -> dict[str, Any]:
        lower, upper = interval_of(metric, values[name], influences[name], level) or (None, None)
        return {"value": values[name], "lower": lower, "upper": upper, "is_best": name == names[0]}

    if left_out := int((~counts).sum()):
        notes = [*notes, f"Rows left out for having no target or no weight: {left_out:,}."]
    pairs = [{"model": b, "against": a} | difference(b, a) for a, b in combinations(names, 2)]
    return Comparison(
        metric=metric,
        level=level,
        n_rows=int(counts.sum()),
        models=_columns([{"model": name} | score(name) for name in names]),
        differences=_columns(pairs),
        notes=list(dict.fromkeys(notes)),
    )


def _columns(rows: list[dict[str, Any]]) -> Columns:
    return {name: [row[name] for row in rows] for name in rows[0]}


def common_metric(models: Mapping[str, Model], wanted: str | None) -> str:
    usable = common_metrics(models)
    if wanted is None or wanted in usable:
        return wanted or usable[0]
    hint = " The models' losses differ." if wanted in OF_THE_LOSS else suggestion(wanted, usable)
    message = f"metric must be one of {', '.join(usable)}, not {wanted!r}.{hint}"
    raise ParameterError(message, "metric")


def common_metrics(models: Mapping[str, Model]) -> list[str]:
    """Those that mean the same for all. The first is their loss or, if those differ, the RMSE."""
    objectives = {name: model.objective for name, model in models.items()}
    (first_name, first), *_ = objectives.items()
    for name, objective in objectives.items():
        if (objective.couples_rows or first.couples_rows) and objective.task != first.task:
            message = f"{first_name!r} is for {first.task}, but {name!r} is for {objective.task}."
            raise ParameterError(f"{message} They cannot be compared.", "models")
        if (
            objective.task == "ranking"
            and len(
                {
                    (getattr(o, "cutoff", 0), getattr(o, "has_exponential_gain", 0))
                    for o in (first, objective)
                }
            )
            > 1
        ):
            message = f"{first_name!r} and {name!r} differ in ndcg_at or gain, so their metrics do."
            raise ParameterError(f"{message} They cannot be compared.", "models")
        if objective.class_names != first.class_names:
            kinds = [listing(each.class_names) or "numbers" for each in (first, objective)]
            message = f"{first_name!r} predicts {kinds[0]}, but {name!r} predicts {kinds[1]}."
            raise ParameterError(f"{message} They cannot be compared.", "models")
        if objective.target_names != first.target_names:
            message = f"{first_name!r} and {name!r} predict different targets."
            raise ParameterError(f"{message} They cannot be compared.", "models")
    same_loss = bool(first.class_names) or len(set(map(_loss_of, objectives.values()))) == 1
    usable = [
        name
        for name, metric in METRICS.items()
        if metric.higher_is_better is not None
        and all(name in each.metric_names for each in objectives.values())
        and (same_loss or name not in OF_THE_LOSS)
    ]
    usual = first.main_metric if same_loss else "crps" if "crps" in usable else usable[0]
    return list(dict.fromkeys([usual, *usable]))


def _loss_of(objective: Objective) -> tuple[Any, ...]:
    settings = () if objective.target_names else objective.settings
    return objective.name, objective.link.name, *settings
