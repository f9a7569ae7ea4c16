"""Which features a node may split on: interaction constraints and random sampling."""

from quickset.engine.state import Engine
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import clear
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes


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
def choose_features(engine: Engine, node: int, position: int) -> None:
    tree, rules, masks = engine.tree, engine.rules, engine.search.allowed
    n_features = len(engine.search.features)
    of_tree, allowed = masks[len(masks) - n_features :], masks[position * n_features :][:n_features]
    if node == 0:
        for feature in range(n_features):
            of_tree[feature] = 1
        _keep_some(of_tree, rules.features_per_tree, ~tree.key)
    clear(allowed)
    for first in range(0, len(rules.groups), n_features):
        group, above = rules.groups[first:], node
        while above and group[tree.splits[tree.nodes[above].parent].feature]:
            above = tree.nodes[above].parent
        if above == 0:
            for feature in range(n_features):
                allowed[feature] |= group[feature] & of_tree[feature]
    columns = rules.lone_columns
    for feature in range(len(columns) if node else 0):
        allowed[feature] &= columns[feature] == columns[tree.splits[0].feature]
    _keep_some(allowed, rules.features_per_node, ~tree.nodes[node].key)
