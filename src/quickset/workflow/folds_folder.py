"""The folder beside a model file that holds its folds, and never those of another model."""

import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from quickset.runtime.atomic import copy_permissions, errors_naming, patiently
from quickset.runtime.drafts import draft_folder
from quickset.workflow.claims import is_same_file, new_folder

_FOLD_FILE = re.compile(r"fold_\d+(\.qs|_train\.parquet|_holdout\.parquet)|out_of_fold\.parquet")


def folds_folder(model_file: Path) -> Path:
    """Models such as m.v1 and m.v2 must not share one."""
    return model_file.with_name(f"{model_file.name.removesuffix('.qs')}_folds")


def renew_folds(
    model_file: Path,
    has_replaced: bool,
    inputs: Sequence[Any] = (),
    write: Callable[[Path], None] | None = None,
) -> list[str]:
    """After a model is saved, leave in its folder only the folds that `write` gives. Returns notes.

    The folds of a model that it `has_replaced` are deleted. Any others, and any that are among its
    `inputs`, are set aside. Files of other names are the user's, and stay.
    """
    folder, notes, earlier = folds_folder(model_file), [], []
    with suppress(OSError):  # there is no such folder, as a rule
        earlier = [file for file in folder.iterdir() if _FOLD_FILE.fullmatch(file.name)]
    if not earlier and write is None:
        return []
    with errors_naming(folder), draft_folder(folder.resolve().parent) as draft:
        is_input = any(is_same_file(file, each) for file in earlier for each in inputs)
        if earlier and (is_input or not has_replaced):
            aside = new_folder(folder.with_name(f"{folder.name}-earlier"))
            copy_permissions(folder, aside)
            notes.append(f"{folder} held another model's folds. They are now in {aside}.")
        else:
            (aside := draft / "earlier").mkdir()
        _move(earlier, aside)
        if write is None:
            with suppress(OSError):
                folder.rmdir()
            return notes
        write(draft)
        written = [file for file in draft.iterdir() if file != aside]
        for file in written:
            copy_permissions(aside / file.name, file)
        folder.mkdir(exist_ok=True)
        _move(written, folder)
    return notes


def _move(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        patiently(partial(shutil.move, file, folder / file.name))
