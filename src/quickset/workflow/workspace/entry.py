"""An entry of a workspace: a data set, a model or a grid, and the record that describes it.

Its name can be changed, and can later be given to something else. Its id is its own for good, so
whatever refers to an entry holds a `Link` with the id.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from quickset.data.read_options import ReadOptions
from quickset.runtime.atomic import patiently, replacing
from quickset.runtime.errors import DataError, ParameterError, QuicksetError
from quickset.workflow.workspace.names import ID, check_name, name_key

Kind = Literal["data", "models", "grids"]
Link = dict[str, Any]  # JSON values: an entry's id, and what else was so when it was used
NOUNS: dict[Kind, str] = {"data": "data set", "models": "model", "grids": "grid"}
RECORD_FILE, MODEL_FILE, REPORT_FILE = "entry.json", "model.qs", "report.json"


class UnknownNameError(ParameterError):
    """The workspace has nothing of this kind and name."""


@dataclass(frozen=True)
class Entry:
    """One named thing. `details` are JSON values, and `folder` holds its files."""

    kind: Kind
    name: str
    created: float  # seconds since 1970
    details: dict[str, Any]
    folder: Path
    earlier_names: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def reference(self) -> str:
        """Stands for this very entry wherever its name can."""
        return f"@{self.id}"

    @property
    def first_name(self) -> str:
        return (*self.earlier_names, self.name)[0]

    @property
    def link(self) -> Link:
        known = {
            key: self.details[key] for key in ("read_options", "digest") if key in self.details
        }
        return {"id": self.id, "name": self.name} | known

    @property
    def path(self) -> Path:
        """The data file or the model file."""
        return self.folder / Path(self.details.get("file", MODEL_FILE)).name

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**self.details.get("read_options", {}))

    @property
    def file_name(self) -> str:
        """What its owner calls the file: the one that was added, where that is known."""
        return self.details.get("source_file") or self.name


def read_entry(kind: Kind, home: Path) -> Entry:
    """FileNotFoundError if `home` holds none."""
    record = read_json(home / RECORD_FILE)
    try:
        if not ID.fullmatch(record["version"]):
            raise KeyError("version")
        *earlier, name = map(check_name, [*record.get("earlier_names", ()), record["name"]])
        if earlier and name_key(name) != home.name:  # a renaming that has not moved the folder
            name = earlier.pop()
        created, details = float(record["created"]), dict(record["details"])
        return Entry(kind, name, created, details, home / record["version"], tuple(earlier))
    except (KeyError, TypeError):
        raise QuicksetError(f"The entry of {NOUNS[kind]} {home.name!r} is damaged.") from None


def write_entry(entry: Entry) -> None:
    record = {"name": entry.name, "created": entry.created, "version": entry.id}
    record |= {"earlier_names": entry.earlier_names, "details": entry.details}
    write_json(entry.folder.parent / RECORD_FILE, record)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(patiently(path.read_bytes)))
    except (ValueError, TypeError):
        raise QuicksetError(f"{path} is damaged.") from None


@contextmanager
def errors_calling(folder: Path, shown: object) -> Iterator[None]:
    """An error about the copy in `folder`, which the user never sees, calls it `shown`."""
    try:
        yield
    except (DataError, ParameterError) as error:
        for copy in map(str, folder.glob("*")):
            if copy in str(error):
                error.args = (str(error).replace(copy, str(shown)),)
        raise
