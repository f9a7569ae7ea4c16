import shlex

import pytest

from quickset.runtime.errors import ParameterError
from quickset.training.parameters import PARAMETERS
from quickset.workflow.command_lines import arguments_from, is_grid, shell_line
from quickset.workflow.option_text import grid_values, text_of, value_from_text
from quickset.workflow.options import everything_for

DECLARED = everything_for("train") | everything_for("grid")


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("n_estimators", "200, 100, 50", [200, 100, 50]),
        ("max_depth", "1,5:7,none,AUTO,5", [1, 5, 6, 7, None, "auto"]),
        ("max_depth", range(2, 4), [2, 3]),
        ("learning_rate", "0.1:0.3:0.1", [0.1, 0.2, 0.3]),
        ("learning_rate", "1e-2:0.035:0.01", [0.01, 0.02, 0.03]),
        ("max_features", "1,1.0", [1, 1.0]),
        ("group_split", "true,false,one_vs_rest", [True, False, "one_vs_rest"]),
        ("quantile", [0.1, 0.9], [[0.1, 0.9]]),
        ("quantile", [[0.1], [0.9]], [[0.1], [0.9]]),
        ("class_sampling_factors", "1,2", [[1, 2]]),
        ("class_sampling_factors", "(1,2),(1,3)", [[1.0, 2.0], [1.0, 3.0]]),
        ("class_weight", [None, "balanced"], [None, "balanced"]),
        ("monotonic_cst", [1, 0, -1], [[1, 0, -1]]),
        ("monotonic_cst", [{"a": 1}, None], [{"a": 1}, None]),
        ("monotonic_cst", 'a=1,"b,c=-1"', [{"a": 1, "b,c": -1}]),
        ("interaction_cst", "(a,b),(c)", [[["a", "b"], ["c"]]]),
        ("interaction_cst", [[["a"]], None], [[["a"]], None]),
        ("categorical_features", ["a", "b"], [["a", "b"]]),
    ],
)
def test_grid_values(name, given, expected):
    assert repr(grid_values(PARAMETERS[name], given)) == repr(expected)


@pytest.mark.parametrize(
    "text",
    [
        "5:1",
        "1:5:0",
        "1:5:-1",
        "1:2:3:4",
        "1:x",
        "1:inf",
        "nan:1",
        "1:2:nan",
        "1:1e99",
        "3,",
        "x",
        [],
    ],
)
def test_bad_lists_and_ranges(text):
    with pytest.raises(ParameterError, match="max_depth") as caught:
        grid_values(PARAMETERS["max_depth"], text)
    assert caught.value.name == "max_depth"


def test_every_default_and_choice_survives_as_text():
    for parameter in DECLARED.values():
        if getattr(parameter, "meaning", None) is None:
            for value in (parameter.default, *parameter.choices):
                assert repr(value_from_text(parameter, text_of(parameter, value))) == repr(value)


def test_awkward_names_survive_as_text():
    names = ["a,b", 'say "hi"', " padded ", "line\nbreak", "[x]", "none", "名前"]
    for name in ("ignored_columns", "categorical_features"):
        assert value_from_text(DECLARED[name], text_of(DECLARED[name], names)) == names


def test_a_form_becomes_arguments():
    fields = {"response": "7", "n_folds": "3", "max_depth": "", "subsample": "0.5", "header": False}
    expected = {"response": "7", "n_folds": 3, "subsample": 0.5, "header": False}
    assert arguments_from("train", fields) == expected and not is_grid(fields)
    plain = arguments_from("grid", {"algorithm": "h2o", "max_depth": "2:3"})
    assert (plain["n_estimators"], plain["max_depth"]) == (50, [2, 3]) and is_grid(plain)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n_estimators", "2,500"),
        ("n_estimators", "100, 1,500"),
        ("max_leaves", "10,000"),
        ("subsample", "0,05"),
    ],
)
def test_a_number_with_a_comma_is_not_taken_for_a_list(name, text):
    with pytest.raises(ParameterError, match="could be one number"):
        grid_values(PARAMETERS[name], text)


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        ("grid", "n_estimators", [2, 500]),
        ("grid", "n_estimators", [50, 100]),
        ("grid", "learning_rate", [0.1, 0.05]),
        ("grid", "eval_metric", ["auc", "error"]),
        ("grid", "eval_metric", [["auc", "error"]]),
        ("train", "eval_metric", ["auc", "error"]),
    ],
)
def test_a_shell_line_gives_its_lists_back(command, name, value):
    fields = {name: shlex.split(shell_line(command, "rows", {name: value}))[-1]}
    assert arguments_from(command, fields) == {name: value}
    assert command == "grid" or not is_grid(fields)
