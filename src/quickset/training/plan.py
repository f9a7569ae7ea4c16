"""What one run of boosting is to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.binning.panels import BinnedRows
from quickset.objectives.objective import Objective
from quickset.training.balancing import Balance
from quickset.training.dataset import Dataset


@dataclass(frozen=True)
class Extras:
    """What the default fit adds to the plain algorithm; see `Rules`."""

    noise: float = 0.0
    jitter: float = 0.0
    smoothing: float = 0.0

    @property
    def is_plain(self) -> bool:
        return self == PLAIN


PLAIN = Extras()


@dataclass(frozen=True, eq=False)
class Plan:
    """All that defines a run of boosting. No option is 'auto' any longer."""

    data: Dataset
    table: BinnedRows
    loss: Objective
    balance: Balance
    options: Mapping[str, Any]
    source_columns: np.ndarray  # the input column behind each of the model's features
    first_round: int = 0
    extras: Extras = PLAIN

    @property
    def shares_trees(self) -> bool:
        """Whether each tree serves all classes."""
        return self.loss.outputs_compete and not self.extras.is_plain
