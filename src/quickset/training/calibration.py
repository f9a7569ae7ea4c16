"""What a model learns from held-out scores: calibration, a threshold and prediction intervals."""

import math
from dataclasses import replace

import numpy as np

from quickset.engine.backend import TRAIN
from quickset.model.intervals import residual_quantiles
from quickset.model.model import Calibration, Model
from quickset.model.outputs import predictions
from quickset.objectives.objective import Sample
from quickset.runtime.communicator import ALONE
from quickset.runtime.errors import DataError
from quickset.runtime.jit.array_math import logarithms
from quickset.runtime.portable_math import log, rising_root
from quickset.training.parameters import Settings
from quickset.training.rows.dataset import Dataset

FAR_SCORE = 1024.0  # probabilities have long been 0 or 1 here
TAIL_SLOPE = 1e-3  # beyond the last isotonic knot, it keeps rows in order
MOST_NEWTON_STEPS = 100
SHARE_TOLERANCE = 1e-3


def calibrated(
    model: Model, data: Dataset, rows: np.ndarray, raw: np.ndarray, settings: Settings
) -> Model:
    """`raw` (rows, outputs) scores this worker's `rows` by trees that never saw them.

    Every worker gathers the same numbers in the same order, and so reaches the same model.
    """
    order = np.argsort(rows, kind="stable")
    rows, raw = rows[order], raw[order]
    weight = np.ones(len(rows)) if data.targets.weight is None else data.targets.weight[rows]
    parts = data.communicator.gather((raw, data.targets.target[rows], weight / data.weight_unit))
    raw, target, weight = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if settings.prediction_intervals:
        return replace(model, residual_quantiles=residual_quantiles(model, raw, target, weight))
    if target.min() == target.max():
        name = settings.needing_held_out[0]
        raise DataError(f"{name} needs held-out rows of two classes, but they are all of one.")
    if settings.calibration is not None:
        fit = _isotonic if settings.calibration == "isotonic" else _sigmoid
        fit = _temperature if model.objective.outputs_compete else fit
        model = replace(model, calibration=fit(model, raw, target, weight))
    if isinstance(settings.threshold, str):
        probability = predictions(model, raw)[:, 1]
        model = replace(model, threshold=_best_threshold(probability, target, weight, settings))
    return model


def shift_to_true_shares(
    model: Model, data: Dataset, roles: np.ndarray, rows: np.ndarray, raw: np.ndarray
) -> np.ndarray:
    """What to add to `raw` so that `rows` get each class's share of the training rows.

    Trees overfit the heavy rows of a rare class, so undoing its weight alone leaves it far short.
    """
    targets, everyone = data.targets, data.communicator
    training = targets.take(roles == TRAIN)
    wanted = Sample(training.target, training.weight, everyone).class_sizes(model.n_outputs)
    held = Sample(
        targets.target[rows], None if targets.weight is None else targets.weight[rows], everyone
    )
    shift, shares = np.zeros(model.n_outputs), wanted / math.fsum(wanted)
    for _ in range(MOST_NEWTON_STEPS if everyone.count(len(rows)) else 0):
        predicted = map(held.mean, predictions(model, raw + shift).T)
        steps = [log(a / b) if a and b else 0.0 for a, b in zip(shares, predicted, strict=True)]
        shift += steps
        if np.abs(steps).max() < SHARE_TOLERANCE:
            break
    return shift


def _line(slope: float, intercept: float, centre: float = 0.0) -> Calibration:
    ends = np.array([-FAR_SCORE, FAR_SCORE])
    return Calibration(centre + ends, intercept + slope * ends)


def _sigmoid(model: Model, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Calibration:
    """Platt's logistic regression, whose softened labels keep separable classes finite."""
    total = ALONE.total
    n_yes, n_no = total(weight * target), total(weight * (1 - target))
    soft = np.where(target > 0, (n_yes + 1) / (n_yes + 2), 1 / (n_no + 2))
    centre = total(weight * raw[:, 0]) / (n_yes + n_no)
    x, prior = raw - centre, log(total(weight * soft) / total(weight * (1 - soft)))

    def loss_at(slope: float, intercept: float) -> tuple[float, np.ndarray]:
        both = np.maximum(predictions(model, slope * x + intercept), 1e-300)
        logs = logarithms(both.ravel()).reshape(both.shape)
        return -total(weight * ((1 - soft) * logs[:, 0] + soft * logs[:, 1])), both

    line, score = np.array([0.0, prior]), x[:, 0]
    loss, both = loss_at(*line)
    for _ in range(MOST_NEWTON_STEPS if np.ptp(score) > 1e-9 else 0):
        g, h = weight * (both[:, 1] - soft), weight * both[:, 0] * both[:, 1]
        pivot = total(h * score) / total(h)  # around it, the two parameters are independent
        turn = total(g * (score - pivot)) / total(h * (score - pivot) ** 2)
        step = np.array([turn, total(g) / total(h) - turn * pivot])
        while np.abs(step).max() > 1e-9 and (tried := loss_at(*(line - step)))[0] >= loss:
            step /= 2
        if not np.abs(step).max() > 1e-9:
            break
        line, (loss, both) = line - step, tried
    return _line(line[0], line[1], centre) if line[0] > 0 else _line(0.0, prior)


def _temperature(
    model: Model, raw: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> Calibration:
    """One factor on every class's score. One row's worth of each label is spread evenly."""
    doubt = 1 / (ALONE.total(weight) + 2)
    truth = (1 - doubt) * raw[np.arange(len(raw)), target] + doubt * raw.mean(axis=1)

    def slope(factor: float) -> float:
        return ALONE.total(weight * ((predictions(model, factor * raw) * raw).sum(axis=1) - truth))

    return _line(max(0.0, rising_root(slope, 1.0)), 0.0)


def _isotonic(model: Model, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Calibration:
    """Isotonic regression with a knot in the middle of each step, so that few rows tie.

    Half a contrary row at each end keeps every probability away from 0 and 1.
    """
    scores, places = np.unique(raw[:, 0], return_inverse=True)
    yes, no = np.bincount(places, weight * target), np.bincount(places, weight * (1 - target))
    yes[0] += 0.5
    no[-1] += 0.5
    steps = _isotonic_steps(yes, no)
    sums = [np.add.reduceat(values, steps) for values in (yes, no, (yes + no) * scores)]
    knots, firsts = np.unique(sums[2] / (sums[0] + sums[1]), return_index=True)
    values = np.maximum.accumulate(logarithms(sums[0]) - logarithms(sums[1]))[firsts]
    tail = FAR_SCORE * TAIL_SLOPE
    return Calibration(
        np.r_[knots[0] - FAR_SCORE, knots, knots[-1] + FAR_SCORE],
        np.r_[values[0] - tail, values, values[-1] + tail],
    )


def _isotonic_steps(yes: np.ndarray, no: np.ndarray) -> list[int]:
    """Where each step starts, by pooling adjacent violators. Equal rates are pooled too."""
    # Neighbours of one class always end in one step, and pooling them first leaves few to visit.
    may_rise = np.append(True, yes[1:] * no[:-1] > yes[:-1] * no[1:])
    firsts = np.flatnonzero(may_rise)
    runs = firsts, np.add.reduceat(yes, firsts), np.add.reduceat(no, firsts)
    steps: list[tuple[int, float, float]] = []
    for first, n_yes, n_no in zip(*(each.tolist() for each in runs), strict=True):
        while steps and n_yes * steps[-1][2] <= steps[-1][1] * n_no:
            first, more_yes, more_no = steps.pop()
            n_yes, n_no = n_yes + more_yes, n_no + more_no
        steps.append((first, n_yes, n_no))
    return [first for first, _, _ in steps]


def _best_threshold(
    probability: np.ndarray, target: np.ndarray, weight: np.ndarray, settings: Settings
) -> float:
    """The best cut between two neighbouring probabilities; of equals, the middle one."""
    values, places = np.unique(probability, return_inverse=True)
    missed = np.r_[0.0, np.bincount(places, weight * target).cumsum()]
    cleared = np.r_[0.0, np.bincount(places, weight * (1 - target)).cumsum()]
    caught, false_alarms = missed[-1] - missed, cleared[-1] - cleared
    merit = {
        "f1": caught / (2 * caught + missed + false_alarms),
        "accuracy": caught + cleared,
        "balanced_accuracy": caught / missed[-1] + cleared / cleared[-1],
        "cost": -(false_alarms + settings.false_negative_cost * missed),
    }[str(settings.threshold)]
    best = np.flatnonzero(merit == merit.max())
    below, above = np.r_[0.0, values, 1.0][best[len(best) // 2] :][:2]
    return float(max(0.5 * (below + above), np.nextafter(below, 1.0)))
