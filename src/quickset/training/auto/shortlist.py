"""A shortlist of columns, for tables far wider than their rows can bear.

A column is ranked by the best of a few single cuts. That overlooks one which matters only together
with another, but among so many the trees would not find it either. Each fold makes its own list,
or its held-out rows would have helped to choose.
"""

from dataclasses import replace

import numpy as np

from quickset.data.binning.panels import BinnedFeature
from quickset.engine.backend import TRAIN
from quickset.objectives.objective import Sample
from quickset.training.booster import Plan
from quickset.training.session import Session

WIDE_COLUMNS = 1000
ROWS_PER_COLUMN = 4
FEWEST_COLUMNS = 250
CUTS = (0.25, 0.5, 0.75)  # as shares of a column's bins
MOST_OUTPUTS = 6
CODES_AT_ONCE = 2**18
GRADIENT_STEPS = 2**16  # sums of such whole numbers are exact, in whatever order BLAS adds them


def shortlist_size(n_features: int, n_rows: int) -> int:
    most = max(FEWEST_COLUMNS, n_rows // ROWS_PER_COLUMN)
    return min(most, n_features) if n_features > WIDE_COLUMNS else n_features


def shortlisted(session: Session, plan: Plan) -> Plan:
    features = plan.table.features
    size = shortlist_size(len(features), session.data.total_train)
    if size == len(features):
        return plan
    columns = _centred_gradients(session, plan)
    everyone, n_rows = session.data.communicator, session.count(plan.balance.roles, TRAIN)
    sums = everyone.sum(_sums_above_cuts(features, columns).astype(np.int64)).astype(np.float64)
    counts, totals = sums[..., :1], everyone.sum(columns.sum(axis=0).astype(np.int64))
    excess = sums[..., 1:] - counts * (totals[1:] / n_rows)
    merits = (np.square(excess) / (counts * (n_rows - counts) + n_rows)).sum(axis=2).max(axis=1)
    merits[[each.bins.is_category for each in features]] = np.inf  # their codes have no order
    is_kept = np.zeros(len(session.data.schema), bool)
    is_kept[[features[i].bins.column for i in np.argsort(-merits, kind="stable")[:size]]] = True
    return replace(plan, table=session.narrowed(plan.table, is_kept))


def _centred_gradients(session: Session, plan: Plan) -> np.ndarray:
    """(rows, 1 + outputs): 1 and whole-number gradients for training rows, and 0 for others."""
    data, objective, trains = plan.data, plan.objective, plan.balance.roles == TRAIN
    scores = np.broadcast_to(session.scores(plan.start), (objective.n_outputs, len(data)))
    target = data.targets.target
    outputs = objective.outputs_by_worth(Sample(target[trains], None, data.communicator))
    objective = objective.among(data.targets.take(trains), data.communicator)
    gradients = objective.derivatives_at(target[trains], scores[:, trains])[0][
        outputs[:MOST_OUTPUTS]
    ]
    gradients = gradients * (1.0 if plan.balance.weight is None else plan.balance.weight[trains])
    columns = np.zeros((len(data), 1 + len(gradients)))
    scale = GRADIENT_STEPS / (data.communicator.peak(np.abs(gradients)) or 1.0)
    columns[trains, 0], columns[trains, 1:] = 1.0, np.round(gradients.T * scale)
    return columns


def _sums_above_cuts(features: list[BinnedFeature], columns: np.ndarray) -> np.ndarray:
    """(features, cuts, columns)."""
    sums, n_rows = np.zeros((len(features), len(CUTS), columns.shape[1])), len(columns)
    cuts = np.maximum(1, np.outer([each.bins.count for each in features], CUTS)).astype(np.uint32)
    dense = [place for place, each in enumerate(features) if each.codes is not None]
    step = max(1, CODES_AT_ONCE // max(1, n_rows))
    for places in (dense[first : first + step] for first in range(0, len(dense), step)):
        codes = np.array([features[place].codes[:n_rows] for place in places])  # type: ignore[index]
        for cut in range(len(CUTS)):
            sums[places, cut] = (codes > cuts[places, cut, None].astype(codes.dtype)) @ columns
    whole = columns.sum(axis=0)
    for place, each in enumerate(features):
        if each.codes is None:  # only the rows outside its common bin are listed
            own, is_above = columns[each.entry_rows], each.entry_bins > cuts[place, :, None]
            in_common = np.outer(each.bins.common_bin > cuts[place], whole - own.sum(axis=0))
            sums[place] = is_above @ own + in_common
    return sums
