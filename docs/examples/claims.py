"""Claim frequency with exposure, handed over as Java: python claims.py POLICIES"""

import sys

import numpy as np
import pandas as pd

import quickset

policies = pd.read_parquet(sys.argv[1])

run = quickset.train(
    policies,
    response="target",
    exposure_column="Exposure",
    loss="poisson",
    monotonic_cst={"BonusMalus": 1},
    min_weight_leaf=200,  # years of exposure
    n_folds=5,  # the folds choose the number of trees, and all rows are then refitted
    n_estimators=2000,
    early_stopping_rounds=20,
    report_by=["Area"],
    output="frequency.qs",
)
run.report.save("frequency.html")
model = run.model

print(f"{model.n_estimators_} trees, out-of-fold deviance {run.metrics['deviance']:.4f}")
print(f"Gini {run.metrics['gini']:.3f}")
expected = model.predict(policies, exposure=policies["Exposure"])
print(f"{policies['target'].sum():,} claims, {expected.sum():,.0f} expected")

grid = {"BonusMalus": [50, 60, 80, 100, 120]}
curve = model.partial_dependence(policies, "BonusMalus", grid=grid).values
for level, relativity in zip(grid["BonusMalus"], np.exp(curve - curve[0]), strict=True):
    print(f"Bonus-malus {level}: relativity {relativity:.2f}")

*factors, base = np.exp(model.explain(policies[:1], exposure=1)[0])
print(f"First quote: a base rate of {base:.3f}, times")
print(pd.Series(factors, model.feature_names_in_).round(2).to_string())

quickset.export(model, "java", "Frequency.java")
