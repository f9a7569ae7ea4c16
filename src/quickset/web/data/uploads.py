"""Uploaded files. One that waits can be read again and again, while its options are corrected."""

import secrets
import shutil
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import HTTPException, UploadFile

from quickset.data.files.lines import stored_bytes
from quickset.data.files.paths import (
    COMPRESSIONS,
    SIGNATURE_BYTES,
    SPREADSHEETS,
    format_suffix,
    is_parquet,
    is_text,
    list_files,
    portable_name,
    refuse_other_formats,
)
from quickset.runtime.drafts import draft_folder
from quickset.runtime.errors import DataError
from quickset.web.rendering import size_text
from quickset.workflow.workspace.entry import UnknownNameError
from quickset.workflow.workspace.names import name_from

PIECE_BYTES = 2**20
MOST_WAITING, IDLE_SECONDS = 8, 3600


@dataclass(eq=False)
class Upload:
    """`path` ends in the sender's own name for the file. Closing `holding` removes its folder."""

    path: Path
    holding: ExitStack
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    last_used: float = field(default_factory=time.monotonic)

    @property
    def scores(self) -> Path:
        return self.path.with_name(".scores.csv")


class Uploads:
    """Those that wait. The longest unused make room for new ones."""

    def __init__(self) -> None:
        self._waiting: dict[str, Upload] = {}
        self._lock = threading.Lock()

    def add(self, file: UploadFile, scratch: Path, limit: int) -> Upload:
        self.tidy(MOST_WAITING - 1)
        with ExitStack() as stack:
            upload = Upload(stack.enter_context(received(file, scratch, limit)), stack.pop_all())
        with self._lock:
            self._waiting[upload.id] = upload
        return upload

    def get(self, id: str) -> Upload:
        if (upload := self._waiting.get(id)) is None:
            raise UnknownNameError("This upload is no longer kept. Send the file again.", "upload")
        upload.last_used = time.monotonic()
        return upload

    def remove(self, id: str) -> None:
        with self._lock:
            upload = self._waiting.pop(id, None)
        if upload is not None:
            upload.holding.close()

    def tidy(self, most: int) -> None:
        with self._lock:
            latest = sorted(self._waiting.values(), key=lambda upload: -upload.last_used)
        for place, upload in enumerate(latest):
            if place >= most or time.monotonic() - upload.last_used > IDLE_SECONDS:
                self.remove(upload.id)


def name_of(path: Path) -> str:
    """A file's name without its format and compression, as a name in a workspace."""
    return name_from(Path(path.stem).stem if path.suffix.lower() in COMPRESSIONS else path.stem)


@contextmanager
def received(file: UploadFile, scratch: Path, limit: int) -> Iterator[Path]:
    with draft_folder(scratch) as folder:
        path = folder / portable_name(PureWindowsPath(file.filename or "").name)
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy, PIECE_BYTES)
        # A damaged file passes here, for the reader to say what is wrong with it.
        with suppress(OSError, pa.ArrowException, zipfile.BadZipFile):
            _refuse_what_is_no_table(path)
            if _unpacked_size(path, limit) > limit:
                message = f"Unpacked, {path.name} passes the limit of {size_text(limit)}."
                raise HTTPException(413, f"{message} Raise it with --max-upload.")
        yield path


def _refuse_what_is_no_table(path: Path) -> None:
    """No option can mend such a file, so it is not kept waiting."""
    if is_text(*list_files(path)):
        with stored_bytes(path) as stream:
            try:
                refuse_other_formats(stream.read(SIGNATURE_BYTES))
            except DataError as error:
                raise DataError(f"Cannot read {path.name}: {error}") from None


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
    if path.suffix.lower() in COMPRESSIONS:
        with stored_bytes(path) as stream:
            while size <= limit and (piece := stream.read(PIECE_BYTES)):
                size += len(piece)
    return size
