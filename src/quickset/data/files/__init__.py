"""Reading and writing tables. Arrow is imported only once a file is involved."""

from quickset.data.files.reading import (
    Written,
    read_batches,
    read_table,
    rows_per_batch,
    write_batches,
)
from quickset.data.read_options import ReadOptions

__all__ = [
    "ReadOptions",
    "Written",
    "read_batches",
    "read_table",
    "rows_per_batch",
    "write_batches",
]
