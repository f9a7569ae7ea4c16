"""A model under a schema that has gained levels, as when training continues on new rows."""

from dataclasses import replace

import numpy as np

from quickset.data.schema import Schema
from quickset.model.forest import Forest, starts_of
from quickset.model.model import Model


def with_schema(model: Model, schema: Schema) -> Model:
    """The same predictions: the trees so far treat each new level as they treat an unseen one.

    New levels come after the old, which keep their codes. A split lists only what goes against
    its missing way, so it needs no change unless it lists the code for unseen.
    """
    if schema == model.schema:
        return model
    before, after = (np.array([len(c.levels) for c in s.columns]) for s in (model.schema, schema))
    forest = _with_unseen_codes(model.forest, before, after)
    return replace(model, schema=schema, forest=forest, profile=None)


def _with_unseen_codes(forest: Forest, before: np.ndarray, after: np.ndarray) -> Forest:
    """A set that ends in the old code for unseen runs on through the new levels to the new one."""
    sizes = np.diff(forest.set_starts)
    nodes = np.flatnonzero(sizes)
    nodes = nodes[
        forest.set_levels[forest.set_starts[nodes + 1] - 1] == before[forest.feature[nodes]]
    ]
    if not len(nodes):
        return forest
    added = [np.arange(before[column], after[column]) + 1 for column in forest.feature[nodes]]
    counts = list(map(len, added))
    places = np.repeat(forest.set_starts[nodes + 1], counts)
    sizes[nodes] += counts
    levels = np.insert(forest.set_levels, places, np.concatenate(added))
    return replace(forest, set_starts=starts_of(sizes), set_levels=levels)
