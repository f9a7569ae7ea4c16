"""The model file: a preamble, a JSON header, raw arrays and a checksum. It holds only data."""

import datetime as dt
import json
import math
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict
from decimal import Decimal
from typing import Any

import numpy as np

from quickset.data.binning.counts import ColumnCounts
from quickset.data.frames.spelling import Spelling
from quickset.data.layout import Layout
from quickset.data.schema import Column, Schema
from quickset.model.derived import KINDS, Derived
from quickset.model.forest import Forest
from quickset.model.migration import migrated
from quickset.model.model import Calibration, Model, ResumeMark, Roles
from quickset.model.profile import Profile
from quickset.model.validation import validate
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import ModelError
from quickset.runtime.limits import MAX_MODEL_BYTES

MAGIC = b"QUICKSET"
VERSION = 2
PREAMBLE = struct.Struct("<8sQQQ")  # magic, version, bytes in the file, bytes in the header
CHECKSUM_BYTES = 4
ALIGNMENT = 8

_PLAIN_FIELDS = ("link", "threshold", "needs_offset", "params", "chosen")
_ARRAY_FIELDS = (
    "intercept",
    "prior_shift",
    "label_weights",
    "residual_quantiles",
    "held_out_value",
)
_COLUMN_FIELDS = ("name", "kind", "levels", "origin", "codes_unseen", "forgot_levels", "is_text")
_SCHEMA_FLAGS = ("named", "refuses_sparse", "numbered", "rounds_integers")
_DTYPE = re.compile(r"[<|]([biufSU][1-9]\d{0,7}|[Mm]8\[([1-9]\d{0,8})?[a-zA-Z]{1,2}\])")
# How the labels in an array of objects are written and read. A subclass precedes its base.
_LABEL_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bool: (bool, bool),
    int: (int, int),
    float: (float, float),
    str: (str.__str__, str),
    bytes: (bytes.hex, bytes.fromhex),
    Decimal: (str, lambda text: Decimal(str(text))),
    dt.datetime: (dt.datetime.isoformat, dt.datetime.fromisoformat),
    dt.date: (dt.date.isoformat, dt.date.fromisoformat),
    dt.time: (dt.time.isoformat, dt.time.fromisoformat),
    dt.timedelta: (
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
}


def save_model(model: Model, path: str | os.PathLike[str], overwrite: bool = True) -> None:
    parts = _file_parts(model)
    with replacing(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        file.writelines(parts)


def model_bytes(model: Model) -> bytes:
    return b"".join(_file_parts(model))


def load_model(path: str | os.PathLike[str]) -> Model:
    try:
        with open(path, "rb", buffering=0) as file:
            _header_size(file.read(PREAMBLE.size), os.fstat(file.fileno()).st_size)
            file.seek(0)
            # NumPy asks for large pages, which a big file fills sooner than those of `bytes`.
            return _model_in(np.fromfile(file, np.uint8).data.toreadonly())
    except ModelError as error:
        raise ModelError(f"Cannot load {os.fspath(path)}. {error}") from None


def model_from_bytes(data: bytes) -> Model:
    """The model's arrays are read-only views of `data`."""
    return _model_in(memoryview(bytes(data)))


def _model_in(content: memoryview) -> Model:
    header_end = PREAMBLE.size + _header_size(content[: PREAMBLE.size].tobytes(), len(content))
    body = content[:-CHECKSUM_BYTES]
    if _checksum([body]) != content[-CHECKSUM_BYTES:]:
        raise ModelError("The model file is damaged: its checksum does not match.")
    try:
        header = json.loads(str(body[PREAMBLE.size : header_end], "utf-8"))
        header = migrated(header, PREAMBLE.unpack_from(content)[1])
        model = _model_of(header, _ArrayReader(body[header_end:]))
        validate(model)
    except ModelError as error:
        raise ModelError(f"The model file is damaged. {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelError(f"The model file is damaged: its header is malformed ({error}).") from None
    return model


def _header_size(preamble: bytes, file_size: int) -> int:
    """Check all that can be checked before the rest of the file is read."""
    if not preamble or not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise ModelError("This is not a Quickset model file.")
    _check_size(file_size)
    if len(preamble) < PREAMBLE.size:
        raise ModelError(f"The model file is truncated: it has only {file_size} bytes.")
    _, version, size, header_size = PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise ModelError(
            f"The model file has format version {version}, newer than this Quickset reads "
            f"({VERSION}). Upgrade Quickset."
        )
    if file_size < size:
        raise ModelError(f"The model file is truncated: it has {file_size:,} of {size:,} bytes.")
    if not version or file_size > size or PREAMBLE.size + header_size + CHECKSUM_BYTES > size:
        raise ModelError("The model file is damaged: its version or its length is wrong.")
    return header_size


def _check_size(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"The model file takes {size:,} bytes; the limit is {MAX_MODEL_BYTES:,}.")


class _ArrayWriter:
    """Collects arrays, and gives the header's description of each."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.size = 0

    def __call__(self, array: np.ndarray | None) -> dict[str, Any] | None:
        if array is None:
            return None
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        if not _DTYPE.fullmatch(array.dtype.str):
            raise ModelError(f"A model file cannot hold an array of {array.dtype}.")
        entry = {"dtype": array.dtype.str, "shape": array.shape, "start": self.size}
        padding = bytes(-array.nbytes % ALIGNMENT)
        self.parts += [array.reshape(-1).view(np.uint8).data, padding]
        self.size += array.nbytes + len(padding)
        return entry


class _ArrayReader:
    def __init__(self, content: memoryview) -> None:
        self.content = content
        self.unread = len(content)  # so that a small file cannot name one array many times

    def __call__(self, entry: dict[str, Any] | None) -> Any:
        if entry is None:
            return None
        shape, start = entry["shape"], entry["start"]
        if not _DTYPE.fullmatch(entry["dtype"]) or len(shape) not in (1, 2):
            raise ModelError("An array has an unsupported type or shape.")
        if not all(type(number) is int and number >= 0 for number in (start, *shape)):
            raise ModelError("An array has a negative or fractional size or place.")
        dtype = np.dtype(entry["dtype"])
        size = math.prod(shape) * dtype.itemsize
        self.unread -= size
        if self.unread < 0 or start + size > len(self.content):
            raise ModelError("An array runs past the end of the file.")
        array = np.ndarray(shape, dtype, self.content, start)
        is_usable = array.flags.aligned and dtype.isnative
        return array if is_usable else array.astype(dtype.newbyteorder("="))


def _file_parts(model: Model) -> list[Any]:
    validate(model)
    arrays = _ArrayWriter()
    header = json.dumps(_header_of(model, arrays), separators=(",", ":"), default=_plain).encode()
    header += b" " * (-len(header) % ALIGNMENT)
    size = PREAMBLE.size + len(header) + arrays.size + CHECKSUM_BYTES
    _check_size(size)
    parts = [PREAMBLE.pack(MAGIC, VERSION, size, len(header)), header, *arrays.parts]
    return [*parts, _checksum(parts)]


def _checksum(parts: Iterable[Any]) -> bytes:
    """It guards against accidents only, and a cryptographic hash would double a load's time."""
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum.to_bytes(CHECKSUM_BYTES, "little")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ModelError(f"A model file cannot hold {value!r}, a {type(value).__name__}.")


def _header_of(model: Model, write: _ArrayWriter) -> dict[str, Any]:
    calibration = model.calibration
    return {
        **{name: getattr(model, name) for name in _PLAIN_FIELDS},
        **{name: write(getattr(model, name)) for name in _ARRAY_FIELDS},
        **_written_schema(model.schema, write),
        "resume": model.resume,
        "target_names": model.target_names,
        "roles": asdict(model.roles),
        "classes": _written_classes(model.classes, write),
        "derived": [_written_derived(each, write) for each in model.derived],
        "calibration": calibration and {k: write(v) for k, v in vars(calibration).items()},
        "profile": model.profile
        and {k: _written_counts(v, write) for k, v in vars(model.profile).items()},
        "learnt": {name: write(values) for name, values in model.learnt.items()},
        "history": {name: write(values) for name, values in model.history.items()},
        "forest": {name: write(array) for name, array in model.forest.arrays().items()},
    }


def _model_of(header: dict[str, Any], read: _ArrayReader) -> Model:
    def read_all(entries: dict[str, Any]) -> dict[str, Any]:
        return {name: read(entry) for name, entry in entries.items()}

    calibration = header["calibration"]
    return Model(
        **{name: header[name] for name in _PLAIN_FIELDS},
        **{name: read(header[name]) for name in _ARRAY_FIELDS},
        schema=_read_schema(header, read),
        target_names=tuple(header.get("target_names", ())),
        resume=header["resume"] and ResumeMark(*header["resume"]),
        roles=Roles(**header["roles"] | {"ignored": tuple(header["roles"]["ignored"])}),
        classes=_read_classes(header["classes"], read),
        derived=tuple(_read_derived(entry, read) for entry in header["derived"]),
        calibration=None if calibration is None else Calibration(**read_all(calibration)),
        profile=_read_profile(header.get("profile"), read),
        learnt=read_all(header.get("learnt", {})),
        history=read_all(header["history"]),
        forest=Forest(**read_all(header["forest"])),
    )


def _written_derived(feature: Derived, write: _ArrayWriter) -> dict[str, Any]:
    kind = next(name for name, kind in KINDS.items() if type(feature) is kind)
    own = feature.settings().items()
    return {"kind": kind} | {k: write(v) if isinstance(v, np.ndarray) else v for k, v in own}


def _read_derived(entry: dict[str, Any], read: _ArrayReader) -> Derived:
    def value_of(given: Any) -> Any:
        return (
            read(given) if type(given) is dict else tuple(given) if type(given) is list else given
        )

    return KINDS[entry["kind"]](**{k: value_of(v) for k, v in entry.items() if k != "kind"})


def _written_counts(counts: ColumnCounts, write: _ArrayWriter) -> dict[str, Any]:
    return {k: v if k == "n_rows" else write(v) for k, v in vars(counts).items()}


def _read_profile(entry: dict[str, Any] | None, read: _ArrayReader) -> Profile | None:
    def counts(own: dict[str, Any]) -> ColumnCounts:
        return ColumnCounts(**{k: v if k == "n_rows" else read(v) for k, v in own.items()})

    return None if entry is None else Profile(**{k: counts(v) for k, v in entry.items()})


def _written_schema(schema: Schema, write: _ArrayWriter) -> dict[str, Any]:
    spellings: dict[Spelling, int] = {}
    columns = []
    for column in schema.columns:
        entry = {name: getattr(column, name) for name in _COLUMN_FIELDS}
        entry["spelling"] = spellings.setdefault(column.spelling, len(spellings))
        if column.rare_hashes:
            entry["rare_hashes"] = write(np.frombuffer(column.rare_hashes, "<u4"))
            entry["rare_mask"] = column.rare_mask
        columns.append(entry)
    return {
        **{name: getattr(schema, name) for name in _SCHEMA_FLAGS},
        "columns": columns,
        "spellings": list(map(asdict, spellings)),
        "layout": schema.layout and asdict(schema.layout),
    }


def _read_schema(header: dict[str, Any], read: _ArrayReader) -> Schema:
    spellings = [Spelling(**s | {"missing": tuple(s["missing"])}) for s in header["spellings"]]
    for entry in header["columns"]:
        entry["levels"], entry["spelling"] = tuple(entry["levels"]), spellings[entry["spelling"]]
        if "rare_hashes" in entry:
            entry["rare_hashes"] = read(entry["rare_hashes"]).astype("<u4").tobytes()
    return Schema(
        tuple(Column(**entry) for entry in header["columns"]),
        **{name: header[name] for name in _SCHEMA_FLAGS},
        layout=None if header["layout"] is None else Layout(**header["layout"]),
    )


def _written_classes(classes: np.ndarray | None, write: _ArrayWriter) -> Any:
    if classes is None or classes.dtype.kind not in "OT":
        return write(classes)
    return {"dtype": classes.dtype.kind, "labels": [_written_label(label) for label in classes]}


def _written_label(label: Any) -> list[Any]:
    label = label.item() if isinstance(label, np.generic) else label
    for kind, (to_json, _) in _LABEL_TYPES.items():
        if isinstance(label, kind):
            return [kind.__name__, to_json(label)]
    raise ModelError(f"A model file cannot hold the label {label!r}, a {type(label).__name__}.")


def _read_classes(entry: Any, read: _ArrayReader) -> np.ndarray | None:
    if entry is not None and entry["dtype"] in ("O", "T"):
        readers = {kind.__name__: from_json for kind, (_, from_json) in _LABEL_TYPES.items()}
        return np.array([readers[kind](value) for kind, value in entry["labels"]], entry["dtype"])
    classes = read(entry)
    if classes is not None and classes.dtype.kind == "U":
        str(classes.tobytes(), "utf-32-le", "surrogatepass")  # refuses what is no character
    return classes
