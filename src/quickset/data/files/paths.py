"""Which files a path, a folder or a glob stands for, and their formats."""

import glob
import os
import re
from pathlib import Path

from quickset.runtime.atomic import DEVICE_NAMES
from quickset.runtime.errors import DataError, suggestion

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
PARQUET = (".parquet", ".pq", ".parq")
SPREADSHEETS = (".xlsx", ".xlsm")
TEXT = (".csv", ".tsv")
OTHER_TEXT = (".txt", ".data", ".dat", ".part")
UNSUPPORTED = (".xls", ".ods", ".zip", ".json", ".jsonl", ".feather", ".arrow", ".pkl", ".npy")
# How other files start. General detectors take a column called BMI for a bitmap, and miss Parquet.
_SAVE = "Save the table as CSV, xlsx or Parquet."
_MARKUP = rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*"
_OTHER_FORMATS = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}"
    rb"|\0\0\0.ftyp(hei|mif|avif)|" + _MARKUP + rb"<svg[\s>]": f"a picture, not a table. {_SAVE}",
    rb"%PDF-": f"a PDF document, not a table. {_SAVE}",
    _MARKUP + rb"(?i:<(!doctype html|html|table)[\s>])": f"a web page. {_SAVE}",
    _MARKUP + rb"<\?xml\s": f"XML. {_SAVE}",
    rb'[\s\[]*\{\s*"[^"]*"\s*:': f"JSON. {_SAVE}",
    rb"SQLite format 3\0": f"a SQLite database. {_SAVE}",
    rb"\xd0\xcf\x11\xe0": f"an old or encrypted Office file. {_SAVE}",
    rb"PK\x03\x04": "a zip archive. Unpack it or, if it is a workbook, end its name in .xlsx.",
    rb"PAR1\x15": "Parquet. End its name in .parquet.",
    rb"\x1f\x8b\x08": "compressed. End its name in .gz.",
}
SIGNATURE_BYTES = 1024
MOST_NAME_BYTES, LONGEST_SUFFIX = 120, 10


def refuse_other_formats(start: bytes) -> None:
    """Given the first bytes of what should be delimited text."""
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise DataError(f"it is {what}")


def format_suffix(path: Path) -> str:
    """The suffix that tells the format, in lower case: '.csv' for a.CSV.gz."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def is_parquet(path: Path) -> bool:
    return any(suffix.lower() in PARQUET for suffix in path.suffixes[-2:])


def is_text(path: Path) -> bool:
    return not is_parquet(path) and format_suffix(path) not in SPREADSHEETS


def portable_name(name: str) -> str:
    """As near a file's name as every system allows, so that messages about a copy still fit."""
    path = Path(re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", name).strip(". ") or "data")
    ending = "".join(each for each in path.suffixes[-2:] if len(each) <= LONGEST_SUFFIX)
    ending = ending if path.name.endswith(ending) else ""
    stem = path.name.removesuffix(ending).encode()[:MOST_NAME_BYTES].decode(errors="ignore")
    return "_" * bool(DEVICE_NAMES.fullmatch(stem + ending)) + stem + ending


def list_files(source: str | os.PathLike[str]) -> list[Path]:
    """A file, the tables in a folder, or a glob's matches; part-2 comes before part-10."""
    path = Path(os.path.expanduser(source))
    if path.is_file():
        files = [path]
    elif path.is_dir():
        files = _tables_in(path)
    elif path.exists():
        raise DataError(f"Cannot read {path}: it is a pipe or a device. Save it as a file first.")
    else:
        files = [Path(name) for name in glob.glob(str(path), recursive=True)]
        files = [file for file in files if file.is_file()]
        if not files:
            near = suggestion(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ""
            raise DataError(f"Cannot read {source}: no such file.{near}")
    if len(set(map(is_parquet, files))) > 1:
        raise DataError(f"{source} has both Parquet and other files. Pick some, as in *.parquet.")
    for file in files:
        if format_suffix(file) in UNSUPPORTED:
            raise DataError(f"Cannot read {file}: save it as CSV, xlsx or Parquet.")
    return sorted(files, key=_natural_order)


def _tables_in(folder: Path) -> list[Path]:
    """Notes such as README.txt count as tables only if nothing else does."""
    visible = [
        file
        for file in (*folder.glob("*"), *folder.glob("*=*/**/*"))
        if file.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    ]
    for suffixes in ((*PARQUET, *TEXT), (*SPREADSHEETS, *OTHER_TEXT)):
        if files := [file for file in visible if format_suffix(file) in suffixes]:
            return files
    raise DataError(f"The folder {folder} holds no CSV, xlsx or Parquet files.")


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split("([0-9]+)", str(path))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(path)
