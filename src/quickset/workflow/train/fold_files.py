"""What cross-validation leaves beside a model: fold models, their predictions and their rows."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from quickset.data.files import write_batches
from quickset.model.file import save_model
from quickset.runtime.errors import DataError
from quickset.workflow.scoring.prediction_columns import prediction_columns
from quickset.workflow.train.run import Run

OOF_FILE = "out_of_fold.parquet"


def write_folds(run: Run, folder: Path) -> None:
    """The fold models, the out-of-fold predictions and, if they were kept, the splits."""
    for number, (model, split) in enumerate(zip(run.fold_models_, run.splits, strict=True)):
        save_model(model, folder / f"fold_{number}.qs")
        for part, table in (("train", split.train), ("holdout", split.holdout)):
            if table is not None:
                usable = [name for name in table.names if _is_readable(table, name)]
                write_batches(folder / f"fold_{number}_{part}.parquet", [table.select(usable)])
    if run.fold_models_:
        write_out_of_fold(run, folder / OOF_FILE)


def _is_readable(table: Any, name: str) -> bool:
    """An ignored column may be one whose type is in doubt."""
    try:
        table[name]
    except DataError:
        return False
    return True


def write_out_of_fold(run: Run, path: str | os.PathLike[str]) -> None:
    """One line for each input row: its fold, and that fold's prediction."""
    assert run.oof_predictions is not None
    numbers = np.ma.masked_all(len(run.oof_predictions), np.int32)
    for number, split in enumerate(run.splits):
        numbers[split.holdout_rows] = number
    write_batches(path, [{"fold": numbers} | prediction_columns(run.model_, run.oof_predictions)])
