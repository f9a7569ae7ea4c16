"""Finding a column that all but equals the target, as one that was recorded after it does.

Rows are put in the column's order. If neighbours then have nearly the same target, the column
alone tells it, whether it is a copy, a transformation, a recoding, or missing for one class.
"""

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode, take_rows
from quickset.explain.columns import sample_rows
from quickset.explain.importance import gain_shares
from quickset.model.model import Model
from quickset.reports.evaluation import Evaluation
from quickset.runtime.hashing import hashed

SUSPECTS, LEAST_GAIN = 5, 0.02  # the trees lean on such a column, so no other need be tried
FEWEST_PAIRS, MOST_ROWS, MOST_DRAWN = 20, 2000, 200_000
# The share of the differences between rows that may be left between neighbours.
LEFT_OF_CLASSES, LEFT_OF_NUMBERS = 0.05, 0.02


def leak_notes(model: Model, evaluation: Evaluation) -> list[str]:
    shares, objective = gain_shares(model), model.objective
    suspects = np.argsort(-shares, kind="stable")[:SUSPECTS]
    suspects = np.sort(suspects[shares[suspects] >= LEAST_GAIN])
    if evaluation.table is None or not len(suspects):
        return []
    if model.target_names:
        return _notes_by_target(model, evaluation, suspects)
    has_classes = bool(objective.class_names)
    target: np.ndarray = np.asarray(evaluation.targets.target, objective.target_dtype)
    rows = np.flatnonzero(objective.is_known(target))
    rows = rows[:: len(rows) // MOST_DRAWN + 1]
    # Classes are drawn evenly, or a rare one would have no say.
    chances = 1 / np.bincount(target[rows])[target[rows]] if has_classes else None
    rows = rows[sample_rows(len(rows), chances, MOST_ROWS)[0]]
    rows = rows[np.argsort(hashed(0, 1, rows))]  # a file may be sorted by its target
    if isinstance(evaluation.table, Matrix):
        columns = evaluation.table.select(rows, suspects).dense()
    else:
        columns = (
            encode(model.schema, take_rows(evaluation.table, rows))
            .select(slice(None), suspects)
            .dense()
        )
    return [
        _note(model.schema.names[index], "the target")
        for index, values in zip(suspects, columns.T, strict=True)
        if _tells(values, bool(model.is_category[index]), target[rows], has_classes)
    ]


def _notes_by_target(model: Model, evaluation: Evaluation, suspects: np.ndarray) -> list[str]:
    rows = sample_rows(len(evaluation.targets), None, MOST_ROWS)[0]
    rows = rows[np.argsort(hashed(0, 1, rows))]
    columns = encode(model.schema, take_rows(evaluation.table, rows)).columns(suspects.tolist())
    notes, has_labels = [], model.objective.task == "classification"
    for name, target in zip(model.target_names, evaluation.targets.target[rows].T, strict=True):
        known = np.flatnonzero(~np.isnan(target))
        for index, values in zip(suspects, columns, strict=True) if len(known) else ():
            if _tells(values[known], bool(model.is_category[index]), target[known], has_labels):
                notes.append(_note(model.schema.names[index], f"the target {name!r}"))
    return notes


def _note(column: str, target: str) -> str:
    return (
        f"Column {column!r} all but equals {target}: it alone tells nearly every row's. If it is "
        "not known at the time of a prediction, leave it out, or the scores are too good to be "
        "true."
    )


def _tells(values: np.ndarray, is_category: bool, target: np.ndarray, has_classes: bool) -> bool:
    order = np.argsort(values, kind="stable")
    _, codes, counts = np.unique(target[order], return_inverse=True, return_counts=True)
    levels = np.nan_to_num(values[order], nan=-1)
    # Neighbouring levels of a category have nothing in common.
    paired = levels[1:] == levels[:-1] if is_category else np.ones(len(order) - 1, bool)
    if paired.sum() < FEWEST_PAIRS or len(order) - counts.max() < FEWEST_PAIRS / 4:
        return False
    if has_classes:
        changes = np.count_nonzero(np.diff(codes)[paired]) - (len(counts) - 1) * (not is_category)
        by_chance = paired.sum() * (1 - np.square(counts / len(order)).sum())
        return bool(changes <= LEFT_OF_CLASSES * by_chance and paired.sum() > 2 * len(counts))
    ranks = (counts.cumsum() - counts / 2)[codes]  # so that outliers do not decide
    return bool(np.square(np.diff(ranks)[paired]).mean() <= LEFT_OF_NUMBERS * 2 * ranks.var())
