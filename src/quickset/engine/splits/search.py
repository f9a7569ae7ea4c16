"""Searching a batch's histograms, panel by panel, as each is completed."""

from collections.abc import Callable
from typing import Self

from quickset.engine.backend import TreeParams
from quickset.engine.batch import Batch, found_at
from quickset.engine.histograms.building import HistogramBuilder, make_builder, plan_tasks
from quickset.engine.histograms.layout import (
    Histograms,
    decoded,
    histogram_of,
    own_histogram,
    panel_of,
)
from quickset.engine.panels import Panel
from quickset.engine.rows import BlockedRows, claim_ahead
from quickset.engine.splits.categories import CategoryScan, category_scanner, make_category_scan
from quickset.engine.splits.numbers import number_scanner
from quickset.engine.splits.scores import SplitRules, score_function
from quickset.engine.splits.sweep import NumberScan, make_number_scan
from quickset.engine.table import KernelTable
from quickset.engine.tree import NONE, Node, NodeRows, Split, Tree, can_split
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Int64s, Struct
from quickset.runtime.jit.steps import Step, python_step, step
from quickset.runtime.jit.vectors import load, store
from quickset.runtime.team import Task, share


class PanelSearch(Struct):
    tree: Tree
    batch: Batch
    histograms: Histograms
    builder: HistogramBuilder
    numbers: NumberScan
    categories: CategoryScan
    run_task: Task[Self]
    scan: Task[Self]
    scan_numbers: Callable[[NumberScan, Panel, Node, Int64s, int, Split], None]
    scan_categories: Callable[[CategoryScan, Panel, Node, Int64s, int, Split, int], None] | None


def histogram_steps(
    rows: BlockedRows,
    table: KernelTable,
    params: TreeParams,
    rules: SplitRules,
    node_rows: NodeRows,
    histograms: Histograms,
) -> list[Step]:
    """Steps that write the batch's best split in each panel."""
    if not len(table.panels):
        return []
    tree, batch, is_alone = rules.tree, rules.batch, rows.communicator.size == 1
    score, numbers = score_function(rules), make_number_scan(rules, params)
    search = PanelSearch(
        tree=tree,
        batch=batch,
        histograms=histograms,
        builder=make_builder(rows, tree, node_rows, rules.units, batch, histograms, is_alone),
        numbers=numbers,
        run_task=_build_and_scan if is_alone else _build,
        scan=_scan,
        scan_numbers=number_scanner(score, bool(numbers.loudness or numbers.jitter)),
    )
    if table.level_counts.any():
        search.categories = make_category_scan(rows, table, rules, params)
        search.scan_categories = category_scanner(score)

    def add_workers_and_scan() -> None:
        slots = tree.nodes["slot"][batch.jobs["built"][: batch.n_jobs]]
        rows.communicator.sum_rows(histograms.slots, slots)
        rows.team.run(_scan, search, batch.n_jobs * len(table.panels))

    return [step(_run_tasks, search), *([] if is_alone else [python_step(add_workers_and_scan)])]


@kernel
def _run_tasks(search: PanelSearch) -> None:
    share(search.builder.blocks.board, search.run_task, search, plan_tasks(search.builder))


@kernel
def _build(search: PanelSearch, task: int, thread: int) -> None:
    search.builder.build(search.builder, task, thread)


@kernel
def _build_and_scan(search: PanelSearch, task: int, thread: int) -> None:
    """Whoever completes a panel's histogram scans it, while it is in that thread's cache."""
    pair = search.builder.build(search.builder, task, thread)
    if pair != NONE:
        search.scan(search, pair, thread)


@inline
def _subtract(search: PanelSearch, node: Node, panel: Panel, sibling: Int64s, out: Int64s) -> None:
    """The node's slot still holds its parent's histogram."""
    kept, parent = histogram_of(search.histograms, node, panel), search.tree.nodes[node.parent]
    if parent.format.n_planes == node.format.n_planes:
        for i in range(0, node.format.n_planes * panel.n_cells, 8):
            claim_ahead(kept, i)
            store(out, i, load(kept, i, 8) - load(sibling, i, 8))
        return
    g_shift, h_shift = node.format.g_shift, node.format.h_shift
    for i in range(0, panel.n_cells, 8):
        g, h, count = decoded(parent, load(kept, i, 8), load(kept, panel.n_cells + i, 8))
        store(out, i, (g << g_shift) + (h << h_shift | count) - load(sibling, i, 8))


@kernel
def _scan(search: PanelSearch, pair: int, thread: int) -> None:
    """Finish one panel of a job's two histograms, and search both."""
    histograms, nodes = search.histograms, search.tree.nodes
    job_index, place = pair // histograms.n_panels, pair % histograms.n_panels
    job, panel = search.batch.jobs[job_index], panel_of(histograms, job_index, place)
    built = histogram_of(histograms, nodes[job.built], panel)
    if job.skips_store:
        built = own_histogram(histograms, thread)
    for side in range(1 if job.derived == NONE else 2):
        node, position = nodes[job.derived if side else job.built], 2 * job_index + side
        histogram = built if job.skips_store else histogram_of(histograms, node, panel)
        best = found_at(search.batch, position, place)
        best.score = 0.0
        if not can_split(search.tree, node):
            continue
        if side:
            _subtract(search, node, panel, built, histogram)
        search.scan_numbers(search.numbers, panel, node, histogram, position, best)
        if search.scan_categories and panel.has_categories:
            search.scan_categories(
                search.categories, panel, node, histogram, position, best, thread
            )
