"""Loading a saved model, and loading it then predicting one row, in a warm process."""

import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import catboost
import daal4py
import lightgbm
import numpy as np
import xgboost
from cases import synthetic
from peers import Job
from timing import THREADS, race, report, sized, summarise

import quickset

SHAPES = sized([(100, 6, 20), (2000, 8, 1)], [(10, 3, 1)])  # trees, depth and loads per timing
ROWS, COLUMNS, BINS = 5000, 20, 32  # few, so that the fits are quick


class Library(NamedTuple):
    """Each peer loads through its lowest interface, which is its quickest."""

    file_name: str
    save: Callable[[Job, Path], Any]
    load: Callable[[Path], Any]
    predict: Callable[[Any, np.ndarray], Any] = lambda model, row: model.predict(row)


def _shared(job: Job) -> dict[str, Any]:
    s = job.settings
    return {"n_estimators": s.trees, "max_depth": s.depth, "learning_rate": s.rate}


def _save_quickset(job: Job, path: Path) -> None:
    options = {"max_bins": BINS, "min_samples_leaf": 20, "n_jobs": THREADS}
    quickset.QuicksetRegressor(**_shared(job), **options).fit(job.X, job.y).save(path)


def _save_xgboost(job: Job, path: Path) -> None:
    options = {"max_bin": BINS, "min_child_weight": 20, "n_jobs": THREADS}
    xgboost.XGBRegressor(**_shared(job), **options).fit(job.X, job.y).get_booster().save_model(path)


def _save_lightgbm(job: Job, path: Path) -> None:
    options = {"max_bin": BINS, "num_leaves": 2**job.settings.depth, "n_jobs": THREADS}
    model = lightgbm.LGBMRegressor(**_shared(job), **options, verbose=-1)
    model.fit(job.X, job.y).booster_.save_model(path)


def _save_catboost(job: Job, path: Path) -> None:
    options = {"border_count": BINS, "thread_count": THREADS, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(**_shared(job), **options, verbose=0)
    model.fit(job.X, job.y).save_model(path)


def _save_onedal(job: Job, path: Path) -> None:
    s = job.settings
    training = daal4py.gbt_regression_training(
        fptype="float", maxIterations=s.trees, maxTreeDepth=s.depth, shrinkage=s.rate,
        maxBins=BINS, minObservationsInLeafNode=20,
    )  # fmt: skip
    path.write_bytes(pickle.dumps(training.compute(job.X, job.y.astype(np.float32)[:, None]).model))


LIBRARIES = {
    "quickset": Library("model.qs", _save_quickset, quickset.load),
    "xgboost": Library(
        "model.ubj",
        _save_xgboost,
        lambda path: xgboost.Booster(model_file=path),
        lambda model, row: model.inplace_predict(row),
    ),
    "lightgbm": Library(
        "model.txt", _save_lightgbm, lambda path: lightgbm.Booster(model_file=path)
    ),
    "catboost": Library(
        "model.cbm", _save_catboost, lambda path: catboost.CatBoost().load_model(path)
    ),
    "onedal": Library(
        "model.pickle",
        _save_onedal,
        lambda path: pickle.loads(path.read_bytes()),
        lambda model, row: daal4py.gbt_regression_prediction(fptype="float").compute(row, model),
    ),
}


def compare(trees: int, depth: int, calls: int, folder: Path) -> list[float]:
    job, rows, _ = synthetic(ROWS, COLUMNS, 0, trees=trees, depth=depth, rate=10 / trees)
    loads, answers, sizes = {}, {}, []
    for name, library in LIBRARIES.items():
        path = folder / library.file_name
        library.save(job, path)
        sizes.append(f"{path.stat().st_size / 1e6:.2g}")
        loads[name] = lambda each=library, path=path: each.load(path)
        answers[name] = lambda each=library, path=path: each.predict(each.load(path), rows[:1])
        answers[name]()
    case = f"{trees:,} trees, depth {depth}"
    return [
        report(f"{case}: load", race(loads, 7, calls)[0], f"({', '.join(sizes)} MB)"),
        report(f"{case}: load, predict", race(answers, 7, calls)[0]),
    ]


if __name__ == "__main__":
    daal4py.daalinit(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        ratios = [ratio for shape in SHAPES for ratio in compare(*shape, Path(folder))]
    summarise("Loading", ratios)
