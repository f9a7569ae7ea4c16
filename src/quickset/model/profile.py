"""A model's profile: how its training rows were spread, in counts from which drift is measured."""

from dataclasses import dataclass

from quickset.data.binning.counts import ColumnCounts


@dataclass(frozen=True, eq=False)
class Profile:
    columns: ColumnCounts  # of the model's input columns
    scores: ColumnCounts  # of each output's sum of trees, which leaves out the bias and any offset
