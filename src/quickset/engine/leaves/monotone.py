"""Making a tree monotone, whatever set its values.

Each constrained split gets a value that one side's leaves stay below and the other's above. It
lies between the two sides where they do not overlap, so that nothing is then changed.
"""

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.table import KernelTable
from quickset.engine.tree import Tree
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct
from quickset.runtime.jit.steps import Step, step


class MonotoneLeaves(Struct):
    tree: Tree
    directions: Int64s  # of each feature
    only_first_output: int
    lowest: Float64s  # of the leaves below each node
    highest: Float64s


def monotone_step(
    table: KernelTable, params: TreeParams, tree: Tree, only_first_output: bool
) -> Step | None:
    directions = table.directions(params.constraints)
    if not directions.any():
        return None
    lowest, highest = np.empty((2, len(tree.nodes)))
    stage = MonotoneLeaves(
        tree=tree,
        directions=directions,
        only_first_output=only_first_output,
        lowest=lowest,
        highest=highest,
    )
    return step(_constrain_leaves, stage)


@kernel
def _constrain_leaves(stage: MonotoneLeaves) -> None:
    tree, values, lowest, highest = stage.tree, stage.tree.values, stage.lowest, stage.highest
    if stage.only_first_output and tree.output:
        return
    for index in range(tree.n_nodes - 1, -1, -1):
        left = tree.nodes[index].left
        lowest[index] = min(lowest[left], lowest[left + 1]) if left else values[index]
        highest[index] = max(highest[left], highest[left + 1]) if left else values[index]
        if left:
            share_left = tree.nodes[left].count / tree.nodes[index].count
            values[index] = share_left * values[left] + (1 - share_left) * values[left + 1]
    tree.nodes[0].lower, tree.nodes[0].upper = -np.inf, np.inf
    for index in range(tree.n_nodes):
        node = tree.nodes[index]
        values[index] = min(max(values[index], node.lower), node.upper)
        if not node.left:
            continue
        direction = stage.directions[tree.splits[index].feature]
        low, high = node.left + (direction < 0), node.left + (direction >= 0)
        a, b = highest[low], lowest[high]
        middle = min(max(0.5 * (values[low] + values[high]), min(a, b)), max(a, b))
        middle = min(max(middle, node.lower), node.upper)
        tree.nodes[low].lower, tree.nodes[high].upper = node.lower, node.upper
        tree.nodes[low].upper = middle if direction else node.upper
        tree.nodes[high].lower = middle if direction else node.lower
