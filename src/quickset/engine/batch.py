"""A batch is the nodes whose splits are searched for together.

Nodes come in jobs of two siblings. A node's *position* in the batch is 2j if it is job j's built
node, and 2j + 1 if it is the derived one.
"""

from typing import Annotated

import numpy as np

from quickset.engine.table import KernelTable
from quickset.engine.tree import Split
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Bytes, Struct

ABSENT, LEFT, RIGHT, POOLED = 0, 1, 2, 3  # the sides of a category's levels


class Job(Struct):
    """Sum one node's histogram from its rows, and get its sibling's by subtraction."""

    built: int
    derived: int  # may be NONE
    n_parts: int
    skips_store: int  # nothing will need these histograms again, so they stay in a thread's cache


class Batch(Struct):
    jobs: Annotated[np.ndarray, Job]
    n_jobs: int
    allowed: Bytes  # (positions, features); empty when all features always are
    of_tree: Bytes  # the features that any of its nodes may be allowed
    samples_trees: int  # whether that leaves any out
    n_features: int
    # The search's results:
    found: Annotated[np.ndarray, Split]  # (positions, places)
    n_places: int  # one for each panel, then for each presorted feature
    sides: Bytes  # (positions, n_sides): where each level of each category went
    n_sides: int


def make_batch(table: KernelTable, most_jobs: int) -> Batch:
    n_places, n_sides = len(table.panels) + len(table.presorted), int(table.level_counts.sum())
    return Batch(
        jobs=Job.zeros(most_jobs),
        n_features=len(table.features),
        found=Split.zeros(2 * most_jobs * n_places),
        n_places=n_places,
        sides=np.zeros(2 * most_jobs * n_sides, np.uint8),
        n_sides=n_sides,
    )


@inline
def node_at(batch: Batch, position: int) -> int:
    job = batch.jobs[position >> 1]
    return job.derived if position & 1 else job.built


@inline
def is_allowed(batch: Batch, position: int, feature: int) -> bool:
    return not len(batch.allowed) or batch.allowed[position * batch.n_features + feature] > 0


@inline
def found_at(batch: Batch, position: int, place: int) -> Split:
    return batch.found[position * batch.n_places + place]
