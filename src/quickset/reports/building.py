"""Working out a report's results from a model and its evaluations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from quickset.explain.importance import (
    GAIN,
    PERMUTATION,
    SHAP,
    ImportanceTable,
    importance_table,
    split_gains,
)
from quickset.explain.on_rows import mean_shap, permutation_importance
from quickset.model.derived.sources import feature_names
from quickset.model.forest import node_depths
from quickset.model.model import Model
from quickset.objectives.metrics.confidence import influences_on, interval_of
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.reports import effects as effect
from quickset.reports.breakdown import actual_expected, readable
from quickset.reports.curves import scores_of
from quickset.reports.evaluation import (
    OUT_OF_FOLD,
    TRAINING,
    Evaluation,
    offsets_of,
    outcomes_of,
)
from quickset.reports.histories import histories_of
from quickset.reports.leaks import leak_notes
from quickset.reports.results import Columns, Results, Scores, columns_of, headline_names
from quickset.runtime.errors import ParameterError, listing
from quickset.training.parameters import AUTO, PARAMETERS

BREAKDOWNS = 6


def results_of(
    model: Model,
    evaluations: Sequence[Evaluation],
    folds: Sequence[Evaluation],
    fold_history: Mapping[str, np.ndarray] | None,
    by: Sequence[str],
    effects: bool,
    notes: Sequence[str],
    measure: str | None,
) -> Results:
    judged = {each.name: (each, outcomes_of(model, each)) for each in evaluations}
    if not judged or len(judged) < len(evaluations):
        raise ParameterError("A report needs evaluations with different names.", "evaluations")
    main = max(reversed(judged), key=lambda name: (name != TRAINING, name != OUT_OF_FOLD))
    # This model has seen the rows of an out-of-fold evaluation: they are its training rows.
    tabled = [
        replace(each, name=TRAINING) if each.name == OUT_OF_FOLD else each
        for each in (judged[main][0], *evaluations)
        if each.table is not None
    ]
    importance = importance_table(model, _measured(model, judged[main][0], measure))
    used = list(compress(importance.columns, importance.percent))
    blank = {column.name for column in model.schema.columns if column.is_blank}
    plotted = [name for name in used if name not in blank]  # free text has no axis
    notes = [*notes, *_notes(model, *judged[main], has_splits=bool(used))]
    if tabled:
        notes += leak_notes(model, next((e for e in evaluations if e.name == TRAINING), tabled[0]))
    scores = {name: scores_of(model, name, pair[1]) for name, pair in judged.items()}
    if main != TRAINING:  # an interval would not make up for their flattery
        scores[main] = _with_intervals(model, scores[main], judged[main][1])
    found: dict[str, Any] = {"dependence": [], "interactions": {}, "effect_rows": None}
    if effects and used and tabled:
        if effect.is_affordable(model):
            found = effect.effects_of(model, tabled[0], plotted)
        else:
            notes.append(
                "Partial dependence and interactions are left out for a model this large; "
                "model.partial_dependence and model.interaction_strength give them."
            )
    response = ", ".join(model.target_names) or model.roles.response
    return Results(
        title=f"Model of {response}" if response else "Model report",
        task=model.objective.task,
        response=response,
        classes=model.objective.class_names or None,
        n_columns=len(model.schema),
        loss=model.objective.name,
        main_metric=model.objective.main_metric,
        rows=main,
        evaluations=scores,
        folds=[scores_of(model, f.name, outcomes_of(model, f), detailed=False) for f in folds],
        histories=histories_of(model, judged, main, fold_history),
        importance=_importance_columns(importance),
        importance_measure=importance.measure,
        derived=_derived_columns(model),
        trees=_tree_statistics(model),
        parameters={
            name: value
            for name, value in model.params.items()
            if name in PARAMETERS and value != PARAMETERS[name].default
        },
        chosen={k: v for k, v in model.chosen.items() if _is_worth_showing(model, k)},
        actual_expected=_breakdowns(model, *judged[main], by, plotted),
        grouped_by=list(dict.fromkeys(by)),
        notes=list(dict.fromkeys(notes)),
        ignored_columns=list(model.roles.ignored),
        roles={
            k: v for k, v in vars(model.roles).items() if v and k not in ("response", "ignored")
        },
        **found,
    )


def _is_worth_showing(model: Model, chosen: str) -> bool:
    return model.params.get(chosen, AUTO) == AUTO and chosen != "target_weights"


def _with_intervals(model: Model, scores: Scores, outcomes: Outcomes) -> Scores:
    intervals = {}
    for name in headline_names(model.objective.main_metric, scores.metrics):
        value = scores.metrics[name]
        if value is not None and (
            bounds := interval_of(name, value, influences_on(name, outcomes))
        ):
            intervals[name] = bounds
    return replace(scores, intervals=intervals)


def _measured(model: Model, rows: Evaluation, measure: str | None) -> tuple[str, np.ndarray] | None:
    if measure is None:
        return None
    if measure not in (PERMUTATION, SHAP):
        message = f"importance must be {PERMUTATION!r} or {SHAP!r}, not {measure!r}."
        raise ParameterError(message, "importance")
    targets = rows.targets
    if measure == SHAP:
        return measure, mean_shap(model, rows.table, sample_weight=targets.weight)
    options = offsets_of(targets) | {"sample_weight": targets.weight}
    return measure, permutation_importance(model, rows.table, targets.target, **options)


def _derived_columns(model: Model) -> Columns:
    """The members and outputs each have their own version of a feature; here they are one."""
    forest, gains = model.forest, Counter[str]()
    totals = np.bincount(
        forest.feature + 1, split_gains(model).clip(0), len(model.is_category) + 1
    )[1:]
    names = feature_names(model.derived, model.schema)
    for feature in np.flatnonzero(totals):
        if feature >= len(model.schema):
            gains[names[feature]] += totals[feature] / totals.sum()
    ranked = dict(gains.most_common())
    return {"feature": list(ranked)} | columns_of(share=list(ranked.values())) if ranked else {}


def _importance_columns(table: ImportanceTable) -> Columns:
    names = ["raw", "scaled", "percent", *["value", "share"] * (table.measure != GAIN)]
    return {"column": table.columns} | columns_of(**{name: getattr(table, name) for name in names})


def _breakdowns(
    model: Model, evaluation: Evaluation, outcomes: Outcomes, by: Sequence[str], used: list[str]
) -> dict[str, Columns]:
    if model.objective.couples_rows:
        if by:
            message = (
                f"Scores for {model.objective.task} are no expected values, to report by columns."
            )
            raise ParameterError(message, "report_by")
        return {}
    if evaluation.table is None:
        if by:
            raise ParameterError(f"The {evaluation.name} rows have no table to group by.", "by")
        return {}
    if by and model.target_names:
        raise ParameterError("A report by columns needs one target, not several.", "report_by")
    is_mean = model.n_outputs == 1 and not model.objective.quantile_levels
    is_mean |= outcomes.parameters is not None
    names = dict.fromkeys([*by, *used[: BREAKDOWNS * is_mean]])
    table = readable(model, evaluation.table)
    is_new = evaluation.name not in (TRAINING, OUT_OF_FOLD)
    return {name: actual_expected(model, table, name, outcomes, is_new) for name in names}


def _tree_statistics(model: Model) -> dict[str, float]:
    forest = model.forest
    statistics: dict[str, float] = {"n_iterations": forest.n_iterations, "n_trees": forest.n_trees}
    depths = leaves = np.zeros(1, np.int64)
    if forest.n_trees:
        depths = np.maximum.reduceat(node_depths(forest), forest.tree_starts[:-1])
        leaves = (np.diff(forest.tree_starts) + 1) // 2
    for name, values in (("depth", depths), ("leaves", leaves)):
        statistics |= {
            f"{how}_{name}": getattr(values, how)().item() for how in ("min", "mean", "max")
        }
    return statistics


def _notes(model: Model, main: Evaluation, outcomes: Outcomes, has_splits: bool) -> list[str]:
    notes = []
    if main.name == TRAINING:
        notes.append(
            "These scores come from the rows that the model was trained on, so they flatter it. "
            "Validation rows, a holdout or folds give honest ones."
        )
    if left_out := len(main.targets) - len(outcomes.target):
        notes.append(f"Rows left out for having no target or no weight: {left_out:,}.")
    if outcomes.labels is not None and not (sizes := outcomes.class_totals[0]).all():
        absent = np.asarray(model.objective.classes)[sizes == 0]
        notes.append(f"The {main.name} rows have none of class {listing(absent)}.")
    if not has_splits:
        notes.append("No tree has a split, so no column changes the prediction.")
    if model.target_names:
        notes.append("Each metric is the mean of the targets' own, over the rows that have them.")
    if len(model.objective.quantile_levels) > 1:
        notes.append(
            "RMSE, MAE, R² and residuals are those of the quantile nearest the median. The "
            "deviance (pinball loss) and the error by round are means over all quantiles."
        )
    return notes
