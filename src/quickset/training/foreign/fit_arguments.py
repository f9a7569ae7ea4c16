"""What other libraries take in `fit`, as keywords or callbacks, and how Quickset says it."""

from collections.abc import Iterable
from typing import Any

from quickset.runtime.errors import ParameterError, suggestion
from quickset.training.foreign import our_name_for
from quickset.training.foreign.common_rules import by_spelling
from quickset.training.parameters import PARAMETERS

KEYWORDS = by_spelling({
    "Give y": "label",
    "Give sample_weight": "weight weights",
    "Give offset": "base_margin init_score baseline",
    "Give eval_set": "evals valid_sets validation_data X_val y_val eval_X eval_y",
    "Put the weights in the set: eval_set=(X, y, sample_weight)":
        "eval_sample_weight sample_weight_eval_set sample_weight_val eval_class_weight",
    "Put the offset in the set: eval_set={'X': X, 'y': y, 'offset': offset}":
        "eval_init_score base_margin_eval_set",
    "The last set is called validation in history_, and the others validation_0 and so on":
        "eval_names valid_names",
    "Give QuicksetRanker query: an id for each row, not the queries' sizes": "qid group group_id",
    "Put the queries in the set: eval_set={'X': X, 'y': y, 'query': query}": "eval_group eval_qid",
    "Give checkpoint": "init_model xgb_model",
    "Give callbacks": "monitor",
    "Give eval_metric to the constructor": "feval custom_metric",
    "Give verbose to the constructor": "verbose_eval silent logging_level metric_period",
    "Name the columns of X": "feature_name feature_names",
    "Give early_stopping_rounds to the constructor, which keeps the best rounds": "use_best_model",
    "Read history_ after the fit": "evals_result plot",
})  # fmt: skip
QUERY_KEYWORDS = ("group", "qid", "group_id", "eval_group", "eval_qid")
CALLBACKS = by_spelling({
    "Give early_stopping_rounds to the constructor": "_EarlyStoppingCallback EarlyStopping",
    "Give verbose to the constructor": "_LogEvaluationCallback EvaluationMonitor",
    "Read history_ after the fit": "_RecordEvaluationCallback",
    "The learning rate is fixed; to change it, continue from a checkpoint":
        "_ResetParameterCallback LearningRateScheduler",
    "Give a function that keeps progress.model()": "TrainingCheckPoint",
    "Give quickset.OptunaPruning(trial)":
        "LightGBMPruningCallback XGBoostPruningCallback CatBoostPruningCallback",
})  # fmt: skip
ANY_CALLBACK = "Give a function that takes a Progress, and returns True to stop"


def reject_foreign_keywords(given: Iterable[str], accepted: Iterable[str]) -> None:
    """`given` are keywords that `fit` does not have."""
    for name in given:
        if name in QUERY_KEYWORDS and "query" in accepted:
            hint = " Give query, the id of each row's query; in an eval_set, as a key of its dict."
        elif name in KEYWORDS:
            hint = f" {KEYWORDS[name]}."
        elif ours := name if name in PARAMETERS else our_name_for(name):
            hint = f" Give {ours} to the constructor."
        else:
            hint = suggestion(name, accepted)
        raise ParameterError(f"fit takes no {name!r}.{hint}", name)


def reject_foreign_callback(callback: Any) -> None:
    """LightGBM's can be called as ours are, but would fail in the middle of the fit."""
    kinds = type(callback).__mro__
    homes = {kind.__module__.partition(".")[0] for kind in kinds}
    if homes & {"lightgbm", "xgboost", "catboost", "optuna_integration"} or hasattr(
        callback, "after_iteration"
    ):
        known = (CALLBACKS[kind.__name__] for kind in kinds if kind.__name__ in CALLBACKS)
        message = f"{kinds[0].__name__} is another library's callback."
        raise ParameterError(f"{message} {next(known, ANY_CALLBACK)}.", "callbacks")
