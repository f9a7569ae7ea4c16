"""Partial dependence on every column and pair, by scoring rows with some of their values swapped.

`pair_effects` needs each split to test one column, so it cannot serve a model with joint features.
Here each row's values are set into other rows: all of them if the work allows, or else a few.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.explain.columns import sample_rows
from quickset.model.model import Model
from quickset.model.prediction import tree_sums

MOST_SCORED_ROWS = 2**18
FEWEST_HOSTS = 4


def effects_by_scoring(
    model: Model, sample: Matrix, weights: np.ndarray, chosen: np.ndarray, n_jobs: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `effects_by_output`: the columns' effects, and what each pair adds to its two."""
    n_rows, (high, low) = len(sample), np.tril_indices(len(chosen), -1)
    n_hosts = max(FEWEST_HOSTS, MOST_SCORED_ROWS // (n_rows * (len(high) + len(chosen) + 1)))
    hosts, host_weights = sample_rows(n_rows, weights, n_hosts)
    # The rows themselves come first, to be the donors.
    both = sample.take(np.append(np.arange(n_rows), np.repeat(hosts, n_rows)))
    donors = np.tile(np.arange(n_rows), len(hosts) + 1)

    def effect(places: list[Any]) -> np.ndarray:
        swapped = both.shuffled(chosen[places], donors).take(slice(n_rows, None))
        scores = tree_sums(model, swapped, n_jobs).reshape(-1, len(hosts), n_rows)
        return (scores * host_weights[:, None]).sum(axis=1)

    shape = -1, model.n_outputs, n_rows
    single = np.reshape([effect([place]) for place in range(len(chosen))], shape)
    extra = np.reshape([effect([*pair]) for pair in zip(high, low, strict=True)], shape)
    extra -= single[high] + single[low]
    return zip(single.swapaxes(0, 1), extra.swapaxes(0, 1), strict=True)
