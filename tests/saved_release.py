"""Every stored format as one release writes it, with what its models then predicted.

At a release, run `python tests/saved_release.py` and commit the new folder in model/fixtures.
Never write an earlier release's again: model/test_releases.py checks that they all still open.
"""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import quickset

FIXTURES = Path(__file__).parent / "model" / "fixtures"
READING = {"missing": ["-999"], "date_format": "%d.%m.%Y"}
FEATURES = ["a", "b", "town", "day"]
SMALL = {"n_estimators": 4, "max_depth": 2, "min_samples_leaf": 5, "importance": False}
MODELS = {
    "calibrated": {"response": "yes", "calibration": "isotonic", "threshold": "f1"},
    "balanced": {"response": "grade", "class_weight": "balanced", "shared_trees": True},
    "ordinal": {"response": "grade", "loss": "ordinal", "class_order": ["low", "mid", "high"]},
    "poisson": {"response": "count", "loss": "poisson", "exposure_column": "years"},
    "intervals": {"response": "y", "prediction_intervals": True},
    "quantiles": {"response": "y", "loss": "quantile", "quantile": [0.1, 0.9]},
    "distribution": {"response": "y", "distribution": "student_t"},
    "targets": {"response": "y", "other_responses": ["count"]},
    "labels": {"response": "yes", "other_responses": ["event"]},
    "ranking": {"response": "count", "query_column": "query", "position_column": "place"},
    "cox": {"response": "years", "event_column": "event"},
    "aft": {"response": "years", "event_column": "event", "loss": "aft"},
    "derived": {"response": "y", "derive_features": True, "n_estimators": 30, "max_depth": 3},
    "default": {"response": "yes", "effort": 0.05, "n_estimators": "auto"},
}


def table(n_rows=160):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 5, (2, n_rows)).round(2)
    town, mood = rng.integers(4, size=n_rows), rng.integers(2, size=n_rows)
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(500, size=n_rows), "D")
    y = a / b + town % 2 + mood + 2 * (day.day_of_week > 4) + rng.normal(0, 0.1, n_rows)
    words = ["thin", "red", "old", "big", "wet", "new", "flat", "tall"]
    return pd.DataFrame(
        {
            "a": np.where(rng.random(n_rows) < 0.05, -999, a),
            "b": b,
            "town": np.take(["Bern", "Lima", "Oslo", "Århus"], town),
            "day": day.strftime(READING["date_format"]),
            "note": [" ".join([["bad", "good"][m], *rng.choice(words, 3)]) for m in mood],
            "y": y.round(2),
            "yes": (y > 2.5) * 1,
            "grade": pd.qcut(y, 3, ["low", "mid", "high"]),
            "count": rng.poisson(y / 2),
            "years": (rng.exponential(3 / y) + 0.1).round(2),
            "event": (rng.random(n_rows) < 0.7) * 1,
            "query": np.arange(n_rows) // 8,
            "place": np.arange(n_rows) % 4,
        }
    )


def options_of(name):
    options = SMALL | READING | MODELS[name]
    used = [*FEATURES, *["note"] * (name == "derived"), *options.get("other_responses", [])]
    used += [value for key, value in options.items() if key.endswith(("response", "_column"))]
    return options | {"ignored_columns": [each for each in table() if each not in used]}


def observed(model, folder):
    """What each part of a model gives, as lists, for some rows of the folder's table."""
    rows = pd.read_csv(folder / "rows.csv", sep=";", decimal=",")[:6]
    found = {"predict": model.predict(rows), "explain": model.explain(rows[:1])}
    found |= {f"history {name}": values for name, values in model.history_.items()}
    found["importance"] = model.feature_importances_
    if hasattr(model, "predict_proba"):
        found["predict_proba"] = model.predict_proba(rows)
    if hasattr(model, "predict_survival"):
        found["survival"] = model.predict_survival(rows, [0.5, 2])
    if hasattr(model, "position_bias_"):
        found["position_bias"] = list(model.position_bias_.values())
    if getattr(model, "prediction_intervals", False) or getattr(model, "distribution", None):
        found["interval"] = model.predict_interval(rows, 0.8)
    if model.model_.profile is not None:
        found["drift"] = quickset.drift(model, rows).weighted_psi
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def write(folder):
    """Works in the folder, so that what it stores names no other."""
    (folder / "models").mkdir(parents=True)
    os.chdir(folder)
    table().to_csv("rows.csv", sep=";", decimal=",", index=False)
    models = {
        name: quickset.train("rows.csv", **options_of(name), output=f"models/{name}.qs").model
        for name in MODELS
    }
    plain = options_of("intervals") | {"prediction_intervals": False}
    folded, two_sizes = plain | {"n_folds": 2}, {"n_estimators": [2, 4]}

    run = quickset.train("rows.csv", **folded, keep_splits=True, output="run.qs")
    run.report.save("report.json")
    board = quickset.grid("rows.csv", **folded | two_sizes)
    models |= {"run": run.model, "candidate": board.best.model}
    estimators = {name: models[name] for name in ("calibrated", "poisson", "ranking", "cox")}
    for name, kept in {"estimators": estimators, "run": run, "leaderboard": board}.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(kept))

    def interrupt(progress):
        if progress.iteration == 2:
            raise KeyboardInterrupt

    quickset.train("rows.csv", **plain, resume_file="resume.qs", callbacks=[interrupt])
    models["resume"] = quickset.load("resume.qs")

    workspace = quickset.Workspace("workspace")
    workspace.add_data("Größen (2024)", "rows.csv", **READING)
    stored = {key: value for key, value in folded.items() if key not in READING}
    stored |= {"workspace": workspace}
    quickset.grid("Größen (2024)", **stored | two_sizes, destination="sizes", keep_models=2)
    more = {"workspace": workspace, "checkpoint": "sizes", "n_estimators": 2, "importance": False}
    quickset.train("Größen (2024)", **more, destination="longer")
    workspace.rename("data", "Größen (2024)", "Größen")
    models |= {name: workspace.model(name) for name in workspace.names("models")}

    for entry in Path("workspace").rglob("entry.json"):  # whose recipes name the workspace in full
        entry.write_text(entry.read_text("utf-8").replace(f"{folder}/", ""), "utf-8")

    recorded = {name: observed(model, folder) for name, model in models.items()}
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in recorded.items()]
    Path("observed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(FIXTURES.resolve() / f"release_{quickset.__version__.replace('.', '_')}")
