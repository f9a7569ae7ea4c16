"""A report's tables as text cells, for the terminal and the page alike."""

from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.rendering.figures import thinned
from quickset.reports.rendering.wording import (
    ABSENT,
    amount,
    between,
    number,
    percent,
    setting,
    told_apart,
)
from quickset.reports.results import Columns, ConfusionMatrix, Results

MOST_PLAIN_CLASSES, MOST_MATRIX_CLASSES = 10, 50
MATRIX_CHARACTERS = 130  # that fit across a card, between the names and the errors
LISTED_CLASSES = 20
FOLD_METRICS = ("auc", "average_precision", "error", "mae", "r2", "mse", "gini", "mrr", "brier")
MEASURES = {  # the heading and the meaning of each measure of importance
    "gain": ("Gain", "the gain of each column's splits, which fitting noise also earns"),
    "held_out": ("Held-out value", "how far the loss on held-out rows rises without each column"),
    "permutation": ("Permutation", "how far the loss rises when each column is shuffled"),
    "shap": ("Mean SHAP", "each column's mean absolute SHAP value"),
}


@dataclass(frozen=True)
class Grid:
    """The first cell of each row names it. `kind` is a hint for styling."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    kind: str = ""
    has_totals: bool = False  # in the last row
    shades: dict[tuple[int, int], float] = field(default_factory=dict)  # by row and column, 0 to 1
    hints: list[str] = field(default_factory=list)  # for each row

    def shortened(self, heading: int, name: int, cell: int) -> list[list[str]]:
        """The header and the rows, within these lengths and yet told apart."""
        columns = zip(*self.rows, strict=True)
        short = [told_apart(each, cell if at else name) for at, each in enumerate(columns)]
        return [told_apart(self.header, heading), *map(list, zip(*short, strict=True))]

    @property
    def style(self) -> str:
        """Of a matrix on a page: its headings stand "upright" if they would not fit side by side,
        and it has "colours" alone if its counts would not."""
        if self.kind != "matrix":
            return ""
        names = self.header[1:-1]
        is_dense, room = len(names) > MOST_PLAIN_CLASSES, MATRIX_CHARACTERS / len(names)
        unbroken = names if is_dense else " ".join(names).split()  # a plain heading can wrap
        *counts, totals = (max(map(len, row[1:-1])) for row in self.rows)
        styles = {
            "dense": is_dense,
            "upright": max(map(len, unbroken), default=0) + 1 > room * 0.75,
            "colours": max(counts) + 0.4 > room,
            "upright-totals": totals + 0.6 > room,
        }
        return " ".join(style for style, holds in styles.items() if holds)


def scores_grid(results: Results, with_intervals: bool = False) -> Grid:
    sets = sorted(results.evaluations.values(), key=lambda scores: scores.name != results.rows)
    rows = [
        [METRICS[name].label, *(number(scores.metrics.get(name)) for scores in sets)]
        for name in results.metrics
    ]
    rows.append(["Rows", *(number(scores.n_rows) for scores in sets)])
    if any(scores.total_weight != scores.n_rows for scores in sets):
        rows.append(["Total weight", *(amount(scores.total_weight) for scores in sets)])
    hints = [METRICS[name].help for name in results.metrics]
    header = ["", *(scores.name for scores in sets)]
    if with_intervals and results.intervals:
        header.insert(2, "95% interval")
        for name, row in zip_longest(results.metrics, rows):
            row.insert(2, between(*results.intervals[name]) if name in results.intervals else "")
    return Grid("Metrics", header, rows, hints=hints)


def targets_grid(table: Columns) -> Grid:
    names = [name for name in ("log_loss", "rmse", *FOLD_METRICS) if name in table]
    rows = [
        [target, *(number(table[name][place]) for name in ("rows", *names))]
        for place, target in enumerate(table["target"])
    ]
    return Grid("By target", ["", "Rows", *(METRICS[name].label for name in names)], rows)


def folds_grid(results: Results) -> Grid:
    names = [n for n in dict.fromkeys([results.main_metric, *FOLD_METRICS]) if n in results.metrics]
    rows = [
        [fold.name, number(fold.n_rows), *(number(fold.metrics.get(name)) for name in names)]
        for fold in results.folds
    ]
    spread = results.fold_spread
    means = [
        f"{number(s[0])} ± {number(s[1], 2)}" if (s := spread.get(n)) else ABSENT for n in names
    ]
    header = ["", "Rows", *(METRICS[name].label for name in names)]
    caption = "Each fold's rows, scored by the model that did not see them."
    return Grid("Folds", header, [*rows, ["Mean ± sd", "", *means]], caption, has_totals=True)


def history_grid(results: Results, most_rows: int) -> Grid:
    has_mse = bool(results.mse_history)
    columns = [h.mse if has_mse else h.loss or [] for h in results.histories]
    length = len(columns[0])
    rows = [
        [number(i) if i else "0 (no trees)", *(number(each[i], 6) for each in columns)]
        for i in thinned(length, most_rows)
    ]
    caption = "" if length <= most_rows else f"{most_rows:,} of the {length:,} in mse_history."
    header = ["Round", *(h.rows for h in results.histories)]
    return (
        Grid("MSE by round", header, rows, caption)
        if has_mse
        else Grid("Loss by round", header, rows)
    )


def _error(wrong: float, total: float) -> str:
    return f"{wrong / total:.3f} = {amount(wrong)} / {amount(total)}" if total else ABSENT


def confusion_grids(matrix: ConfusionMatrix, title: str) -> list[Grid]:
    """The matrix; or, of too many classes to read, the worst classes and the commonest errors."""
    counts, labels = np.asarray(matrix), matrix.labels
    totals = counts.sum(axis=1)
    wrong = totals - counts.diagonal()
    errors = [_error(*pair) for pair in zip(wrong.tolist(), totals.tolist(), strict=True)]
    overall = _error(wrong.sum().item(), totals.sum().item())
    if len(labels) > MOST_MATRIX_CLASSES:
        worst = np.argsort(-wrong, kind="stable")[:LISTED_CLASSES]
        rows = [*([labels[i], errors[i]] for i in worst), [f"All {len(labels):,} classes", overall]]
        caption = "The classes with most errors. report.confusion_matrix holds every cell."
        by_class = Grid(title, ["Actual", "Error"], rows, caption, has_totals=True)
        return [by_class, commonest_errors(matrix)]
    lines = zip([*labels, "Totals"], [*counts, counts.sum(0)], [*errors, overall], strict=True)
    rows = [[name, *map(amount, cells.tolist()), error] for name, cells, error in lines]
    cells = zip(*matrix.cells.values(), strict=True)
    shades = {(row, column + 1): count / totals[row].item() for row, column, count in cells}
    caption = "Rows are actual classes, columns predicted."
    if matrix.threshold is not None:
        caption += f" Threshold {matrix.threshold:.4g}."
    return [Grid(title, ["Actual", *labels, "Error"], rows, caption, "matrix", True, shades)]


def commonest_errors(matrix: ConfusionMatrix, count: int = LISTED_CLASSES) -> Grid:
    cells = [cell for cell in zip(*matrix.cells.values(), strict=True) if cell[0] != cell[1]]
    worst = sorted(cells, key=lambda cell: -cell[2])[:count]
    rows = [[matrix.labels[a], matrix.labels[p], amount(size)] for a, p, size in worst]
    return Grid("Commonest errors", ["Actual", "Predicted", "Rows"], rows)


def importance_grid(results: Results, most_rows: int) -> Grid:
    table = {name: values[:most_rows] for name, values in results.importance.items()}
    heading, meaning = MEASURES[results.importance_measure]
    cells = {"Column": table["column"]}
    if "value" in table:
        cells[heading] = list(map(number, table["value"]))
        cells["Share"] = list(map(percent, table["share"]))
    cells["Raw gain"] = list(map(number, table["raw"]))
    cells["Scaled gain"] = [f"{scaled:.3f}" for scaled in table["scaled"]]
    cells["Percent of gain"] = [f"{share:.2f}" for share in table["percent"]]
    caption = f"Ranked by {meaning}."
    if (count := len(results.importance["column"])) > most_rows:
        caption += f" The first {most_rows:,} of {count:,} columns."
    rows = [list(row) for row in zip(*cells.values(), strict=True)]
    shades = bars(table.get("share", table["scaled"]))
    return Grid("Importance", list(cells), rows, caption, "bars", shades=shades)


def derived_grid(results: Results, most_rows: int) -> Grid:
    names, shares = (results.derived.get(key, []) for key in ("feature", "share"))
    rows = [[name, percent(share)] for name, share in zip(names[:most_rows], shares, strict=False)]
    caption = "What the model works out from its columns. Their importance includes these."
    if len(names) > most_rows:
        caption += f" The first {most_rows:,} of {len(names):,}."
    return Grid("Derived features", ["Feature", "Share of gain"], rows, caption)


def bars(sizes: list[float | None]) -> dict[tuple[int, int], float]:
    """The shades of a table of the kind "bars"."""
    longest = max(filter(None, sizes), default=1)
    return {(row, 0): (size or 0) / longest for row, size in enumerate(sizes)}


def reasons_grid(results: Results) -> Grid:
    table, classes = results.reasons, results.classes or []
    rows = [[name, *map(percent, shares)] for name, *shares in zip(*table.values(), strict=True)]
    goal = repr(classes[1]) if len(classes) == 2 else "its predicted class"
    higher = {"ranking": "score", "survival": "risk"}.get(results.task, "value")
    goal = goal if classes else f"a higher {higher}"
    caption = f"How often each column pushes a row towards {goal}."
    header = ["Column", "First reason", "Among the first four"]
    return Grid("Reasons", header, rows, caption, "bars", shades=bars(table["first"]))


def gains_grid(gains: Columns) -> Grid:
    header = ["Top rows", "Threshold", "Caught", "Lift", "Cumulative lift", "Precision"]
    rows = [
        [percent(share, 0), number(cut), percent(gain), f"{lift:.2f}", f"{total:.2f}", percent(hit)]
        for share, cut, gain, lift, total, hit in zip(*gains.values(), strict=True)
    ]
    return Grid("Gains and lift", header, rows)


def thresholds_grid(table: Columns) -> Grid:
    header = ["Threshold", "Flagged", "Precision", "Recall", "False positives", "F1", "Accuracy"]
    lines = zip(*table.values(), strict=True)
    rows = [[f"{threshold:.2f}", *map(percent, shares)] for threshold, *shares in lines]
    return Grid("Thresholds", header, rows)


def quantiles_grid(table: Columns) -> Grid:
    rows = [[f"{level:g}", percent(below)] for level, below in zip(*table.values(), strict=True)]
    return Grid("Quantiles", ["Level", "Rows at or below"], rows)


def actual_expected_grid(name: str, table: Columns) -> Grid:
    rows = [
        [
            group,
            amount(weight),
            number(a),
            number(e),
            number(a / e if e and a is not None else None),
        ]
        for group, weight, a, e in zip(*table.values(), strict=True)
    ]
    header = [name, "Weight", "Actual", "Expected", "Ratio"]
    return Grid(f"Actual against expected by {name}", header, rows)


def trees_grid(trees: dict[str, float]) -> Grid:
    rows = [
        [name.capitalize(), *(amount(trees[f"{how}_{name}"]) for how in ("min", "mean", "max"))]
        for name in ("depth", "leaves")
    ]
    return Grid("Trees", ["", "Min", "Mean", "Max"], rows)


def members_grid(results: Results) -> Grid:
    """The tree shapes that the default fit blended, a column for each."""
    members = results.chosen.get("members", [])
    names = dict.fromkeys(name for member in members for name in member if name != "shape")
    rows = [[name, *(setting(member.get(name, ABSENT)) for member in members)] for name in names]
    header = ["", *(str(member.get("shape", "")) for member in members)]
    return Grid("Blend", header, rows, "The shapes of tree that the default fit tried and kept.")


def settings_grid(results: Results) -> Grid:
    sources = {"given": results.parameters, "chosen": results.chosen}
    rows = [
        [name, setting(value), source]
        for source, values in sources.items()
        for name, value in values.items()
        if name != "members"
    ]
    caption = "Those given, and those that the defaults chose."
    return Grid("Settings", ["Parameter", "Value", "Source"], rows, caption)
