"""Other systems' option names. Nothing else in Quickset knows them."""

from collections.abc import Mapping
from typing import Any

from quickset.runtime.errors import ParameterError
from quickset.training.foreign import catboost, h2o, lightgbm, onedal, scikit_learn, xgboost
from quickset.training.foreign.common_rules import by_spelling
from quickset.training.foreign.translation import bare

# Where two use one name, the hint for it is the later one's.
_SYSTEMS = {
    "sklearn": scikit_learn, "catboost": catboost, "lightgbm": lightgbm, "xgboost": xgboost,
    "onedal": onedal, "h2o": h2o,
}  # fmt: skip
_OTHER_NAMES = {"n_trees": "n_estimators", "verbosity": "verbose", **h2o.LATER_NAMES}
_NO_EXTRAS = {
    "max_leaves": None,
    "subsample": 1.0,
    "max_features": 1.0,
    "category_smoothing": 0.0,
    "early_stopping_rounds": None,
    "max_leaf_step": None,
    "match_totals": False,
}


def our_name_for(name: str) -> str | None:
    known = {
        bare(spelling): option.ours
        for system in _SYSTEMS.values()
        for proper, option in system.OPTIONS.items()
        for spelling in (proper, *option.aliases.split())
        if option.ours
    }
    return (known | {bare(theirs): ours for theirs, ours in _OTHER_NAMES.items()}).get(bare(name))


def our_metric_for(name: str) -> str | None:
    tables = (each.METRICS for each in (scikit_learn, catboost, lightgbm, xgboost))
    return next(filter(None, (by_spelling(table).get(name) for table in tables)), None)


def params_from(
    system: str, params: Mapping[str, Any] | None = None, **options: Any
) -> dict[str, Any]:
    """Constructor arguments that give another system's model, from its own options and defaults.

    `system` is "lightgbm", "xgboost", "catboost", "sklearn", "h2o" or "onedal". The options come
    as a dictionary, as keywords, or both. One that has no counterpart is refused.
    """
    if (name := str(system).lower().replace("scikit-learn", "sklearn")) not in _SYSTEMS:
        names = ", ".join(map(repr, sorted(_SYSTEMS)))
        raise ParameterError(f"system must be one of {names}; got {system!r}.", "system")
    if not isinstance(params, Mapping | None):
        problem = f"must be a dictionary, such as get_params() gives, not a {type(params).__name__}"
        raise ParameterError(f"params {problem}.", "params")
    return _NO_EXTRAS | _SYSTEMS[name].translate({**(params or {}), **options})
