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
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from quickset.data.read_options import ReadOptions
from quickset.runtime.atomic import copy_permissions, errors_naming, flush, patiently, replacing
from quickset.runtime.drafts import draft_folder
from quickset.runtime.errors import DataError, ParameterError, QuicksetError, listing, suggestion
from quickset.workflow.claims import Claims, NameTakenError
from quickset.workflow.workspace.names import check_name, is_valid_name, numbered_names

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
_VERSION = re.compile(r"[0-9a-f]{12}")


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
        for record in self._kind_folder(kind).glob("*/entry.json"):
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
        return next(name for name in numbered_names(wish) if not self.has(kind, name))

    def claim(self, claims: Claims, kind: Kind, name: str, overwrite: bool = False) -> None:
        """Keep other runs from a name that this one will take when its work is done."""
        shown = f"the {NOUNS[kind]} {name!r}"
        claims.take(self._drafts() / f"{kind}-{name.lower()}", shown, "destination")
        if not overwrite:
            self.require_free(kind, name, "destination")

    def claim_free(self, claims: Claims, kind: Kind, wish: str) -> str:
        """As `free_name`, but no other run has claimed it, and now this one has."""
        names = (name for name in numbered_names(wish) if not self.has(kind, name))
        while True:
            with suppress(NameTakenError):
                self.claim(claims, kind, name := next(names))
                return name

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
        with errors_naming(self._home(kind, name)), draft_folder(self._drafts()) as private:
            (draft := private / secrets.token_hex(6)).mkdir()
            details = dict(write(draft))
            for file in filter(Path.is_file, draft.rglob("*")):
                flush(file)
            with self._lock():
                if not overwrite:
                    name = self.free_name(kind, name) if rename else name
                    self.require_free(kind, name)
                elif self.has(kind, name):
                    with suppress(QuicksetError):  # a damaged entry can be replaced too
                        _copy_all_permissions(self.entry(kind, name).folder, draft)
                home = self._home(kind, name)
                home.mkdir(parents=True, exist_ok=True)
                patiently(lambda: draft.rename(home / draft.name))
                _record(entry := Entry(kind, name, time.time(), details, home / draft.name))
                _remove_versions(home, but=entry.folder)
        return entry

    def remove(self, kind: Kind, name: str) -> None:
        with self._lock():
            if not self.has(kind, name):
                self.entry(kind, name)
            patiently((self._home(kind, name) / "entry.json").unlink)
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

        def write(folder: Path) -> dict[str, Any]:
            try:
                return store_data(source, options, folder)
            except DataError as error:  # it is about the copy, which the user never sees
                message = str(error)
                for copy in folder.iterdir():
                    message = message.replace(str(copy), str(source))
                raise (error if message == str(error) else DataError(message)) from None

        return self.add("data", name, write, overwrite=overwrite, rename=rename)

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

    def _kind_folder(self, kind: Kind) -> Path:
        if kind not in NOUNS:
            raise ParameterError(f"kind must be one of {listing(list(NOUNS))}.", "kind")
        return self.folder / kind

    def _home(self, kind: Kind, name: str) -> Path:
        return self._kind_folder(kind) / check_name(name).lower()

    @contextmanager
    def _lock(self) -> Iterator[None]:
        from filelock import FileLock  # slow to import, and most commands never need it

        with errors_naming(self.folder, always=True):
            held = FileLock(self.folder / ".lock").acquire()
        with held:
            yield

    def _drafts(self) -> Path:
        with errors_naming(self.folder, always=True):
            (drafts := self.folder / ".drafts").mkdir(exist_ok=True)
        return drafts


def _copy_all_permissions(earlier: Path, draft: Path) -> None:
    for file in draft.iterdir():
        copy_permissions(earlier / file.name, file)
    copy_permissions(earlier, draft)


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
        return dict(json.loads(patiently(path.read_bytes)))
    except (ValueError, TypeError):
        raise QuicksetError(f"{path} is damaged.") from None
