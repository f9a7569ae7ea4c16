"""A text file as blocks of whole lines in UTF-8, whatever its compression and encoding."""

import codecs
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from quickset.data.files.paths import COMPRESSIONS, SIGNATURE_BYTES, refuse_other_formats
from quickset.runtime.errors import DataError

MAX_LINE_BYTES = 1 << 26
SAMPLE_LINES = 300
SAMPLE_BYTES = 1 << 17
FEWEST_SAMPLE_LINES = 6


class Lines:
    """`usual` is the encoding of the model's training file, for text that is not Unicode."""

    def __init__(self, path: Path, encoding: str | None, usual: str = "utf-8") -> None:
        self._path = path
        with stored_bytes(path) as stream:
            refuse_other_formats(start := stream.read(SIGNATURE_BYTES))
        if encoding is None:
            encoding = json.detect_encoding(start)  # by the byte-order mark
            is_legacy = not codecs.lookup(usual).name.startswith("utf")
            if encoding == "utf-8" and is_legacy and not _shows_utf8(path):
                encoding = usual
        self.encoding = encoding.removesuffix("-sig")

    def blocks(self, size: int) -> Iterator[bytes]:
        """Of about `size` bytes, or one longer line. Each ends with a line end."""
        with stored_bytes(self._path) as stream:
            if self.encoding != "utf-8":
                stream = pa.transcoding_input_stream(stream, self.encoding, "utf-8")
            for block in _whole_lines(stream, size):
                if not block.isascii():
                    block.decode()  # or Arrow would fail with no word of the encoding
                    block = block.replace(codecs.BOM_UTF8, b"")  # joined files hold several
                yield block


def stored_bytes(path: Path) -> Any:
    """A stream of them, unpacked."""
    return pa.input_stream(pa.OSFile(str(path)), COMPRESSIONS.get(path.suffix.lower()))


def first_block_beyond_ascii(path: Path) -> bytes:
    """Whole lines as they are stored, which show the encoding; or nothing."""
    with stored_bytes(path) as stream:
        return next((x for x in _whole_lines(stream, SAMPLE_BYTES) if not x.isascii()), b"")


def _shows_utf8(path: Path) -> bool:
    block = first_block_beyond_ascii(path)
    return bool(block) and block.decode(errors="ignore").encode() == block


def _whole_lines(stream: Any, size: int) -> Iterator[bytes]:
    start = bytearray()  # of the line that the last read cut
    while data := stream.read(size):
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join([start, memoryview(data)[:end]])
            start.clear()
        start += data[end:]
        if len(start) > MAX_LINE_BYTES:
            raise DataError(f"a line is over the limit of {MAX_LINE_BYTES >> 20} MB.")
    if start:
        yield bytes(start + b"\n")


def count_lines(text: Any) -> int:
    """The line ends among some bytes: LF, CR LF, or CR alone."""
    codes = np.frombuffer(text, np.uint8)
    is_feed, is_return = codes == ord("\n"), codes == ord("\r")
    if is_return.any():
        is_return[:-1] &= ~is_feed[1:]
    return int(np.count_nonzero(is_feed) + np.count_nonzero(is_return))


def after_lines(blocks: Iterable[bytes], n_lines: int) -> Iterator[bytes]:
    """The blocks without their first lines."""
    for block in blocks:
        if n_lines and n_lines >= (count := count_lines(block)):
            n_lines -= count
        elif n_lines:
            yield b"".join(block.splitlines(keepends=True)[n_lines:])
            n_lines = 0
        else:
            yield block


def first_lines(blocks: Iterable[bytes], skip: int) -> dict[int, bytes]:
    """A sample of the lines that are not blank, from `skip` on, by their numbers from 0."""
    sample, start, size = {}, skip, 0
    for block in after_lines(blocks, skip):
        for number, line in enumerate([] if block.isspace() else block.splitlines(), start):
            size += len(line) + 1
            if line.strip():
                sample[number] = line + b"\n"
                is_enough = size > SAMPLE_BYTES and len(sample) >= FEWEST_SAMPLE_LINES
                if is_enough or len(sample) == SAMPLE_LINES:
                    return sample
        start += count_lines(block)
    return sample
