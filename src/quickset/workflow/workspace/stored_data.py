"""The files and the description of a data set in a workspace."""

import hashlib
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from quickset.data.files import read_batches, write_batches
from quickset.data.files.paths import (
    COMPRESSIONS,
    SPREADSHEETS,
    format_suffix,
    is_parquet,
    list_files,
)
from quickset.data.frames.table import Table
from quickset.data.read_options import ReadOptions
from quickset.data.schema.frame_text import typed
from quickset.runtime.errors import DataError
from quickset.workflow.options import changed_options


def store_data(source: Any, options: ReadOptions, folder: Path) -> dict[str, Any]:
    """Text files are copied as they are, so that a model or other options can read them anew."""
    files = list_files(source) if isinstance(source, str | os.PathLike) else []
    if len(files) == 1 and not Path(source).is_dir():
        shutil.copyfile(files[0], path := folder / _copy_name(files[0]))
    elif files and not any(map(is_parquet, files)):
        (path := folder / "data").mkdir()
        for number, file in enumerate(files, 1):
            suffix = None if format_suffix(file) in SPREADSHEETS else ".txt"  # a folder mixes these
            shutil.copyfile(file, path / f"{number}-{_copy_name(file, suffix)}")
    else:
        write_batches(path := folder / "data.parquet", read_batches(source))
    return described(path, options) | {"digest": _digest(path)}


def _digest(path: Path) -> str:
    """Equal for the same bytes, so that rows which are added again are known for what they are."""
    whole = hashlib.sha256()
    for file in list_files(path):
        with file.open("rb") as opened:
            whole.update(hashlib.file_digest(opened, "sha256").digest())
    return whole.hexdigest()


def _copy_name(file: Path, suffix: str | None = None) -> str:
    suffix = suffix or format_suffix(file)
    suffix = suffix if suffix[1:].isalnum() and suffix.isascii() else ".txt"
    compression = file.suffix.lower() if file.suffix.lower() in COMPRESSIONS else ""
    return "data.parquet" if is_parquet(file) else f"data{suffix}{compression}"


def described(path: Path, options: ReadOptions) -> dict[str, Any]:
    """Each column's kind and missing count, or the `problem` that keeps it from being used."""
    found: dict[str, _Found] = {}
    n_rows = 0
    for table in read_batches(path, options):
        n_rows += len(table)
        for position, name in enumerate(table.names):
            found.setdefault(name, _Found(name)).add(table, position)
    return {
        "file": path.name,
        "bytes": sum(file.stat().st_size for file in list_files(path)),
        "read_options": changed_options(options),
        "n_rows": n_rows,
        "columns": list(map(asdict, found.values())),
    }


@dataclass
class _Found:
    name: str
    kind: str | None = None
    missing: int | None = None
    problem: str | None = None

    def add(self, table: Table, position: int) -> None:
        """The text of a Parquet file is judged batch by batch, as a category if they disagree."""
        if self.problem is not None:
            return
        try:
            values = typed(table.column(position), self.name)
        except DataError as error:
            self.kind, self.missing, self.problem = None, None, str(error)
            return
        missing = int(values.is_missing().sum())
        if self.kind is None or (missing < len(values) and values.kind == "category"):
            self.kind = values.kind
        self.missing = (self.missing or 0) + missing
