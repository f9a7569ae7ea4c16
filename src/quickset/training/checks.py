"""Refusing options that could not act on a fit, since whoever set one expects it to."""

from quickset.runtime.errors import ParameterError
from quickset.training.parameters import AUTO, PARAMETERS
from quickset.training.session import Session


def reject_inert(session: Session, validates: bool) -> None:
    """`validates` says whether the fit is given validation rows or folds."""
    options = session.options
    is_automatic, is_binary = options["n_estimators"] == AUTO, len(session.loss.class_names) == 2
    with_rows = "validation rows or folds, or n_estimators='auto'"
    two_classes = f"two classes, not {len(session.loss.class_names)}"
    needs = {
        "quantile": (options["loss"] == "quantile", "loss='quantile'"),
        "tweedie_power": (options["loss"] == "tweedie", "loss='tweedie'"),
        "huber_delta": (options["loss"] == "huber", "loss='huber'"),
        "effort": (is_automatic, "n_estimators='auto'"),
        "eval_metric": (validates or is_automatic, with_rows),
        "early_stopping_rounds": (
            validates or is_automatic or options["early_stopping_rounds"] is None,
            with_rows,
        ),
        "threshold": (is_binary, f"{two_classes}; class_weight moves the labels of more"),
        "false_negative_cost": (options.get("threshold") == "cost", "threshold='cost'"),
        "calibration": (
            is_binary or options.get("calibration") != "isotonic",
            f"{two_classes}; 'sigmoid' gives more classes one temperature",
        ),
    }
    for name, (can_act, needed) in needs.items():
        if not can_act and name in options and options[name] != PARAMETERS[name].default:
            shown = name if callable(options[name]) else f"{name}={options[name]!r}"
            raise ParameterError(f"{shown} needs {needed}.", name)
