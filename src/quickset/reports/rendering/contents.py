"""What a model's report holds, on the page and in the terminal, and in which order."""

from collections.abc import Iterator
from dataclasses import replace

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.rendering import figures, grids
from quickset.reports.rendering.grids import Grid
from quickset.reports.rendering.outline import Chart, Outline, Section, Tile, name_facts
from quickset.reports.rendering.reviews import drift_grid, drift_section
from quickset.reports.rendering.wording import between, counted, number
from quickset.reports.results import Curve, Results, Scores, headline_names

MOST_LISTED_ROWS = 2001
SHOWN_ROUNDS, SHOWN_COLUMNS = 11, 15  # in the terminal
SHOWN_IGNORED = 30
COLUMNS_BY_TARGET = 3
PREDICTED = {"ranking": "score", "survival": "risk"}


def page_outline(results: Results) -> Outline:
    parts = sections(results), _tiles(results), _facts(results)
    return Outline(results.title, summary(results), results.notes, *parts)


def terminal_outline(results: Results) -> Outline:
    tables = Section("", "", None, list(_terminal_grids(results)))
    return Outline(results.title, summary(results), results.notes, [tables], (), _facts(results))


def _facts(results: Results) -> list[tuple[str, str]]:
    facts = name_facts(results.names)
    facts += [(role.capitalize(), column) for role, column in results.roles.items()]
    if ignored := results.ignored_columns:
        rest = f" and {len(ignored) - SHOWN_IGNORED:,} more" * (len(ignored) > SHOWN_IGNORED)
        facts.append(("Ignored", ", ".join(ignored[:SHOWN_IGNORED]) + rest))
    return facts


def summary(results: Results) -> str:
    task = results.task.capitalize()
    if results.classes:
        task += f", {counted(len(results.classes), 'class', 'classes')}"
    rounds, trees = results.trees["n_iterations"], results.trees["n_trees"]
    size = counted(trees, "tree") + ("" if trees == rounds else f" in {counted(rounds, 'round')}")
    columns = counted(results.n_columns, "column")
    if targets := results.tables.get("targets"):
        task += f", {counted(len(targets['target']), 'target')}"
    return " · ".join([task, results.loss.replace("_", " "), size, columns])


def _tiles(results: Results) -> list[Tile]:
    tiles, source = [], f"{results.rows}, {counted(results.main.n_rows, 'row')}"
    for name in headline_names(results.main_metric, results.metrics):
        bounds, metric = results.intervals.get(name), METRICS[name]
        details = [f"95%: {between(*bounds)}", source] if bounds else [source]
        tiles.append(Tile(metric.label, number(results.metrics[name]), metric.help, details))
    return tiles


def _importance_rows(results: Results) -> str:
    by_measure = {"gain": "training", "held_out": "held-out"}
    return by_measure.get(results.importance_measure, results.rows)


def _terminal_grids(results: Results) -> Iterator[Grid]:
    def sourced(grid: Grid, rows: str = results.rows) -> Grid:
        return replace(grid, title=f"{grid.title} ({rows} rows)")

    yield grids.scores_grid(results, with_intervals=True)  # the page has them in its tiles
    if results.folds:
        yield grids.folds_grid(results)
    if (matrix := results.confusion_matrix) is not None:
        yield from map(sourced, grids.confusion_grids(matrix, "Confusion matrix"))
    if "targets" in results.tables:
        yield sourced(grids.targets_grid(results.tables["targets"]))
    if "quantiles" in results.tables:
        yield sourced(grids.quantiles_grid(results.tables["quantiles"]))
    if results.histories:
        yield grids.history_grid(results, SHOWN_ROUNDS)
    yield sourced(grids.importance_grid(results, SHOWN_COLUMNS), _importance_rows(results))
    if results.derived:
        yield grids.derived_grid(results, SHOWN_COLUMNS)
    for name in results.grouped_by:
        yield sourced(grids.actual_expected_grid(name, results.actual_expected[name]))
    if results.drift:
        yield drift_grid(results.drift, SHOWN_COLUMNS)
    yield grids.trees_grid(results.trees)
    yield grids.settings_grid(results)
    yield grids.members_grid(results)


def sections(results: Results) -> list[Section]:
    importance = grids.importance_grid(results, MOST_LISTED_ROWS)
    derived = grids.derived_grid(results, MOST_LISTED_ROWS)
    model = [
        grids.settings_grid(results),
        grids.members_grid(results),
        grids.trees_grid(results.trees),
    ]
    found = [
        _scores(results),
        Section(
            "folds", "Cross-validation", None, [grids.folds_grid(results)] * bool(results.folds), 1
        ),
        _confusion(results),
        _probabilities(results.main, results.classes) if results.classes else _fit(results.main),
        Section(
            "importance",
            "Importance",
            _importance_rows(results),
            [importance] * bool(importance.rows),
            1,
        ),
        Section("derived", "Derived features", None, [derived] * bool(derived.rows), 1),
        _reasons(results),
        _actual_expected(results),
        *([drift_section(results.drift)] if results.drift else []),
        _dependence(results),
        _interactions(results),
        Section("model", "Model", None, [grid for grid in model if grid.rows]),
    ]
    return [section for section in found if section.blocks]


def _scores(results: Results) -> Section:
    blocks: list[Chart | Grid] = [grids.scores_grid(results)]
    if not results.histories:
        return Section("scores", "Scores", None, blocks)
    caption = "Round 0 has no trees."
    if results.classes:
        caption += " The error is 1 - the probability of the true class."
    if results.mse_history:
        blocks.append(Chart("MSE by round", figures.history_figure(results.histories), caption))
    if results.main_metric != "rmse" and results.histories[0].loss:
        figure = figures.history_figure(results.histories, "loss")
        caption = "What training minimised."
        if results.task == "survival" and results.loss == "cox":
            caption += " It rises with the number of rows, so compare the curves' shapes."
        blocks.append(Chart("Loss by round", figure, caption))
    every_round = grids.history_grid(results, MOST_LISTED_ROWS)
    return Section("scores", "Scores", None, blocks, len(blocks), (every_round,))


def _confusion(results: Results) -> Section:
    main, title = results.main, "Confusion matrix"
    if main.confusion_matrix is None:
        return Section("confusion", title, None, [])
    blocks: list[Chart | Grid] = [*grids.confusion_grids(main.confusion_matrix, title)]
    is_wide = grids.MOST_PLAIN_CLASSES < len(main.confusion_matrix) <= grids.MOST_MATRIX_CLASSES
    if is_wide:
        blocks.append(grids.commonest_errors(main.confusion_matrix, grids.MOST_PLAIN_CLASSES))
    if main.max_f1_matrix is not None:
        blocks += grids.confusion_grids(main.max_f1_matrix, "At the threshold with the best F1")
    others = tuple(
        grids.confusion_grids(scores.confusion_matrix, f"The matrix of the {name} rows")[0]
        for name, scores in results.evaluations.items()
        if scores is not main and scores.confusion_matrix is not None
    )
    return Section("confusion", title, main.name, blocks, 1 if is_wide else len(blocks), others)


def _probabilities(scores: Scores, classes: list[str]) -> Section:
    tables, caption = scores.tables, "Groups of equal weight; the diagonal is perfect."
    axes = ("predicted probability", "observed rate")
    if len(classes) > 2:
        axes = ("probability of the predicted class", "share that is right")
    calibration = Chart(
        "Calibration", figures.calibration_figure(tables["calibration"], *axes), caption
    )
    if "roc" not in tables:
        return Section("curves", "Probabilities", scores.name, [calibration], 1)
    blocks: list[Chart | Grid] = [
        Chart("ROC", figures.roc_figure(tables["roc"]), f"AUC {number(scores.metrics['auc'])}"),
        Chart(
            "Precision and recall",
            figures.precision_recall_figure(tables["precision_recall"]),
            f"Average precision {number(scores.metrics['average_precision'])}",
        ),
        calibration,
        Chart("Thresholds", figures.thresholds_figure(tables["thresholds"])),
        Chart("Gains", figures.gains_figure(tables["gains"])),
        Chart("Lift", figures.lift_figure(tables["gains"])),
    ]
    folded = grids.gains_grid(tables["gains"]), grids.thresholds_grid(tables["thresholds"])
    remark = f"The positive class is {classes[1]!r}."
    return Section("curves", "Probabilities", scores.name, blocks, 3, folded, remark)


def _fit(scores: Scores) -> Section:
    tables, blocks = scores.tables, list[Chart | Grid]()
    if "ndcg" in tables:
        caption = "Over the queries that have a relevant row."
        blocks.append(Chart("NDCG by cutoff", figures.ndcg_figure(tables["ndcg"]), caption))
    if "survival" in tables:
        caption = "Groups of rising risk: lines are predicted, and dots are Kaplan-Meier estimates."
        blocks.append(
            Chart("Survival curves", figures.survival_figure(tables["survival"]), caption)
        )
    if "ndcg" in scores.metrics or "concordance" in scores.metrics:
        return Section("curves", "Fit", scores.name, blocks, 1)
    if "targets" in tables:
        return Section("curves", "Targets", scores.name, [grids.targets_grid(tables["targets"])], 1)
    if "distribution" in tables:
        axes = "level of the predicted quantile", "share of rows at or below it"
        caption = (
            "The diagonal is perfect. A flatter curve means distributions that are too narrow."
        )
        figure = figures.calibration_figure(tables["distribution"], *axes)
        blocks.append(Chart("Calibration of the distributions", figure, caption))
    if "quantiles" in tables:
        blocks.append(grids.quantiles_grid(tables["quantiles"]))
    else:
        figure = figures.calibration_figure(tables["calibration"], "mean prediction", "mean target")
        blocks.append(Chart("Calibration", figure, "Groups of equal weight, by prediction."))
    if "lorenz" in tables:
        gini = f"Gini {number(scores.metrics.get('gini'))}"
        blocks.append(Chart("Lorenz curve", figures.lorenz_figure(tables["lorenz"]), gini))
    if "residuals" in tables:
        figure = figures.residuals_figure(tables["residuals"])
        blocks.append(Chart("Residuals", figure, "The outer bars include the far tails."))
    sample = tables["residual_sample"]
    shown = f"{len(sample['residual']):,} of {counted(scores.n_rows, 'row')}."
    blocks.append(Chart("Residuals by prediction", figures.residual_sample_figure(sample), shown))
    return Section("curves", "Fit", scores.name, blocks, 3 if len(blocks) == 3 else 2)


def _reasons(results: Results) -> Section:
    blocks: list[Chart | Grid] = (
        [grids.reasons_grid(results)] if results.reasons.get("column") else []
    )
    return Section("reasons", "Reasons", results.effect_rows, blocks, 1)


def _actual_expected(results: Results) -> Section:
    tables = results.actual_expected.items()
    charts: list[Chart | Grid] = [Chart(n, figures.actual_expected_figure(t)) for n, t in tables]
    remark = "Each group's mean target and mean prediction, per unit of any exposure."
    if results.classes:
        remark = "Each group's share of positives and mean probability."
    if results.classes and len(results.classes) > 2:
        remark = "Each group's accuracy, and its mean probability of the predicted class."
    folded = tuple(grids.actual_expected_grid(name, table) for name, table in tables)
    remark += " Bars show the weight."
    return Section("actual", "Actual against expected", results.rows, charts, 3, folded, remark)


def _dependence_chart(results: Results, curve: Curve, caption: str = "") -> Chart:
    predicted = PREDICTED.get(results.task, "probability" if results.classes else "prediction")
    figure = figures.dependence_figure(curve, False, predicted)
    return Chart(" and ".join(curve.columns), figure, caption)


def _dependence(results: Results) -> Section:
    curves = [curve for curve in results.dependence if len(curve.columns) == 1]
    remark = "The mean prediction when every row is given each value, without offset or exposure."
    if curves and results.classes and len(results.classes) > max(2, len(curves[0].series)):
        remark += " Each plot shows the classes that move most."
    charts: list[Chart | Grid] = [_dependence_chart(results, curve) for curve in curves]
    if "targets" in results.tables and "rmse" in results.metrics:  # each has units of its own
        charts = [
            _dependence_chart(results, replace(curve, series={name: values}), f"For {name!r}.")
            for name in results.tables["targets"]["target"]
            for curve in curves[:COLUMNS_BY_TARGET]
            if (values := curve.series.get(name))
        ]
    return Section("dependence", "Partial dependence", results.effect_rows, charts, 3, (), remark)


def _interactions(results: Results) -> Section:
    charts: list[Chart | Grid] = []
    if results.interactions.get("first"):
        caption = "Among the most important columns. Hover for Friedman's H."
        figure = figures.interactions_figure(results.interactions)
        charts.append(Chart("Strongest pairs", figure, caption))
    for curve in (each for each in results.dependence if len(each.columns) == 2):
        caption = "" if "prediction" in curve.series else f"For {next(iter(curve.series))!r}."
        charts.append(_dependence_chart(results, curve, caption))
    return Section("interactions", "Interactions", results.effect_rows, charts)
