"""Which features a node may split on: interaction constraints and random sampling."""

import math

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.batch import Batch, node_at
from quickset.engine.table import KernelTable
from quickset.engine.tree import NONE, Tree
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import clear
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Int32s, Struct
from quickset.runtime.jit.steps import Step, step


class FeatureSampler(Struct):
    tree: Tree
    batch: Batch  # whose `allowed` and `of_tree` are written
    per_node: int
    per_tree: int
    groups: Bytes  # interaction constraints: (groups, features)
    lone_columns: Int32s  # where a tree may use only one column, each feature's; else empty


def feature_counts(params: TreeParams, n_features: int) -> tuple[int, int]:
    """For each node, and for each tree."""
    per_node, per_tree = (
        given if isinstance(given, int) else max(1, math.ceil(given * n_features - 1e-9))
        for given in (params.max_features, params.max_features_per_tree)
    )
    return per_node, min(per_tree, n_features)


def sampling_step(table: KernelTable, params: TreeParams, tree: Tree, batch: Batch) -> Step | None:
    n_features, groups = len(table.features), params.constraints.groups
    lone_columns = params.constraints.lone_columns
    per_node, per_tree = feature_counts(params, n_features)
    is_grouped = groups is not None and len(groups) > 1
    if min(per_node, per_tree) >= n_features and not is_grouped and lone_columns is None:
        return None
    batch.allowed = np.zeros(2 * len(batch.jobs) * n_features, np.uint8)
    batch.of_tree, batch.samples_trees = np.zeros(n_features, np.uint8), per_tree < n_features
    sampler = FeatureSampler(
        tree=tree,
        batch=batch,
        per_node=per_node,
        per_tree=per_tree,
        groups=np.ones(n_features, np.uint8),
    )
    if groups is not None:
        sampler.groups = table.per_feature(groups, np.uint8)
    if lone_columns is not None:
        sampler.lone_columns = table.per_feature(lone_columns, np.int32)
    return step(_choose_features, sampler)


@inline
def _keep_some(allowed: Bytes, wanted: int, key: int) -> None:
    """Keep exactly `wanted` of the allowed features, each as likely as any other."""
    remaining = 0
    for feature in range(len(allowed)):
        remaining += allowed[feature]
    if remaining <= wanted:
        return
    for feature in range(len(allowed)):
        is_candidate = allowed[feature] + 0
        is_kept = is_candidate & (((mix(key, feature) & 0xFFFFFFFF) * remaining >> 32) < wanted)
        allowed[feature] = is_kept
        wanted, remaining = wanted - is_kept, remaining - is_candidate


@kernel
def _choose_features(sampler: FeatureSampler) -> None:
    tree, batch, of_tree, columns = (
        sampler.tree,
        sampler.batch,
        sampler.batch.of_tree,
        sampler.lone_columns,
    )
    n_features = len(of_tree)
    for position in range(2 * batch.n_jobs):
        node, allowed = (
            node_at(batch, position),
            batch.allowed[position * n_features :][:n_features],
        )
        if node == NONE:
            continue
        if node == 0:
            for feature in range(n_features):
                of_tree[feature] = 1
            _keep_some(of_tree, sampler.per_tree, ~tree.key)
        clear(allowed)
        for first in range(0, len(sampler.groups), max(1, n_features)):
            group, above = sampler.groups[first:], node
            while above and group[tree.splits[tree.nodes[above].parent].feature]:
                above = tree.nodes[above].parent
            if above == 0:
                for feature in range(n_features):
                    allowed[feature] |= group[feature] & of_tree[feature]
        for feature in range(len(columns) if node else 0):
            allowed[feature] &= columns[feature] == columns[tree.splits[0].feature]
        _keep_some(allowed, sampler.per_node, ~tree.nodes[node].key)
