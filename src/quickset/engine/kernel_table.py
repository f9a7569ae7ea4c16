"""Choosing the kernels that a fit needs, which compiles or loads them."""

from typing import Any

from quickset.engine import gradients, growing, partition, projection, rounds
from quickset.engine.histograms import building as histograms
from quickset.engine.leaves import match_totals as totals
from quickset.engine.leaves import values as leaves
from quickset.engine.leaves.quantiles import leaf_quantile
from quickset.engine.splits import categories as category_search
from quickset.engine.splits import exact as exact_search
from quickset.engine.splits import numbers as split_search
from quickset.engine.splits import scores as split_scores
from quickset.engine.splits.feature_sampling import choose_features
from quickset.engine.state import (
    Rules,
    Search,
    Steps,
)
from quickset.engine.sums import combine
from quickset.runtime.jit.kernels import Kernel
from quickset.training.plan import Plan


def steps_for(plan: Plan, rules: Rules, search: Search) -> Steps:
    score = split_scores.constrained_score if rules.is_constrained else split_scores.plain_score
    features, is_exact, measures = search.features, len(search.presorted), plan.options["measures"]
    needed: dict[str, Kernel | Any] = {
        "derivatives": plan.loss.function is None and plan.loss.derivatives,
        "losses": measures and plan.loss.errors,
        "measure": measures and rounds.measure,
        "sum_losses": measures and rounds.sum_losses,
        "weigh": gradients.weigh,
        "project": plan.shares_trees and projection.project,
        "project_block": plan.shares_trees and projection.project_block,
        "smooth_leaves": rules.path_smoothing and leaves.smooth_leaves,
        "prepare": gradients.prepare,
        "quantize": gradients.quantize,
        "combine": combine,
        "grow": growing.grow,
        "choose_batch": growing.choose_batch,
        "find_splits": growing.find_splits,
        "choose_features": len(search.allowed) and choose_features,
        "build": histograms.build,
        "sum_rows": histograms.sum_rows,
        "scan": split_search.scan,
        "scan_numbers": split_search.number_scanner(
            score, bool(rules.split_noise or rules.split_jitter)
        ),
        "scan_categories": features["is_category"].any()
        and category_search.category_scanner(score),
        "tag_rows": is_exact and exact_search.tag_rows,
        "scan_exactly": is_exact and exact_search.exact_scanner(score),
        "partition": partition.partition,
        "split_rows": partition.split_rows,
        "flag_rows": (features["code_stride"] != 1).any() and partition.flag_rows,
        "fit_leaves": leaves.fit_leaves,
        "sum_leaves": leaves.sum_leaves,
        "add_leaves": leaves.add_leaves,
        "leaf_quantile": plan.loss.quantile_leaves and leaf_quantile,
        "constrain_leaves": features["direction"].any() and leaves.constrain_leaves,
        "restore_total": rules.target_total and totals.restore_total,
        "fill_means": rules.target_total and totals.fill_means,
        "sum_means": rules.target_total and totals.sum_means,
    }
    return Steps(**{name: step.address for name, step in needed.items() if step})
