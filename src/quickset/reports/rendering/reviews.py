"""The outlines of a comparison of models, and of a check for drift."""

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.rendering import figures
from quickset.reports.rendering.grids import MEASURES, Grid, bars
from quickset.reports.rendering.outline import Chart, Outline, Section, Tile, name_facts
from quickset.reports.rendering.wording import between, counted, number, percent
from quickset.reports.results import ComparisonResults, DriftResults

LISTED_COLUMNS = 40
PSI = "The population stability index: under 0.1 is stable, and from 0.25 a large shift."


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
    caption = "Paired by row. If an interval includes 0, either model may be better."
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
        facts=name_facts(results.names),
    )


def drift_outline(results: DriftResults) -> Outline:
    verdicts = results.columns["verdict"]
    shifted = f"{verdicts.count('moderate') + verdicts.count('large'):,} of {len(verdicts):,}"
    tiles = [
        Tile("Score PSI", f"{results.score_psi:.3f}", PSI, [results.score_verdict]),
        Tile("Weighted PSI", f"{results.weighted_psi:.3f}", PSI, ["the columns', by importance"]),
        Tile("Shifted columns", shifted, PSI, ["moderate or large"]),
    ]
    charts: list[Chart | Grid] = [
        Chart(name, figures.shares_figure(bins, results.against))
        for name, bins in results.bins.items()
    ]
    remark = "The columns with the most PSI times importance."
    return Outline(
        f"Drift from the {results.against} rows",
        f"{counted(results.n_rows, 'row')} · {counted(len(verdicts), 'column')}",
        [],
        [drift_section(results), Section("columns", "Columns", None, charts, 3, (), remark)],
        tiles,
        name_facts(results.names),
    )


def drift_section(results: DriftResults) -> Section:
    figure = figures.shares_figure(results.score_bins, results.against)
    caption = f"The {results.score_scale}, without any offset or calibration."
    blocks: list[Chart | Grid] = [
        drift_grid(results, LISTED_COLUMNS),
        Chart("Score", figure, caption),
    ]
    return Section("drift", "Drift", None, blocks, 1, (), PSI)


def drift_grid(results: DriftResults, most_rows: int) -> Grid:
    lines = list(zip(*results.columns.values(), strict=True))
    rows = [
        [name, f"{psi:.3f}", verdict, *map(percent, shares)]
        for name, psi, verdict, *shares in lines[:most_rows]
    ]
    measure = MEASURES[results.importance_measure][0].lower()
    caption = (
        f"The score's PSI is {results.score_psi:.3f} ({results.score_verdict}). The columns' is "
        f"{results.weighted_psi:.3f}, weighted by {measure}."
    )
    caption += " Levels too rare to keep count as missing."
    if len(rows) < len(lines):
        caption += f" The first {len(rows):,} of {len(lines):,} columns."
    header = ["Column", "PSI", "Shift", "Importance", "Missing before", "Missing", "Unseen"]
    shades = bars([line[1] * line[3] for line in lines[:most_rows]])
    return Grid("Drift by column", header, rows, caption, "bars", shades=shades)
