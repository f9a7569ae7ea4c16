"""Giving a fitted model its profile, from what the fit has at hand.

The columns were counted when they were binned. The scores are those of a fixed sample of the
training rows, so the profile does not depend on how the rows were held.
"""

from dataclasses import replace

import numpy as np

from quickset.data.binning.bins import spread_rows
from quickset.data.binning.deciles import score_counts
from quickset.model.model import Model
from quickset.model.prediction import tree_sums
from quickset.model.profile import Profile
from quickset.training.session import Session

SCORED_ROWS = 4096


def with_profile(session: Session, model: Model, scores: np.ndarray | None = None) -> Model:
    """`scores` are the back end's, (outputs, rows), if it grew just this model's trees."""
    data, offset = session.data, session.data.targets.score_offset
    rows = data.own_rows(spread_rows(data.total_train, SCORED_ROWS))
    if scores is None:
        parts = [tree_sums(model, piece, session.n_threads) for piece in data.features_of(rows)]
        sums = np.hstack([np.zeros((model.n_outputs, 0)), *parts])
    else:
        sums = scores.take(rows, axis=1) - model.intercept[:, None]
        if offset is not None:
            sums -= offset[:, rows]
    sums = np.concatenate(data.communicator.gather(sums), axis=1)
    profile = Profile(data.column_counts[session.table], score_counts(sums, model.forest.value))
    return replace(model, profile=profile)
