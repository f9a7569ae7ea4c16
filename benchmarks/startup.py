"""Seconds from a new process to a result: with no compiled kernels, and then with them."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from timing import duration, sized

FIT = """
import numpy as np, quickset
X = np.random.default_rng(0).normal(size=(1000, 10))
quickset.QuicksetClassifier({}).fit(X, X[:, 0] + X[:, 1] * X[:, 2] > 0).predict_proba(X)
"""
FRAME = """
import numpy as np, pandas as pd, quickset
X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 10))).add_prefix("x")
X["town"] = (X.x9 * 10).round().astype(str)
quickset.QuicksetClassifier().fit(X, (X.x0 + X.x1).clip(-1, 1).round()).predict_proba(X)
"""
JOBS = {
    "default fit and predict": ["-c", FIT.format("")],
    "100 trees, fit and predict": ["-c", FIT.format("n_estimators=100")],
    "default, three classes, a frame": ["-c", FRAME],
    "quickset --help": ["-m", "quickset", "--help"],
}


def seconds(arguments: list[str], cache: str) -> float:
    start = time.perf_counter()
    variables = (
        os.environ | sized({"QUICKSET_CACHE_DIR": cache}, {}) | {"PYTHONDONTWRITEBYTECODE": ""}
    )
    subprocess.run([sys.executable, *arguments], env=variables, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    for name, arguments in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            first = seconds(arguments, cache)
            later = median([seconds(arguments, cache) for _ in range(sized(3, 0))] or [first])
        print(f"{name:34} first ever {duration(first)}, later {duration(later)}", flush=True)
