"""The files and the description of a data set in a workspace."""

import os
import shutil
from pathlib import Path
from typing import Any

from quickset.data.files import read_batches, read_table, write_batches
from quickset.data.files.paths import COMPRESSIONS, format_suffix, is_parquet, list_files
from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import DataError
from quickset.workflow.options import changed_options


def store_data(source: Any, options: ReadOptions, folder: Path) -> dict[str, Any]:
    """One file is copied as it is, so that it can be read again with other options."""
    files = list_files(source) if isinstance(source, str | os.PathLike) else []
    if len(files) == 1 and not Path(source).is_dir():
        return described(Path(shutil.copyfile(files[0], folder / _copy_name(files[0]))), options)
    write_batches(folder / "data.parquet", read_batches(source, options))
    return described(folder / "data.parquet", ReadOptions())


def _copy_name(file: Path) -> str:
    suffix = format_suffix(file)
    suffix = suffix if suffix[1:].isalnum() and suffix.isascii() else ".txt"
    compression = file.suffix.lower() if file.suffix.lower() in COMPRESSIONS else ""
    return "data.parquet" if is_parquet(file) else f"data{suffix}{compression}"


def described(path: Path, options: ReadOptions) -> dict[str, Any]:
    """Each column's kind and missing count, or the `problem` that keeps it from being used."""
    table, columns = read_table(path, options), []
    for position, name in enumerate(table.names):
        column: dict[str, Any] = {"name": name, "kind": None, "missing": None, "problem": None}
        try:
            values = table.column(position)
            column |= {"kind": values.kind, "missing": int(values.is_missing().sum())}
        except DataError as error:
            column["problem"] = str(error)
        columns.append(column)
    return {
        "file": path.name,
        "bytes": path.stat().st_size,
        "read_options": changed_options(options),
        "n_rows": len(table),
        "columns": columns,
    }
