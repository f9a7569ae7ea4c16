"""Exact splits against XGBoost's and oneDAL's exact methods: 30 trees of depth 6."""

import cases
import daal4py
import numpy as np
import xgboost
from timing import THREADS, race, report, sized, summarise

import quickset

TREES = sized(30, 2)


def compare(n_rows: int, n_columns: int) -> float:
    job = cases.synthetic(n_rows, n_columns)[0]
    options = {"maxIterations": TREES, "splitMethod": "exact"}
    ours = quickset.QuicksetClassifier(**quickset.params_from("onedal", **options), n_jobs=THREADS)
    theirs = xgboost.XGBClassifier(n_estimators=TREES, tree_method="exact", n_jobs=THREADS)
    labels = job.y.astype(np.float32)[:, None]
    ours.fit(job.X[:3000], job.y[:3000])
    seconds, _ = race(
        {
            "quickset": lambda: ours.fit(job.X, job.y),
            "xgboost": lambda: theirs.fit(job.X, job.y),
            "onedal": lambda: daal4py.gbt_classification_training(
                2, fptype="float", **options
            ).compute(job.X, labels),
        },
        repeats=2,
    )
    return report(f"{n_rows:,} x {n_columns}", seconds)


if __name__ == "__main__":
    daal4py.daalinit(THREADS)
    summarise("exact", [compare(*shape) for shape in [(5000, 20), (50_000, 28), (300_000, 10)]])
