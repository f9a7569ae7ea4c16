"""Rules that several boosting libraries share."""

import json
import math
from collections.abc import Mapping
from typing import Any

from quickset.training.foreign.translation import Translation

FIT_ARGUMENTS = {"callbacks": "fit(callbacks=...)"}


def without_nones(options: Mapping[str, Any]) -> dict[str, Any]:
    """`get_params` gives None for what is left to the library."""
    return {name: value for name, value in options.items() if value is not None}


def by_spelling(meanings: Mapping[str, str]) -> dict[str, str]:
    """From each of our words with all their spellings of it, to ours by spelling."""
    return {theirs: ours for ours, spellings in meanings.items() for theirs in spellings.split()}


def whole(value: Any) -> Any:
    """Tuning libraries give 31.0 for 31, and settings files "31"."""
    return (
        int(float(value)) if isinstance(value, str | float) and float(value).is_integer() else value
    )


def threads(count: int) -> int | None:
    return count or None


def as_list(value: Any) -> Any:
    """Lists may come as text: "(1,0,-1)", "0,2" or "[0,1],[2,3]"."""
    if not isinstance(value, str):
        return value
    items = json.loads("[" + value.replace("(", "[").replace(")", "]").replace(",]", "]") + "]")
    return (items[0] if len(items) == 1 and isinstance(items[0], list) else items) or None


def as_groups(value: Any) -> Any:
    groups = as_list(value)
    is_one_group = isinstance(value, str) and groups and not isinstance(groups[0], list)
    return [groups] if is_one_group else groups or None


def sample_columns(given: Translation, of_tree: str, *of_node: str) -> None:
    """Their shares multiply, where ours for a node is a share of all the columns."""
    tree = given.number(of_tree, high=1)
    node = math.prod(given.number(name, high=1) for name in of_node)
    given.params["max_features_per_tree"] = tree
    given.params["max_features"] = tree * node if node < 1 else 1.0


def weigh_positives(given: Translation, *others: str) -> None:
    """`others` are the library's other ways to weigh classes."""
    if (weight := given.number("scale_pos_weight")) != 1:
        given.params["class_weight"] = [1.0, weight]
    ways = ["scale_pos_weight"] * (weight != 1) + [name for name in others if given[name]]
    if len(ways) > 1:
        given.fail(ways[1], f"and {ways[0]} both weigh the classes. Keep one")


def follow_metric(given: Translation, name: str, meanings: Mapping[str, str], which: int) -> None:
    """Only the metric that stops a fit bears on the model. `which` is its place in a list."""
    if name not in given or not given.params.get("early_stopping_rounds"):
        given.take(name)
        return
    metrics = given[name].split(",") if isinstance(given[name], str) else given[name]
    if isinstance(metrics, list | tuple) and metrics:
        given[name] = metrics[which]
    ours = given.pick(name, by_spelling(meanings))
    is_of_fractions = ours == "log_loss" and given.params.get("loss") == "cross_entropy"
    given.params["eval_metric"] = "loss" if is_of_fractions else ours


def with_hessians_times(factor: float, params: dict[str, Any]) -> dict[str, Any]:
    """The same trees as hessians this many times as large would give, by the Poisson loss.

    A leaf is -G / (factor * H + L2), which is our -G / (H + L2 / factor), divided by the factor.
    """
    powers = {
        "learning_rate": -1, "l2_regularization": -1, "min_hessian_leaf": -1,
        "min_split_gain": 1, "max_leaf_step": 1,
    }  # fmt: skip

    def scaled(value: Any, power: int) -> Any:
        if isinstance(value, list | tuple):
            return [scaled(each, power) for each in value]
        return value and float(f"{value * factor**power:.6g}")  # the same on every machine

    return params | {name: scaled(params[name], power) for name, power in powers.items()}
