"""Every training parameter, declared once.

The estimators, the command line, the web form and the reference page derive from `PARAMETERS`.
This module imports nothing heavy, so that `quickset --help` can use it.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from quickset.objectives.registry import LOSSES, Task
from quickset.runtime.errors import ParameterError, suggestion
from quickset.runtime.limits import MAX_BINS, MAX_CLASSES, MAX_DEPTH, MAX_LEAVES, MAX_ROUNDS

AUTO = "auto"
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
            options.insert(0, nouns[self.kind])
        return ", or ".join(options + ["a function"] * self.accepts_function)

    def check(self, value: Any) -> Any:
        """The value as a plain Python object, or an error."""
        is_labelled = self.kind is dict and hasattr(value, "to_dict") and hasattr(value, "index")
        value = _without_arrays(value.to_dict() if is_labelled else value)
        if not self._accepts(value):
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


# fmt: off
_DECLARED = (
    Parameter("loss", AUTO, None,
              "What to minimise: by default log loss for classes and squared error for numbers. "
              "A function takes (y, raw scores) and returns (gradients, hessians).",
              "Boosting", choices=(AUTO, *LOSSES), accepts_function=True),
    Parameter("n_estimators", AUTO, int,
              "Boosting rounds. A number means exactly that many, on all rows; 'auto' blends tree "
              "shapes whose sizes are chosen on held-out rows.",
              "Boosting", 1, MAX_ROUNDS, choices=(AUTO,)),
    Parameter("learning_rate", AUTO, float, "The share of each tree's step that is taken.",
              "Boosting", 0, 1, above_low=True, choices=(AUTO,)),
    Parameter("effort", 1.0, float,
              "With n_estimators='auto', the time to spend relative to the default: 0.25 is a "
              "quick look and 4 is more accurate.",
              "Boosting", 0.05, 20),
    Parameter("time_limit", None, float,
              "Seconds after which boosting stops and keeps its trees. The model then depends on "
              "the machine's speed.",
              "Boosting", 0, above_low=True, choices=(None,)),
    Parameter("early_stopping_rounds", AUTO, int,
              "Stop after this many rounds without a better validation score, and keep the best. "
              "'auto' stops early only when n_estimators is 'auto'. With None, validation rows "
              "are scored but decide nothing.",
              "Boosting", 1, MAX_ROUNDS, choices=(AUTO, None)),
    Parameter("eval_metric", "loss", None,
              "The validation score that early stopping follows. A function takes "
              "(y, predictions, weights) and returns a number, lower being better.",
              "Boosting", choices=("loss", "mse", "mae", "error", "auc", "average_precision"),
              accepts_function=True),
    Parameter("score_each_iteration", False, bool,
              "Record the training rows' errors after every round, as validation rows' always are.",
              "Boosting"),

    Parameter("max_depth", AUTO, int, "The most splits from root to leaf; None is unlimited.",
              "Trees", 1, MAX_DEPTH, choices=(AUTO, None)),
    Parameter("max_leaves", None, int, "The most leaves in a tree, which then grows best first.",
              "Trees", 2, MAX_LEAVES, choices=(None,)),
    Parameter("min_samples_leaf", AUTO, int, "The fewest training rows in a leaf.",
              "Trees", 1, choices=(AUTO,)),
    Parameter("min_weight_leaf", 0.0, float,
              "The least sample weight, times exposure if there is one, in a leaf.", "Trees"),
    Parameter("max_bins", 255, int,
              "The most bins for a column's values; None tries every distinct value. Up to 256, "
              "one byte holds a value, and missing takes one of its codes.",
              "Trees", 2, MAX_BINS, choices=(None,)),
    Parameter("min_bin_size", 1, int, "The fewest rows in a bin.", "Trees", 1),

    Parameter("l2_regularization", AUTO, float, "L2 penalty on leaf values.",
              "Regularisation", choices=(AUTO,)),
    Parameter("l1_regularization", 0.0, float, "L1 penalty on leaf values.", "Regularisation"),
    Parameter("min_split_gain", 0.0, float,
              "The least gain of a split: G²/(H + L2) of its children less that of the node.",
              "Regularisation"),
    Parameter("max_leaf_step", AUTO, float,
              "The largest leaf value, before the learning rate. 'auto' bounds the losses whose "
              "steps can run away.",
              "Regularisation", 0, above_low=True, choices=(AUTO, None)),
    Parameter("subsample", AUTO, float, "The share of rows drawn for each round.",
              "Regularisation", 0, 1, above_low=True, choices=(AUTO,)),
    Parameter("max_features", AUTO, float,
              "Columns tried at each node: a share such as 0.5 or 1.0, or a whole number of them.",
              "Regularisation", 0, above_low=True, choices=(AUTO,)),
    Parameter("max_features_per_tree", 1.0, float,
              "Columns offered to each tree: a share, or a whole number of them.",
              "Regularisation", 0, above_low=True),

    Parameter("categorical_features", None, list,
              "Columns, by name or position, to treat as categories besides text columns.",
              "Columns", choices=(None,)),
    Parameter("group_split", True, bool,
              "Split categories into any two sets of levels. False bins the level codes and tries "
              "ordered cuts and each bin against the rest; 'one_vs_rest' tries single levels only.",
              "Columns", choices=("one_vs_rest",)),
    Parameter("category_smoothing", 10.0, float,
              "Rows' worth of doubt about each level's effect, which keeps thin levels from "
              "being split off. 0 sorts levels by their plain mean.",
              "Columns"),
    Parameter("monotonic_cst", None, dict,
              "1 where the prediction must not fall as a column rises and -1 where it must not "
              "rise: a mapping from name or position, or one entry per column.",
              "Columns", choices=(None,)),
    Parameter("interaction_cst", None, list,
              "Lists of columns that may share a branch. Unlisted columns form one more list.",
              "Columns", choices=(None, "no_interactions")),

    Parameter("quantile", 0.5, list, "The level, or ascending levels, of the quantile loss.",
              "Losses", task="regression"),
    Parameter("tweedie_power", 1.5, float, "The variance power of the Tweedie loss.",
              "Losses", 1, 2, task="regression"),
    Parameter("huber_delta", AUTO, float,
              "The error beyond which the Huber loss is linear. 'auto' is 1.345 robust standard "
              "deviations of the target.",
              "Losses", 0, above_low=True, choices=(AUTO,), task="regression"),
    Parameter("match_totals", True, bool,
              "With the poisson, gamma or tweedie loss, or two rebalanced classes, shift each "
              "tree so that the training rows' predictions add up to their targets.",
              "Losses"),
    Parameter("prediction_intervals", False, bool,
              "Store out-of-fold errors, for predict_interval.", "Losses", task="regression"),

    Parameter("class_weight", None, dict,
              "The importance of each class. It moves the predicted labels; probabilities are "
              "corrected back to the true priors.",
              "Classes", choices=(None, "balanced"), task="classification"),
    Parameter("balance_classes", False, bool,
              "Resample training rows to even out the classes, then correct probabilities back.",
              "Classes", task="classification"),
    Parameter("class_sampling_factors", None, list,
              "With balance_classes, the sampling ratio of each class, in sorted order.",
              "Classes", choices=(None,), task="classification"),
    Parameter("max_after_balance_size", None, float,
              "With balance_classes, the most rows after resampling, as a multiple of the rows.",
              "Classes", 0.001, choices=(None,), task="classification"),
    Parameter("n_classes", None, int,
              "Declare the classes to be 0 to n_classes - 1, whether or not each occurs.",
              "Classes", 2, MAX_CLASSES, choices=(None,), task="classification"),
    Parameter("calibration", None, None, "Calibrate probabilities on out-of-fold scores.",
              "Classes", choices=(None, "sigmoid", "isotonic"), task="classification"),
    Parameter("threshold", None, float,
              "For two classes, the probability from which the second is predicted: a number, or "
              "what to optimise on out-of-fold scores.",
              "Classes", 0, 1, choices=(None, "f1", "accuracy", "balanced_accuracy", "cost"),
              task="classification"),
    Parameter("false_negative_cost", 1.0, float,
              "With threshold='cost', what a missed positive costs, in false alarms.",
              "Classes", 0, above_low=True, task="classification"),

    Parameter("split_criterion", "newton", None,
              "'newton' weighs rows by their hessians; 'squared_error' fits the residuals.",
              "Algorithm", choices=("newton", "squared_error")),
    Parameter("split_point", "middle", None,
              "Where a threshold lies: midway between the two sides, or on the largest left value.",
              "Algorithm", choices=("middle", "left")),
    Parameter("initial_score", "optimal", None,
              "Start from the best constant, or with 'even' give classes equal probabilities.",
              "Algorithm", choices=("optimal", "even")),
    Parameter("multiclass_hessian", AUTO, float,
              "The factor on p(1 - p) for three or more classes; 'auto' is K / (K - 1).",
              "Algorithm", 0, above_low=True, choices=(AUTO,)),

    Parameter("low_memory", False, bool,
              "Train the same model more slowly, keeping fewer histograms and copies.", "Running"),
    Parameter("result_dtype", "float64", None, "The type of predicted numbers.",
              "Running", choices=("float64", "float32")),
    Parameter("n_jobs", None, int,
              "Threads; None or -1 uses every available core. It never changes the model.",
              "Running", -1024, 1024, choices=(None,)),
    Parameter("random_state", 0, int, "The seed of all sampling; None draws a fresh one.",
              "Running", 0, 2**63 - 1, choices=(None,)),
    Parameter("verbose", 0, int, "Print progress every this many rounds.",
              "Running", choices=(False, True)),
)
# fmt: on

PARAMETERS = {parameter.name: parameter for parameter in _DECLARED}


def parameters_for(task: Task) -> dict[str, Parameter]:
    return {name: spec for name, spec in PARAMETERS.items() if spec.task in (None, task)}


def reject_unknown(names: Any, task: Task | None = None) -> None:
    """Raise for the first name that is not a parameter of this task."""
    from quickset.training.foreign import our_name_for

    for name in names:
        if name not in PARAMETERS:
            ours = our_name_for(name)
            hint = f" Quickset calls it {ours!r}." if ours else suggestion(name, PARAMETERS)
            raise ParameterError(f"Unknown parameter {name!r}.{hint}", name)
        if task is not None and PARAMETERS[name].task not in (None, task):
            raise ParameterError(f"{name} applies to {PARAMETERS[name].task} only.", name)


def check_parameters(given: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Every parameter of the task: those given, checked, and the defaults of the rest."""
    reject_unknown(given, task)
    return {
        name: spec.check(given.get(name, spec.default))
        for name, spec in parameters_for(task).items()
    }


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options as JSON values, without those that cannot change a model."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | range):
            return [plain(item) for item in value]
        return CUSTOM if callable(value) else value.item() if hasattr(value, "item") else value

    return {name: plain(value) for name, value in options.items() if name not in HOW_TO_RUN}
