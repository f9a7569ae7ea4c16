"""A folder of named data sets, models and grids, which any number of processes can share.

    workspace.json                      the format's version
    <kind>/<name in lower case>/
        entry.json                      the name, details and current version
        <version>/                      the files

An entry's files are written elsewhere and moved in; it appears, or changes, at the moment that
entry.json is replaced. Names that differ only in case are one name, on any file system.
"""

import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock

from quickset.data.read_options import ReadOptions
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import ParameterError, QuicksetError, listing, suggestion

if TYPE_CHECKING:
    from quickset.data.frames.table import Table
    from quickset.estimators.model_io import Estimator
    from quickset.model.model import Model
    from quickset.reports.report import Report
    from quickset.workflow.leaderboard import Leaderboard

Kind = Literal["data", "models", "grids"]
FORMAT = 1
DEFAULT_FOLDER = "quickset-workspace"
MARKER_FILE, MODEL_FILE, REPORT_FILE = "workspace.json", "model.qs", "report.json"
NOUNS: dict[Kind, str] = {"data": "data set", "models": "model", "grids": "grid"}
LONGEST_NAME = 100
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_-])?")
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_VERSION = re.compile(r"[0-9a-f]{12}")
ABANDONED_SECONDS = 24 * 3600


class NameTakenError(ParameterError):
    """The result would replace something, and nobody asked for that."""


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

    @property
    def path(self) -> Path:
        """The data file or the model file."""
        return self.folder / Path(self.details.get("file", MODEL_FILE)).name

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**self.details.get("read_options", {}))


def is_valid_name(name: Any) -> bool:
    is_short = isinstance(name, str) and len(name) <= LONGEST_NAME
    return is_short and bool(_NAME.fullmatch(name)) and not _DEVICES.fullmatch(name)


def check_name(name: Any, option: str = "name") -> str:
    if not is_valid_name(name):
        raise ParameterError(
            f"{name!r} cannot be a name. Use up to {LONGEST_NAME} ASCII letters, digits, '_', '-' "
            "and inner dots, starting with a letter or digit, and no device name such as 'nul'.",
            option,
        )
    return name


def name_from(text: str) -> str:
    """A valid name that resembles any text, such as a file's name."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[: LONGEST_NAME - 20]
    return name if is_valid_name(name) else f"untitled_{name}".rstrip("_")


def default_folder() -> str:
    return os.environ.get("QUICKSET_WORKSPACE") or DEFAULT_FOLDER


def has_default_workspace() -> bool:
    return Path(default_folder(), MARKER_FILE).expanduser().is_file()


class Workspace:
    """By default the folder that QUICKSET_WORKSPACE names, or else ./quickset-workspace."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, create: bool = True) -> None:
        chosen = folder or default_folder()
        self.folder = Path(chosen).expanduser().resolve()
        marker = self.folder / MARKER_FILE
        if not marker.is_file():
            if not create or self.folder.is_file():
                raise ParameterError(f"There is no workspace at {chosen}.", "workspace")
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._lock():
                if not marker.is_file():
                    _write_json(marker, {"format": FORMAT})
        if (found := _read_json(marker).get("format")) != FORMAT:
            message = f"The workspace {chosen} has format {found!r}; this Quickset reads {FORMAT}."
            raise ParameterError(message, "workspace")

    def __repr__(self) -> str:
        return f"Workspace({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    def entries(self, kind: Kind) -> list[Entry]:
        """Newest first. A damaged entry is left out here, and raises when asked for by name."""
        found = []
        for record in self._shelf(kind).glob("*/entry.json"):
            try:
                found.append(self.entry(kind, record.parent.name))
            except QuicksetError:
                continue
        return sorted(found, key=lambda entry: -entry.created)

    def names(self, kind: Kind) -> list[str]:
        return sorted(entry.name for entry in self.entries(kind))

    def has(self, kind: Kind, name: Any) -> bool:
        return is_valid_name(name) and (self._home(kind, name) / "entry.json").is_file()

    def holds(self, entry: Entry) -> bool:
        """Whether it is this workspace's, and not a namesake from another."""
        return entry.folder.parent == self._home(entry.kind, entry.name)

    def entry(self, kind: Kind, name: str) -> Entry:
        home = self._home(kind, name)
        try:
            record = _read_json(home / "entry.json")
            if not _VERSION.fullmatch(record["version"]):
                raise KeyError("version")
            shown, details = check_name(record["name"]), dict(record["details"])
            return Entry(kind, shown, float(record["created"]), details, home / record["version"])
        except FileNotFoundError:
            known = [each.parent.name for each in home.parent.glob("*/entry.json")]
            hint = suggestion(name, known) or (f" It has {listing(known)}." if known else "")
            message = f"The workspace has no {NOUNS[kind]} named {name!r}.{hint}"
            raise UnknownNameError(message, "name") from None
        except (KeyError, TypeError):
            raise QuicksetError(f"The entry of {NOUNS[kind]} {name!r} is damaged.") from None

    def require_free(self, kind: Kind, name: str, option: str = "name") -> None:
        if self.has(kind, check_name(name, option)):
            raise NameTakenError(
                f"The workspace already has a {NOUNS[kind]} named {name!r}. Choose another name, "
                "or ask to overwrite it.",
                option,
            )

    def free_name(self, kind: Kind, wish: str) -> str:
        """`wish`, or else the first free one of wish-2, wish-3, ..."""
        stem = wish[: LONGEST_NAME - 8]
        names = (f"{stem}-{number}" if number > 1 else wish for number in count(1))
        return next(name for name in names if not self.has(kind, name))

    def add(
        self,
        kind: Kind,
        name: str,
        write: Callable[[Path], Mapping[str, Any]],
        *,
        overwrite: bool = False,
        rename: bool = False,
    ) -> Entry:
        """`write` fills a folder and returns the details. With `rename`, a taken name moves on."""
        check_name(name)
        if not overwrite and not rename:
            self.require_free(kind, name)
        draft = self._new_draft()
        try:
            details = dict(write(draft))
            for file in filter(Path.is_file, draft.rglob("*")):
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            with self._lock():
                if not overwrite:
                    name = self.free_name(kind, name) if rename else name
                    self.require_free(kind, name)
                home = self._home(kind, name)
                home.mkdir(parents=True, exist_ok=True)
                entry = Entry(kind, name, time.time(), details, draft.rename(home / draft.name))
                _record(entry)
                _remove_versions(home, but=entry.folder)
            return entry
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def remove(self, kind: Kind, name: str) -> None:
        with self._lock():
            if not self.has(kind, name):
                self.entry(kind, name)
            (self._home(kind, name) / "entry.json").unlink()
            shutil.rmtree(self._home(kind, name), ignore_errors=True)

    def read(self, kind: Kind, name: str, file: str) -> bytes:
        """One of an entry's files, even while another process replaces the entry."""
        while True:
            folder = self.entry(kind, name).folder
            try:
                return (folder / Path(file).name).read_bytes()
            except FileNotFoundError:
                if self.entry(kind, name).folder == folder:
                    raise

    def add_data(
        self,
        name: str,
        source: Any,
        *,
        overwrite: bool = False,
        rename: bool = False,
        **read_options: Any,
    ) -> Entry:
        """Keep a copy of a file, a folder, a glob or a frame, and how to read it."""
        from quickset.workflow.workspace.stored_data import store_data

        options = ReadOptions(**read_options)
        return self.add(
            "data",
            name,
            lambda folder: store_data(source, options, folder),
            overwrite=overwrite,
            rename=rename,
        )

    def set_read_options(self, name: str, **changes: Any) -> Entry:
        """Read a data set differently from now on: with a corrected type, for instance."""
        from quickset.workflow.workspace.stored_data import described

        before = self.entry("data", name)
        details = described(before.path, replace(before.read_options, **changes))
        with self._lock():
            if self.entry("data", name) != before:
                raise QuicksetError(f"The data set {name!r} has just changed. Try again.")
            _record(entry := replace(before, details=details))
        return entry

    def table(self, name: str) -> "Table":
        from quickset.data.files import read_table

        entry = self.entry("data", name)
        return read_table(entry.path, entry.read_options)

    def add_model(self, name: str, model: Any, *, overwrite: bool = False) -> Entry:
        """Keep a fitted estimator or a model file, which then has no report."""
        from quickset.model.file import save_model
        from quickset.workflow.workspace.stored_model import model_details, model_from

        def write(folder: Path) -> dict[str, Any]:
            opened = model_from(model.path if isinstance(model, Entry) else model)
            save_model(opened, folder / MODEL_FILE)
            return model_details(opened)

        return self.add("models", name, write, overwrite=overwrite)

    def raw_model(self, name: str) -> "Model":
        from quickset.model.file import model_from_bytes

        return model_from_bytes(self.read("models", name, MODEL_FILE))

    def model(self, name: str) -> "Estimator":
        from quickset.estimators.model_io import estimator_of

        return estimator_of(self.raw_model(name))

    def report(self, name: str) -> "Report":
        from quickset.reports.report import Report

        try:
            return Report.from_json(self.read("models", name, REPORT_FILE))
        except FileNotFoundError:
            message = f"The model {name!r} was not trained here, so it needs data for a report."
            raise QuicksetError(message) from None

    def leaderboard(self, name: str) -> "Leaderboard":
        from quickset.workflow.leaderboard import Leaderboard

        board = Leaderboard.from_record((entry := self.entry("grids", name)).details)
        board.name = entry.name
        return board

    def _shelf(self, kind: Kind) -> Path:
        if kind not in NOUNS:
            raise ParameterError(f"kind must be one of {listing(list(NOUNS))}.", "kind")
        return self.folder / kind

    def _home(self, kind: Kind, name: str) -> Path:
        return self._shelf(kind) / check_name(name).lower()

    def _lock(self) -> FileLock:
        return FileLock(self.folder / ".lock")

    def _new_draft(self) -> Path:
        drafts = self.folder / ".drafts"
        with self._lock():
            drafts.mkdir(exist_ok=True)
            for old in drafts.iterdir():  # left by a process that was killed
                if _age(old) > ABANDONED_SECONDS:
                    shutil.rmtree(old, ignore_errors=True)
        (draft := drafts / secrets.token_hex(6)).mkdir()
        return draft


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return 0.0


def _record(entry: Entry) -> None:
    record = {"name": entry.name, "created": entry.created, "version": entry.folder.name}
    _write_json(entry.folder.parent / "entry.json", record | {"details": entry.details})


def _remove_versions(home: Path, but: Path) -> None:
    for version in home.iterdir():
        if version != but and _VERSION.fullmatch(version.name):
            shutil.rmtree(version, ignore_errors=True)


def _write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise QuicksetError(f"{path} is damaged.") from None
