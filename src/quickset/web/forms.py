"""The fields of the model form, derived from the declared options and parameters."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.defaults import CHOSEN
from quickset.training.parameters import AUTO, PARAMETERS, Parameter
from quickset.web.submission import HIDDEN, listed
from quickset.workflow.command_lines import ALGORITHM_HELP, ALGORITHMS
from quickset.workflow.option_text import text_of
from quickset.workflow.options import OPTIONS, Option, RunOptions
from quickset.workflow.references import column_named
from quickset.workflow.request import inherited_options, inherited_params

ALGORITHM = Parameter("algorithm", ALGORITHMS[0], None, ALGORITHM_HELP, "", choices=ALGORITHMS)
DATA = Option("data", None, None, "", "", meaning="table")
DECLARED: dict[str, Parameter] = {
    name: each
    for name, each in {"algorithm": ALGORITHM, **PARAMETERS, **OPTIONS}.items()
    if name not in HIDDEN
}
COMMON = {
    "What to predict": (
        "data", "response", "classification", "destination", "ignored_columns", "keep_row_counters",
    ),
    "How to judge it": ("validation", "n_folds", "holdout_fraction"),
    "Trees": (
        "n_estimators", "max_depth", "learning_rate", "min_samples_leaf", "max_bins",
        "loss", "distribution", "algorithm", "random_state", "effort",
    ),
}  # fmt: skip
# Where a name does not speak for itself, or H2O's users know another.
LABELS = {
    "destination": "Model name",
    "validation": "Validation data",
    "n_folds": "Folds",
    "keep_splits": "Keep cross-validation splits",
    "n_estimators": "Number of trees",
    "min_samples_leaf": "Min rows in a leaf",
    "max_bins": "Number of bins",
    "loss": "Loss (family)",
    "random_state": "Seed",
    "n_jobs": "Threads",
    "n_classes": "Number of classes",
    "monotonic_cst": "Monotone constraints",
    "interaction_cst": "Interaction constraints",
}
# How to type what is more than a word or a number.
EXAMPLES = {
    "categorical_features": "zip, store",
    "monotonic_cst": "age=1, price=-1",
    "interaction_cst": "(age, price), (zip, store)",
    "quantile": "0.1, 0.5, 0.9",
    "class_weight": "yes=5, no=1",
    "class_sampling_factors": "1, 4",
    "class_order": "low, medium, high",
    "eval_metric": "[auc, error]",
}
SWITCH_WORDS = {"true": "yes", "false": "no"}
GROUP_TITLES = {
    "Data": "More responses, weights and offsets",
    "Validation": "Folds and splits",
    "Trees": "Leaves",
}


@dataclass(frozen=True)
class Field:
    """`widget` is text, select or ticks. A text field's `choices` are suggestions."""

    name: str
    label: str
    help: str
    widget: str
    value: Any
    placeholder: str
    choices: Sequence[str]
    absent: Mapping[str, str] = field(default_factory=dict)  # chosen but not on offer, and labels
    remark: str = ""
    names_columns: bool = False

    def shown(self, choice: str) -> str:
        is_switch = self.choices[:2] == list(SWITCH_WORDS) and not self.names_columns
        return SWITCH_WORDS.get(choice, choice) if is_switch else choice


def field_of(parameter: Parameter, given: Any, names: Mapping[Any, Sequence[str]]) -> Field:
    """`names` lists what an option of each meaning can name: a column, a table or a model."""
    name, meaning = parameter.name, getattr(parameter, "meaning", None)
    choices = [text_of(parameter, each) for each in parameter.choices if each is not None]
    placeholder = "" if parameter.default is None else text_of(parameter, parameter.default)
    widget, value = "text", _text(parameter, given)
    if meaning == "columns":
        widget, choices = "ticks", list(names["column"])
    elif meaning in names:
        widget, choices = "select", list(names[meaning])
        placeholder = {"response": "Choose a column", "data": "Choose a data set"}.get(name, "none")
    elif parameter.kind is bool or parameter is ALGORITHM:
        widget, choices = "select", ["true", "false"] * (parameter.kind is bool) + choices
        placeholder = (
            f"default ({SWITCH_WORDS.get(placeholder, placeholder)})"
            if placeholder
            else "automatic"
        )
    if names_columns := meaning in ("column", "columns"):
        value = _as_offered(value, choices)
    chosen = sorted(value) if widget == "ticks" else [value] * (widget == "select" and value != "")
    absent = {each: each + " (not found)" * bool(choices) for each in chosen if each not in choices}
    label = LABELS.get(name, name.replace("_", " ").capitalize())
    return Field(
        name,
        label,
        _help(parameter),
        widget,
        value,
        placeholder,
        choices,
        absent,
        "",
        names_columns,
    )


def _as_offered(value: Any, columns: Sequence[str]) -> Any:
    """Python may have given a column by position, or in another case."""
    if isinstance(value, set):
        return {_as_offered(each, columns) for each in value}
    with suppress(ParameterError):
        return value and column_named(columns, value, "")
    return value


def _help(parameter: Parameter) -> str:
    """Less what a form has no use for: columns are ticked, and functions cannot be given."""
    if getattr(parameter, "meaning", None) == "texts":
        return f"{parameter.help} A comma list, in which double quotes protect a comma."
    help = parameter.help.replace(": names, or positions from 0", "").partition(" A function ")[0]
    return f"{help} For example: {EXAMPLES[parameter.name]}" if parameter.name in EXAMPLES else help


def _text(parameter: Parameter, given: Any) -> Any:
    """A field's text, or for columns the set of those that are ticked."""
    if getattr(parameter, "meaning", None) == "columns":
        return set(listed(given if isinstance(given, list) else str(given or ""), parameter.name))
    if given is None or isinstance(given, str):
        return given or ""
    if getattr(parameter, "meaning", None) == "texts":
        return ", ".join(text_of(OPTIONS["ignored_columns"], [each]) for each in given)
    if isinstance(given, list) and parameter.kind not in (list, dict):
        return ", ".join(text_of(parameter, each) for each in given)
    return text_of(parameter, given)


def values_from(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's arguments as a form's values. A list is one value, and None is not blank."""
    return {
        name: text_of(PARAMETERS[name], value) if name in PARAMETERS else value
        for name, value in arguments.items()
        if name in DECLARED
    }


def inherited_texts(checkpoint: Model) -> dict[str, str]:
    """What each blank field means when this model is continued, where that is not the default."""
    params = inherited_params(checkpoint)
    texts = {name: text_of(PARAMETERS[name], value) for name, value in params.items()}
    for name, value in vars(inherited_options(checkpoint, RunOptions())).items():
        if value != OPTIONS[name].default:
            texts[name] = text_of(OPTIONS[name], value)
    for name in () if checkpoint.members else CHOSEN:
        if name not in texts and name in checkpoint.chosen:
            texts[name] = f"{AUTO} ({text_of(PARAMETERS[name], checkpoint.chosen[name])})"
    return texts


def model_form(
    values: Mapping[str, Any],
    names: Mapping[Any, Sequence[str]],
    inherited: Mapping[str, str],
    remarks: Mapping[str, str],
    labels: Mapping[str, str],
) -> tuple[dict[str, list[Field]], dict[str, list[Field]]]:
    """The common fields and the rest, each by the title of its group.

    `labels` say what values stand for that are not on offer.
    """
    fields = {}
    for name, parameter in {"data": DATA, **DECLARED}.items():
        plain = field_of(parameter, values.get(name), names)
        absent = {value: labels.get(value, label) for value, label in plain.absent.items()}
        fields[name] = replace(plain, absent=absent, remark=remarks.get(name, ""))
        if name in inherited:
            text = inherited[name]
            text = f"as before ({plain.shown(text)})" if plain.widget == "select" else text
            fields[name] = replace(fields[name], placeholder=text)
    common = {title: [fields.pop(name) for name in group] for title, group in COMMON.items()}
    rest: dict[str, list[Field]] = {}
    for name, each in fields.items():
        group = DECLARED[name].group
        rest.setdefault(GROUP_TITLES.get(group, group), []).append(each)
    return common, rest
