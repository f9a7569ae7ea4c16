"""A rare event: search, calibrate, alert by cost and give reasons: python fraud.py ACCOUNTS"""

import sys

import pandas as pd

import quickset

accounts = pd.read_parquet(sys.argv[1])
cut = len(accounts) * 4 // 5
past, recent = accounts[:cut], accounts[cut:]

# Every event is learned from, with a quarter of the other rows; probabilities are corrected back.
settings = {"response": "target", "balance_classes": True, "class_sampling_factors": [0.25, 1]}
board = quickset.grid(
    past,
    n_estimators="50, 100, 200",
    max_depth=[3, 5],
    n_folds=3,
    sort_by="average_precision",
    **settings,
)
print(board)

run = quickset.train(
    past,
    validation=recent,
    calibration="isotonic",
    threshold="cost",
    false_negative_cost=10,  # a miss costs as much as ten false alarms
    output="alerts.qs",
    **settings,
    **board.best.params,
)
run.report.save("alerts.html")
model = run.model

print(f"Alert from a probability of {model.threshold_:.3f}. On recent rows:")
for name in ("recall", "precision", "auc", "ks"):
    print(f"{name} {run.metrics[name]:.3f}")

risk = pd.Series(model.predict_proba(recent)[:, 1], recent.index).nlargest(3)
reasons = model.reasons(recent.loc[risk.index], 2)
for (row, probability), columns in zip(risk.items(), reasons.columns, strict=True):
    print(f"Row {row}: {probability:.2f}, for {' and '.join(filter(None, columns))}")
