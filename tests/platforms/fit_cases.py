"""Fits the cases in one folder, and writes each model file and its predictions into another.

The rows are read rather than generated, since NumPy's own functions differ between platforms.
"""

import importlib
import json
import platform
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import quickset
from quickset.data.files import ReadOptions, read_table

cases, results = map(Path, sys.argv[1:3])
X = pq.read_table(cases / "rows.parquet")
for name, (estimator, params) in json.loads((cases / "cases.json").read_text()).items():
    given = dict(np.load(cases / f"{name}.npz"))
    model = getattr(quickset, estimator)(**params).fit(X, **given)
    model.save(results / f"{name}.qs")
    offsets = {role: given[role] for role in ("offset", "exposure") if role in given}
    predicted = getattr(model, "predict_proba", model.predict)(X, **offsets)
    (results / f"{name}.predictions").write_bytes(predicted.tobytes())

run = quickset.train(cases / "table.csv", "y", encoding="cp1252", n_estimators=8, max_depth=3)
run.model.save(results / "from a file.qs")
table = read_table(cases / "table.csv", ReadOptions(encoding="cp1252"))
(results / "from a file.predictions").write_bytes(run.model.predict_proba(table).tobytes())

versions = [f"{name} {importlib.import_module(name).__version__}" for name in ("numpy", "numba")]
print(
    platform.system(),
    platform.machine(),
    f"Python {platform.python_version()}",
    *versions,
    sep=", ",
)
