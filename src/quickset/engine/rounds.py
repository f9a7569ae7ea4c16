"""The boosting step: gradients, a tree for each output, and the errors that result."""

from collections.abc import Callable

from quickset.engine.growing import WORK_PER_CALL, Grower
from quickset.engine.to_forest import TreeStore
from quickset.engine.tree import Tree
from quickset.runtime.hashing import Purpose, mix
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Struct
from quickset.runtime.jit.steps import Steps, run_steps

TREE_STREAM = int(Purpose.TREES)


class Rounds(Struct):
    seed: int
    n_outputs: int
    tree: Tree
    store: TreeStore
    begin_round: Steps
    begin_tree: Steps
    grower: Grower
    grow: Callable[[Grower], int]
    finish_tree: Steps
    finish_round: Steps
    work_per_tree: int  # besides growing it


@inline
def _key_of(tree: Tree, seed: int) -> int:
    return mix(mix(mix(seed, TREE_STREAM), tree.round), tree.output)


@kernel
def boost(rounds: Rounds, n_trees: int) -> None:
    """Finish up to `n_trees` more trees, stopping short when the store is full or time is up."""
    tree, grower = rounds.tree, rounds.grower
    grower.work = 0
    for _ in range(n_trees):
        if not tree.n_nodes:
            if grower.work > WORK_PER_CALL or rounds.store.is_full:
                return
            if tree.output == 0:
                run_steps(rounds.begin_round)
            tree.key, tree.dither_key = _key_of(tree, rounds.seed), _key_of(tree, 0)
            run_steps(rounds.begin_tree)
            grower.work += rounds.work_per_tree
        if not rounds.grow(grower):
            return
        run_steps(rounds.finish_tree)
        tree.n_nodes = 0
        tree.output += tree.leaf_width
        if tree.output == rounds.n_outputs:
            tree.output = 0
            tree.round += 1
            run_steps(rounds.finish_round)
