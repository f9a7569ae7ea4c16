"""Do other platforms and versions give this machine's results? `./run platforms [NAME...]`.

Every loss is fitted on arm64, on Windows and at the lowest declared versions of the dependencies,
and each model file and its predictions must have the same bytes as here. ONNX exports are scored
by the oldest runtimes that the manual names. Emulation makes this too slow for CI.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
from environments import RUNTIMES, TRAINERS
from every_loss import CASES
from export_runners import Onnx, python_scores, raw_rows
from random_models import random_model, random_rows
from tables import mixed

from quickset import QuicksetClassifier, QuicksetRanker, QuicksetRegressor, QuicksetSurvival

FOLDER = Path(__file__).parent
N_ROWS, N_RANDOM_MODELS = 2000, 60
DEFAULT_FITS = ("binary", "multiclass", "squared_error", "poisson")
MORE_PARAMS = {
    "binary": [
        {"calibration": "sigmoid", "threshold": "f1"},
        {"calibration": "isotonic"},
        {"balance_classes": True, "subsample": 0.7, "max_features": 0.5},
    ],
    "multiclass": [{"calibration": "sigmoid", "class_weight": "balanced"}],
    "squared_error": [{"prediction_intervals": True, "monotonic_cst": {"a": 1}, "max_leaves": 9}],
}


def write_cases(folder):
    (X, signal), rng, cases = mixed(N_ROWS), np.random.default_rng(0), {}
    X.to_parquet(folder / "rows.parquet")
    days = pd.date_range("2020-01-01", periods=N_ROWS).strftime("%d.%m.%Y")
    table = X.assign(town="Zürich " + X.town, day=days, y=np.where(signal > 0, "sí", "no"))
    table.to_csv(folder / "table.csv", sep=";", decimal=",", encoding="cp1252", index=False)

    def add(name, model, **given):
        cases[name] = type(model).__name__, model.get_params()
        np.savez(folder / f"{name}.npz", **given)

    for loss, case in CASES.items():
        y = case.target(signal)
        extras = {
            "sample_weight": rng.uniform(0.2, 3, N_ROWS),
            "offset": rng.normal(0, 0.3, N_ROWS),
        }
        if loss in ("poisson", "gamma", "tweedie"):
            extras["exposure"] = rng.uniform(0.01, 2, N_ROWS)
        if loss in ("multiclass", "quantiles"):
            extras["offset"] = rng.normal(0, 0.3, (N_ROWS, 3))
        add(loss, case.model(), y=y)
        add(f"{loss} with weights and offsets", case.model(), y=y, **extras)
        for params in MORE_PARAMS.get(loss, ()):
            add(f"{loss} with {' and '.join(params)} {len(cases)}", case.model(**params), y=y)
        if loss in DEFAULT_FITS:
            add(f"{loss} by default", case.estimator(**case.params), y=y)
    grades, queries = np.digitize(signal, [-1, 0, 1]), np.arange(N_ROWS) // 20
    add("ranking", QuicksetRanker(n_estimators=8), y=grades, query=queries)
    times = np.rec.fromarrays([rng.random(N_ROWS) < 0.7, np.exp(signal / 3)], names="event,time")
    for loss in ("cox", "aft"):
        add(loss, QuicksetSurvival(n_estimators=8, loss=loss), y=times)
    (folder / "cases.json").write_text(json.dumps(cases))


def check_trainer(environment, scratch):
    cases, here, there = scratch / "cases", scratch / "here", scratch / environment.name
    if not cases.exists():
        cases.mkdir()
        here.mkdir()
        write_cases(cases)
        subprocess.run([sys.executable, FOLDER / "fit_cases.py", cases, here], check=True)
    there.mkdir()
    summary = output_of(environment, FOLDER / "fit_cases.py", cases, there)
    files = sorted(here.iterdir())
    wrong = [each.name for each in files if each.read_bytes() != (there / each.name).read_bytes()]
    return f"{summary}; {len(files) // 2} models", wrong


def onnx_models():
    for seed in range(N_RANDOM_MODELS):
        shape = {"max_depth": seed % 7, "split_chance": 0.7, "n_levels": 2 + 3 * seed}
        yield f"random {seed}", random_model(seed, calibrated=seed % 4 == 0, **shape)
    X, y = mixed(10_000, n_levels=200)
    yield "three leaves", QuicksetRegressor(n_estimators=20, max_leaves=3).fit(X, y).model_
    yield "nested sets", QuicksetClassifier(n_estimators=30, max_depth=8).fit(X, y > 0).model_


def check_runtime(environment, scratch):
    folder = scratch / "onnx"
    if not folder.exists():
        folder.mkdir()
        for name, model in onnx_models():
            rows = raw_rows(model, random_rows(model, 200, 0))
            feed = Onnx(model, folder, name).feed(rows)
            inputs = {key: (values.tolist(), str(values.dtype)) for key, values in feed.items()}
            (folder / f"{name}.json").write_text(json.dumps(inputs))
            np.save(folder / f"{name}.wanted.npy", python_scores(model, rows).predictions)
    summary, files = output_of(environment, FOLDER / "score_onnx.py", folder), folder.glob("*.onnx")

    def is_right(path):
        found, wanted = (np.load(path.with_suffix(f".{kind}.npy")) for kind in ("scores", "wanted"))
        return np.allclose(found.reshape(wanted.shape), wanted, rtol=1e-11, atol=1e-13)

    results = {path.name: is_right(path) for path in files}
    return f"{summary}; {len(results)} models", [name for name in results if not results[name]]


def output_of(environment, *arguments):
    result = environment.run(*arguments)
    if result.returncode:
        raise ChildProcessError(f"ended with status {result.returncode}:\n{result.stderr}")
    return result.stdout.strip()


def main(names):
    known = {each.name: each for each in RUNTIMES + TRAINERS}
    if not known.keys() >= set(names):
        sys.exit(f"{__doc__}\nThe names are {', '.join(known)}.")
    chosen = [known[name] for name in names or known]
    if missing := {message for each in chosen for message in each.missing_tools()}:
        sys.exit("\n".join(sorted(missing)))
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for environment in chosen:
            environment.install()
            print(f"Checking {environment.name} ...", file=sys.stderr)
            check = check_runtime if environment in RUNTIMES else check_trainer
            try:
                summary, wrong = check(environment, Path(scratch))
                outcome = f"{summary}; " + (f"these differ: {wrong}" if wrong else "all the same")
            except ChildProcessError as error:
                outcome, wrong = str(error), True
            print(f"{environment.name}: {outcome}", flush=True)
            failed += [environment.name] * bool(wrong)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
