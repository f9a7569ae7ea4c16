"""Working out a report's results from a model and its evaluations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quickset.explain.importance import importance_table
from quickset.model.forest import node_depths
from quickset.model.model import Model
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.reports import effects as effect
from quickset.reports.breakdown import actual_expected, readable
from quickset.reports.curves import scores_of
from quickset.reports.evaluation import (
    OUT_OF_FOLD,
    TRAINING,
    Evaluation,
    outcomes_of,
)
from quickset.reports.histories import histories_of
from quickset.reports.results import Columns, Results, columns_of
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
) -> Results:
    judged = {each.name: (each, outcomes_of(model, each)) for each in evaluations}
    if not judged or len(judged) < len(evaluations):
        raise ParameterError("A report needs evaluations with different names.", "evaluations")
    main = max(reversed(judged), key=lambda name: (name != TRAINING, name != OUT_OF_FOLD))
    importance = importance_table(model)
    used = importance.columns[: np.count_nonzero(importance.percent)]
    notes = [*notes, *_notes(model, *judged[main], has_splits=bool(used))]
    tabled = [each for each in (judged[main][0], *evaluations) if each.table is not None]
    found: Any = [], {}, None
    if effects and used and tabled:
        if effect.is_affordable(model):
            found = effect.effects_of(model, tabled[0], used)
        else:
            notes.append(
                "Partial dependence and interactions are left out for a model this large; "
                "model.partial_dependence and model.interaction_strength give them."
            )
    response = model.roles.response
    return Results(
        title=f"Model of {response}" if response else "Model report",
        task=model.objective.task,
        response=response,
        classes=model.objective.class_names or None,
        n_columns=len(model.schema),
        loss=model.objective.name,
        main_metric=model.objective.main_metric,
        rows=main,
        evaluations={name: scores_of(model, name, pair[1]) for name, pair in judged.items()},
        folds=[scores_of(model, f.name, outcomes_of(model, f), detailed=False) for f in folds],
        histories=histories_of(model, judged, main, fold_history),
        importance={"column": importance.columns}
        | columns_of(raw=importance.raw, scaled=importance.scaled, percent=importance.percent),
        trees=_tree_statistics(model),
        parameters={
            name: value
            for name, value in model.params.items()
            if name in PARAMETERS and value != PARAMETERS[name].default
        },
        chosen={k: v for k, v in model.chosen.items() if model.params.get(k, AUTO) == AUTO},
        actual_expected=_breakdowns(model, *judged[main], by, used),
        grouped_by=list(dict.fromkeys(by)),
        dependence=found[0],
        interactions=found[1],
        effect_rows=found[2],
        notes=notes,
    )


def _breakdowns(
    model: Model, evaluation: Evaluation, outcomes: Outcomes, by: Sequence[str], used: list[str]
) -> dict[str, Columns]:
    if evaluation.table is None:
        if by:
            raise ParameterError(f"The {evaluation.name} rows have no table to group by.", "by")
        return {}
    is_mean = model.n_outputs == 1 and not model.objective.quantile_levels
    names = dict.fromkeys([*by, *used[: BREAKDOWNS * is_mean]])
    table = readable(model, evaluation.table)
    return {name: actual_expected(model, table, name, outcomes) for name in names}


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
    if left_out := len(main.target) - len(outcomes.target):
        notes.append(f"Rows left out for having no target or no weight: {left_out:,}.")
    if outcomes.labels is not None and not (sizes := outcomes.class_totals[0]).all():
        absent = np.asarray(model.classes)[sizes == 0]
        notes.append(f"The {main.name} rows have none of class {listing(absent)}.")
    if not has_splits:
        notes.append("No tree has a split, so no column changes the prediction.")
    if len(model.objective.quantile_levels) > 1:
        notes.append(
            "RMSE, MAE, R² and residuals are those of the quantile nearest the median. The "
            "deviance (pinball loss) and the error by round are means over all quantiles."
        )
    return notes
