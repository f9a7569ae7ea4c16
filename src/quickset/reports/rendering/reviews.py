"""The outlines of a comparison of models, and of a check for drift."""

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.rendering import figures
from quickset.reports.rendering.grids import Grid
from quickset.reports.rendering.outline import Chart, Outline, Section
from quickset.reports.rendering.wording import between, counted, number
from quickset.reports.results import ComparisonResults


def comparison_outline(results: ComparisonResults) -> Outline:
    metric, interval = METRICS[results.metric], f"{100 * results.level:g}% interval"
    rows = [
        [name, number(value), between(lower, upper), "best" * is_best]
        for name, value, lower, upper, is_best in zip(*results.models.values(), strict=True)
    ]
    caption = f"{metric.help} {'Higher' if metric.higher_is_better else 'Lower'} is better."
    models = Grid("Models", ["Model", metric.label, interval, ""], rows, caption)
    rows = [
        [name, other, number(gap), between(lower, upper), "worse" if is_clear else "not clear"]
        for name, other, gap, lower, upper, is_clear in zip(
            *results.differences.values(), strict=True
        )
    ]
    header = ["Model", "Against", "Difference", interval, "Verdict"]
    caption = "Paired by row. An interval that holds 0 leaves it open which model is better."
    differences = Grid("Differences", header, rows, caption)
    figure = figures.differences_figure(results.differences, results.best, metric.label)
    chart = Chart("Against the best", figure, f"Each difference, with its {interval}.")
    return Outline(
        f"Comparison of {len(models.rows):,} models",
        f"{metric.label} · {counted(results.n_rows, 'row')}",
        results.notes,
        [
            Section("models", "Models", None, [models, chart]),
            Section("differences", "Differences", None, [differences], 1),
        ],
    )
