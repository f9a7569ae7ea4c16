"""Every training parameter, declared once as a field of `Settings`.

The estimators, the command line, the web form and the reference page derive from `PARAMETERS`.
This module imports nothing heavy, so that `quickset --help` can use it.
"""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Final, Literal

from quickset.objectives.metrics.registry import FOLLOWABLE
from quickset.objectives.registry import DISTRIBUTIONS, LOSSES, Task
from quickset.runtime.errors import ParameterError
from quickset.runtime.limits import MAX_BINS, MAX_CLASSES, MAX_DEPTH, MAX_LEAVES, MAX_ROUNDS

AUTO: Final = "auto"
Auto = Literal["auto"]
Function = Callable[..., Any]
Columns = Any  # names or positions, checked against the schema where they are used
CUSTOM = "custom"  # what a saved model remembers of a function
LARGEST = {int: 2**63 - 1, float: sys.float_info.max}
HOW_TO_RUN = ("n_jobs", "verbose", "low_memory")


@dataclass(frozen=True)
class Parameter:
    """A value is one of `choices`, or of type `kind` and, if a number, within the range.

    The kinds list and dict stand for structured values, which are checked where they are used,
    against the data's columns or classes.
    """

    name: str
    default: Any
    kind: type | None
    help: str
    group: str
    low: float = 0
    high: float = math.inf
    above_low: bool = False
    choices: tuple[Any, ...] = ()
    task: Task | None = None
    accepts_function: bool = False
    accepts_several: bool = False  # a list of such values

    @property
    def allowed(self) -> str:
        """The valid values, in words."""
        options = [repr(choice) for choice in self.choices]
        if self.kind in (int, float):
            noun = "a whole number" if self.kind is int else "a number"
            start = f"{noun} {'above' if self.above_low else 'from'} {self.low:,}"
            options.insert(0, start + (f" to {self.high:,}" if self.high < math.inf else ""))
        elif self.kind is not None:
            nouns = {bool: "True or False", list: "a list", dict: "a mapping or a list"}
            is_one_or_more = self.kind is list and isinstance(self.default, float)
            options.insert(0, "a number or a list" if is_one_or_more else nouns[self.kind])
        options += ["a function"] * self.accepts_function + ["a list"] * self.accepts_several
        return ", or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]]))

    def check(self, value: Any) -> Any:
        """The value as a plain Python object, or an error."""
        is_labelled = self.kind is dict and hasattr(value, "to_dict") and hasattr(value, "index")
        value = _without_arrays(value.to_dict() if is_labelled else value)
        is_several = self.accepts_several and isinstance(value, list) and value
        if not all(map(self._accepts, value if is_several else [value])):
            raise ParameterError(f"{self.name} must be {self.allowed}; got {value!r}.", self.name)
        return value

    def _accepts(self, value: Any) -> bool:
        if any(type(value) is type(choice) and value == choice for choice in self.choices):
            return True
        if callable(value):
            return self.accepts_function
        if self.kind in (int, float):
            if isinstance(value, bool) or not isinstance(value, Real):
                return False
            # Python compares a whole number with a float exactly, as float(value) would not.
            within = self.low <= value <= min(self.high, LARGEST[self.kind])  # type: ignore[operator]
            whole_enough = self.kind is float or isinstance(value, Integral)
            return within and whole_enough and not (self.above_low and value == self.low)
        if self.kind is list:
            return isinstance(value, list | tuple | Real) and not isinstance(value, bool)
        if self.kind is dict:
            return isinstance(value, Mapping | list | tuple)
        return self.kind is bool and isinstance(value, bool)


def _without_arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_arrays(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _declared(default: Any, *details: Any, **more: Any) -> Any:
    """The arguments are those of `Parameter`, after the name."""
    return field(default=default, metadata={"details": details, "more": more})


@dataclass(frozen=True, eq=False)
class Settings:
    """The parameters of one fit, made by `checks.checked_settings`. The other task's stay unset."""

    task: Task

    # fmt: off
    loss: str | Function = _declared(
        AUTO, None,
        "What to minimise: by default log loss for classes, squared error for numbers, "
        "ranking_blend for ranking, and for survival cox or, with intervals, aft. "
        "A function takes (y, raw scores) and returns (gradients, hessians).",
        "Boosting", choices=(AUTO, *LOSSES), accepts_function=True)
    n_estimators: int | Auto = _declared(
        AUTO, int,
        "Boosting rounds. A number means exactly that many, on all rows; 'auto' blends tree "
        "shapes whose sizes are chosen on held-out rows.",
        "Boosting", 1, MAX_ROUNDS, choices=(AUTO,))
    learning_rate: float | Auto = _declared(
        AUTO, float, "The share of each tree's step that is taken.",
        "Boosting", 0, 1, above_low=True, choices=(AUTO,))
    effort: float = _declared(
        1.0, float,
        "With n_estimators='auto', the time to spend relative to the default: 0.25 is a "
        "quick look and 4 is more accurate.",
        "Boosting", 0.05, 20)
    derive_features: bool | Auto = _declared(
        AUTO, bool,
        "Whether to derive features: parts of dates, scores of text, crosses, pairs of numbers "
        "and weighted sums. 'auto' does so only when n_estimators is 'auto'.",
        "Boosting", choices=(AUTO,))
    time_limit: float | None = _declared(
        None, float,
        "Seconds after which boosting stops and keeps its trees. The model then depends on "
        "the machine's speed.",
        "Boosting", 0, above_low=True, choices=(None,))
    early_stopping_rounds: int | Auto | None = _declared(
        AUTO, int,
        "Stop after this many rounds without a better validation score, and keep the best. "
        "'auto' stops early only when n_estimators is 'auto'. With None, validation rows "
        "are scored but decide nothing.",
        "Boosting", 1, MAX_ROUNDS, choices=(AUTO, None))
    eval_metric: str | Function | list[str | Function] = _declared(
        "loss", None,
        "The validation score to record, or a list of them; early stopping follows the first. "
        "A function takes (y, predictions) or (y, predictions, weights), or is a scikit-learn "
        "scorer.",
        "Boosting", choices=("loss", *FOLLOWABLE), accepts_function=True, accepts_several=True)
    score_each_iteration: bool = _declared(
        False, bool,
        "Record the training rows' errors after every round, as validation rows' always are.",
        "Boosting")

    max_depth: int | Auto | None = _declared(
        AUTO, int, "The most splits from root to leaf; None is unlimited.",
        "Trees", 1, MAX_DEPTH, choices=(AUTO, None))
    max_leaves: int | None = _declared(
        None, int, "The most leaves in a tree, which then grows best first.",
        "Trees", 2, MAX_LEAVES, choices=(None,))
    min_samples_leaf: int | Auto = _declared(
        AUTO, int, "The fewest training rows in a leaf.",
        "Trees", 1, choices=(AUTO,))
    min_weight_leaf: float = _declared(
        0.0, float,
        "The least sample weight, times exposure if there is one, in a leaf.", "Trees")
    min_hessian_leaf: float = _declared(
        0.0, float,
        "The least sum of hessians, each times its row's weight, in a leaf: other libraries' "
        "min_child_weight.", "Trees")
    max_bins: int | None = _declared(
        255, int,
        "The most bins for a column's values; None tries every distinct value. Up to 256, "
        "one byte holds a value, and missing takes one of its codes.",
        "Trees", 2, MAX_BINS, choices=(None,))
    min_bin_size: int = _declared(
        1, int, "The fewest rows in a bin.", "Trees", 1)

    l2_regularization: float | Auto = _declared(
        AUTO, float, "L2 penalty on leaf values.",
        "Regularisation", choices=(AUTO,))
    l1_regularization: float = _declared(
        0.0, float, "L1 penalty on leaf values.", "Regularisation")
    min_split_gain: float = _declared(
        0.0, float,
        "The least gain of a split: G²/(H + L2) of its children less that of the node.",
        "Regularisation")
    max_leaf_step: float | Auto | None = _declared(
        AUTO, float,
        "The largest leaf value, before the learning rate. 'auto' bounds the losses whose "
        "steps can run away.",
        "Regularisation", 0, above_low=True, choices=(AUTO, None))
    subsample: float | Auto = _declared(
        AUTO, float, "The share of rows drawn for each round.",
        "Regularisation", 0, 1, above_low=True, choices=(AUTO,))
    sampling: str = _declared(
        AUTO, None,
        "How `subsample` draws rows: 'uniform', or by 'gradient', which favours those that are "
        "fitted badly and reweights them. 'auto' is uniform, except in large default fits.",
        "Regularisation", choices=(AUTO, "uniform", "gradient"))
    max_features: float | Auto = _declared(
        AUTO, float,
        "Columns tried at each node: a share such as 0.5 or 1.0, or a whole number of them.",
        "Regularisation", 0, above_low=True, choices=(AUTO,))
    max_features_per_tree: float = _declared(
        1.0, float,
        "Columns offered to each tree: a share, or a whole number of them.",
        "Regularisation", 0, above_low=True)

    categorical_features: Columns = _declared(
        None, list,
        "Columns, by name or position, to treat as categories besides text columns.",
        "Columns", choices=(None,))
    group_split: bool | str = _declared(
        True, bool,
        "Split categories into any two sets of levels. False bins the level codes and tries "
        "ordered cuts and each bin against the rest; 'one_vs_rest' tries single levels only.",
        "Columns", choices=("one_vs_rest",))
    category_smoothing: float = _declared(
        10.0, float,
        "Rows' worth of doubt about each level's effect, which keeps thin levels from "
        "being split off. 0 sorts levels by their plain mean.",
        "Columns")
    monotonic_cst: Columns = _declared(
        None, dict,
        "1 where the prediction must not fall as a column rises and -1 where it must not "
        "rise: a mapping from name or position, or one entry per column.",
        "Columns", choices=(None,))
    interaction_cst: Columns = _declared(
        None, list,
        "Lists of columns that may share a branch. Unlisted columns form one more list.",
        "Columns", choices=(None, "no_interactions"))

    distribution: str | None = _declared(
        None, None, "Predict a whole distribution of this family for each row.",
        "Losses", choices=(None, *DISTRIBUTIONS), task="regression")
    quantile: float | list[float] = _declared(
        0.5, list, "The level, or ascending levels, of the quantile loss.",
        "Losses", task="regression")
    tweedie_power: float = _declared(
        1.5, float, "The variance power of the Tweedie loss.",
        "Losses", 1, 2, task="regression")
    huber_delta: float | Auto = _declared(
        AUTO, float,
        "The error beyond which the Huber loss is linear. 'auto' is 1.345 robust standard "
        "deviations of the target.",
        "Losses", 0, above_low=True, choices=(AUTO,), task="regression")
    gain: str = _declared(
        "exponential", None,
        "What a row of relevance y is worth in NDCG: 2^y - 1, or with 'linear' y itself.",
        "Losses", choices=("exponential", "linear"), task="ranking")
    ndcg_at: int = _declared(
        10, int, "How many of each query's first rows count in NDCG, MAP and MRR.",
        "Losses", 1, task="ranking")
    aft_distribution: str = _declared(
        "normal", None,
        "The noise in the log times under the aft loss; 'extreme' gives Weibull times.",
        "Losses", choices=("normal", "logistic", "extreme"), task="survival")
    aft_scale: float | Auto = _declared(
        AUTO, float, "The scale of that noise; 'auto' fits it.",
        "Losses", 0.001, 100, choices=(AUTO,), task="survival")
    match_totals: bool = _declared(
        True, bool,
        "With the poisson, gamma or tweedie loss, or rebalanced classes, shift the "
        "scores so that predictions add up to their targets.",
        "Losses")
    prediction_intervals: bool = _declared(
        False, bool,
        "Store out-of-fold errors, for predict_interval.", "Losses", task="regression")

    class_weight: Any = _declared(
        None, dict,
        "The importance of each class. It moves the predicted labels; probabilities are "
        "corrected back to the true priors.",
        "Classes", choices=(None, "balanced"), task="classification")
    balance_classes: bool = _declared(
        False, bool,
        "Resample training rows to even out the classes, then correct probabilities back.",
        "Classes", task="classification")
    class_sampling_factors: list[float] | None = _declared(
        None, list,
        "With balance_classes, the sampling ratio of each class, in sorted order.",
        "Classes", choices=(None,), task="classification")
    max_after_balance_size: float | None = _declared(
        None, float,
        "With balance_classes, the most rows after resampling, as a multiple of the rows.",
        "Classes", 0.001, choices=(None,), task="classification")
    n_classes: int | None = _declared(
        None, int,
        "Declare the classes to be 0 to n_classes - 1, whether or not each occurs.",
        "Classes", 2, MAX_CLASSES, choices=(None,), task="classification")
    class_order: list[Any] | None = _declared(
        None, list,
        "The classes from lowest to highest. By default they are sorted, or with the ordinal "
        "loss follow an ordered categorical.",
        "Classes", choices=(None,), task="classification")
    calibration: str | None = _declared(
        None, None, "Calibrate probabilities on out-of-fold scores.",
        "Classes", choices=(None, "sigmoid", "isotonic"), task="classification")
    threshold: float | str | None = _declared(
        None, float,
        "For two classes, the probability from which the second is predicted: a number, or "
        "what to optimise on out-of-fold scores.",
        "Classes", 0, 1, choices=(None, "f1", "accuracy", "balanced_accuracy", "cost"),
        task="classification")
    false_negative_cost: float = _declared(
        1.0, float,
        "With threshold='cost', what a missed positive costs, in false alarms.",
        "Classes", 0, above_low=True, task="classification")

    split_criterion: str = _declared(
        "newton", None,
        "'newton' weighs rows by their hessians; 'squared_error' fits the residuals.",
        "Algorithm", choices=("newton", "squared_error"))
    shared_trees: bool | Auto = _declared(
        AUTO, bool,
        "With several targets or classes, grow one tree a round for all of them. 'auto' does "
        "so only in the default fit, where it pays.",
        "Algorithm", choices=(AUTO,))
    split_point: str = _declared(
        "middle", None,
        "Where a threshold lies: midway between the two sides, or on the largest left value.",
        "Algorithm", choices=("middle", "left"))
    initial_score: str = _declared(
        "optimal", None,
        "Start from the best constant, or with 'even' give classes equal probabilities.",
        "Algorithm", choices=("optimal", "even"))
    multiclass_hessian: float | Auto = _declared(
        AUTO, float,
        "The factor on p(1 - p) for three or more classes; 'auto' is K / (K - 1).",
        "Algorithm", 0, above_low=True, choices=(AUTO,))

    low_memory: bool = _declared(
        False, bool,
        "Train the same model more slowly, keeping fewer histograms and copies.", "Running")
    result_dtype: str = _declared(
        "float64", None, "The type of predicted numbers.",
        "Running", choices=("float64", "float32"))
    n_jobs: int | None = _declared(
        None, int,
        "Threads; None or -1 uses every available core. It never changes the model.",
        "Running", -1024, 1024, choices=(None,))
    random_state: int | None = _declared(
        0, int, "The seed of all sampling; None draws a fresh one.",
        "Running", 0, 2**63 - 1, choices=(None,))
    verbose: int = _declared(
        0, int, "Print progress every this many rounds.",
        "Running", choices=(False, True))
    # fmt: on

    def given(self) -> dict[str, Any]:
        """The task's parameters by name."""
        return {name: getattr(self, name) for name in parameters_for(self.task)}

    @property
    def is_automatic(self) -> bool:
        return self.n_estimators == AUTO

    @property
    def metrics(self) -> list[Any]:
        return self.eval_metric if isinstance(self.eval_metric, list) else [self.eval_metric]

    @property
    def seed(self) -> int:
        """`random_state`, once the fit has drawn any that was None."""
        assert self.random_state is not None
        return self.random_state

    @property
    def patience(self) -> int | None:
        """The rounds to wait for a better validation score, if the user gave a number."""
        return self.early_stopping_rounds if isinstance(self.early_stopping_rounds, int) else None

    @property
    def matches_class_shares(self) -> bool:
        return self.match_totals and (self.balance_classes or self.class_weight is not None)

    @property
    def needing_held_out(self) -> list[str]:
        """The parameters that ask for something to be learnt from held-out scores."""
        names = [name for name in ("calibration", "prediction_intervals") if getattr(self, name)]
        return names + ["threshold"] * isinstance(self.threshold, str)


PARAMETERS = {
    each.name: Parameter(
        each.name, each.default, *each.metadata["details"], **each.metadata["more"]
    )
    for each in fields(Settings)
    if each.metadata
}


def parameters_for(task: Task) -> dict[str, Parameter]:
    return {name: spec for name, spec in PARAMETERS.items() if spec.task in (None, task)}


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options as JSON values, without those that cannot change a model."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | range):
            return [plain(item) for item in value]
        return CUSTOM if callable(value) else value.item() if hasattr(value, "item") else value

    return {name: plain(value) for name, value in options.items() if name not in HOW_TO_RUN}
