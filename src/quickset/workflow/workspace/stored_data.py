"""The files and the description of a data set in a workspace."""

import hashlib
import os
import shutil
from collections.abc import Iterable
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
    portable_name,
)
from quickset.data.files.reading import no_rows_in_words
from quickset.data.frames.table import Table
from quickset.data.read_options import ReadOptions
from quickset.data.schema.frame_text import typed
from quickset.runtime.errors import DataError
from quickset.workflow.options import changed_options


def store_data(source: Any, options: ReadOptions, folder: Path) -> dict[str, Any]:
    """Text files are copied as they are, so that a model or other options can read them anew.

    A copy keeps its file's name, by which the user knows it in any later message.
    """
    files = list_files(source) if isinstance(source, str | os.PathLike) else []
    if len(files) == 1 and not Path(source).is_dir():
        shutil.copyfile(files[0], path := folder / portable_name(files[0].name))
    elif files and not any(map(is_parquet, files)):
        (path := folder / "data").mkdir()
        for number, file in enumerate(files, 1):
            shutil.copyfile(file, path / f"{number}-{_name_in_folder(file)}")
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


def _name_in_folder(file: Path) -> str:
    """With an ending under which sheets and text are read together."""
    name = portable_name(file.name)
    if format_suffix(file) in SPREADSHEETS:
        return name
    compression = file.suffix if file.suffix.lower() in COMPRESSIONS else ""
    return f"{Path(name.removesuffix(compression)).stem}.txt{compression}"


def described(path: Path, options: ReadOptions) -> dict[str, Any]:
    size = sum(file.stat().st_size for file in list_files(path))
    stored = {"file": path.name, "bytes": size, "read_options": changed_options(options)}
    return stored | described_rows(path, read_batches(path, options))


def described_rows(path: Path, tables: Iterable[Table]) -> dict[str, Any]:
    """Each column's kind and missing count, or the `problem` that keeps it from being used."""
    found: dict[str, _Found] = {}
    n_rows = 0
    for table in tables:
        n_rows += len(table)
        for position, name in enumerate(table.names):
            found.setdefault(name, _Found(name)).add(table, position)
    if not n_rows:
        raise DataError(no_rows_in_words(path, list(found)))
    return {"n_rows": n_rows, "columns": list(map(asdict, found.values()))}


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
