"""Uploaded files: kept under a name of ours, and refused if they unpack to too much."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import HTTPException, UploadFile

from quickset.data.files.paths import COMPRESSIONS, SPREADSHEETS, format_suffix, is_parquet
from quickset.runtime.drafts import draft_folder
from quickset.web.rendering import size_text
from quickset.workflow.workspace.names import name_from

PIECE_BYTES = 2**20


def name_of(upload: UploadFile) -> str:
    """The file's name, without folders or suffixes, as a name in a workspace."""
    return name_from(PureWindowsPath(upload.filename or "").name.partition(".")[0])


@contextmanager
def received(upload: UploadFile, scratch: Path, limit: int) -> Iterator[Path]:
    suffixes = PureWindowsPath(upload.filename or "").suffixes[-2:]
    suffix = "".join(each for each in suffixes if each[1:].isalnum() and each.isascii())[-20:]
    with draft_folder(scratch) as folder:
        path = folder / f"{name_of(upload)}{suffix}"
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file, PIECE_BYTES)
        # A damaged file passes here, for the reader to say what is wrong with it.
        with suppress(OSError, pa.ArrowException, zipfile.BadZipFile):
            if _unpacked_size(path, limit) > limit:
                message = f"Unpacked, the file passes the limit of {size_text(limit)}."
                raise HTTPException(413, f"{message} Raise it with --max-upload.")
        yield path


def _unpacked_size(path: Path, limit: int) -> int:
    """In bytes, or something above the limit. A Parquet cell counts as at least one."""
    if is_parquet(path):
        metadata = pq.read_metadata(path)
        groups = (metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        return int(max(sum(groups), metadata.num_rows * metadata.num_columns))
    if format_suffix(path) in SPREADSHEETS:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    size = 0
    if compression := COMPRESSIONS.get(path.suffix.lower()):
        with pa.input_stream(path, compression) as stream:
            while size <= limit and (piece := stream.read(PIECE_BYTES)):
                size += len(piece)
    return size
