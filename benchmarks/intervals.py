"""How often 95% intervals hold the truth: for each metric, and for the gap between two models.

The truth is the metric on four million rows. The models are fixed formulas, one slightly better.
"""

import argparse
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax
from timing import sized

import quickset
from quickset.data.targets import Targets
from quickset.model.model import Model
from quickset.objectives.metrics.confidence import influences_on, interval_of, margins
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.registry import metrics_from
from quickset.reports.evaluation import Evaluation, outcomes_of

BINARY = "log_loss auc average_precision error f1 ks"
CASES = {
    "two classes": BINARY,
    "rare class": BINARY,
    "three classes": "log_loss error balanced_accuracy f1",
    "squared_error": "rmse mae r2",
    "poisson": "deviance deviance_explained gini normalised_gini actual_over_expected",
    "gamma": "deviance rmse gini",
}


def model_for(case: str) -> Model:
    """Only its objective is used."""
    X, y = np.arange(60.0)[:, None], np.arange(60) % (3 if case == "three classes" else 2)
    if "class" in case:
        return quickset.QuicksetClassifier(n_estimators=1).fit(X, y).model_
    return quickset.QuicksetRegressor(n_estimators=1, loss=case).fit(X, y + 1).model_


def drawn(
    case: str, model: Model, n_rows: int, rng: np.random.Generator, weighted: bool
) -> list[Outcomes]:
    x = rng.normal(size=n_rows)
    seen = [x + noise * rng.normal(size=n_rows) for noise in (0.4, 0.6)]
    if case == "three classes":
        y = (np.outer(x, [-1, 0, 1]) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
        predicted = [softmax(np.outer(z, [-1, 0, 1]) + np.array([0, 0.5, 0]), 1) for z in seen]
    elif "class" in case:
        base = -3.8 if case == "rare class" else -1.0  # 5% and 33% are positive
        y = (rng.random(n_rows) < expit(1.5 * x + base)).astype(int)
        predicted = [expit(np.outer(1.3 * z + base, [-1, 1])) for z in seen]
    elif case == "squared_error":
        y, predicted = x + rng.standard_t(8, n_rows), seen
    else:
        mean, predicted = np.exp(x / 2 - 1), [np.exp(z / 2 - 1) for z in seen]
        y = rng.poisson(mean) if case == "poisson" else rng.gamma(2, mean / 2)
    rows = Evaluation("new", Targets(y, rng.gamma(2, size=n_rows) if weighted else None))
    return [outcomes_of(model, replace(rows, predictions=each)) for each in predicted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats, rng = parser.parse_args().repeats, np.random.default_rng(0)
    print("Coverage in percent, of the metric / of the difference.")
    for case, text in CASES.items():
        model, names = model_for(case), text.split()
        population = drawn(case, model, sized(4_000_000, 20_000), rng, False)
        truths = [metrics_from(each, names) for each in population]
        for n_rows, weighted in ((300, False), (2000, True)):
            hits: dict[str, list[list[bool]]] = {name: [] for name in names}
            for _ in range(repeats):
                pair = drawn(case, model, n_rows, rng, weighted)
                values = [metrics_from(each, names) for each in pair]
                for name in names:
                    if values[0][name] is None or values[1][name] is None:
                        continue
                    errors = [t[name] - v[name] for t, v in zip(truths, values, strict=True)]
                    one, other = (influences_on(name, each) for each in pair)
                    alone, gap = interval_of(name, values[0][name], one), margins(one - other)
                    if alone and gap:
                        is_in_gap = gap[0] <= errors[0] - errors[1] <= gap[1]
                        hits[name].append([alone[0] <= truths[0][name] <= alone[1], is_in_gap])
            shares = {name: 100 * np.mean(each, axis=0) for name, each in hits.items() if each}
            cells = (f"{name} {one:.1f}/{gap:.1f}" for name, (one, gap) in shares.items())
            print(f"{case}, {n_rows:,}{' weighted' * weighted}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
