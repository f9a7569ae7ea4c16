"""A folder of named entries, which any number of processes can share.

    workspace.json                      the format's version
    <kind>/<the name's key>/
        entry.json                      the name, the details, and the id as "version"
        <id>/                           the files

An entry's files are written elsewhere and moved in; it appears, or takes another's place, at the
moment that entry.json is replaced. Names that differ only in case are one name.
"""

import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from quickset.runtime.atomic import copy_permissions, errors_naming, flush, patiently
from quickset.runtime.drafts import draft_folder
from quickset.runtime.errors import ParameterError, QuicksetError, listing, suggestion
from quickset.workflow.claims import Claims, NameTakenError
from quickset.workflow.workspace.entry import (
    NOUNS,
    RECORD_FILE,
    Entry,
    Kind,
    UnknownNameError,
    read_entry,
    read_json,
    write_entry,
    write_json,
)
from quickset.workflow.workspace.names import (
    ID,
    check_name,
    is_id,
    is_valid_name,
    name_key,
    numbered_names,
)

FORMAT = 1
DEFAULT_FOLDER = "quickset-workspace"
MARKER_FILE = "workspace.json"


def default_folder() -> str:
    return os.environ.get("QUICKSET_WORKSPACE") or DEFAULT_FOLDER


def has_default_workspace() -> bool:
    return Path(default_folder(), MARKER_FILE).expanduser().is_file()


class Catalog:
    """Entries of every kind alike. Where a name picks one, so does `@` and its id."""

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
                    write_json(marker, {"format": FORMAT})
        if (found := read_json(marker).get("format")) != FORMAT:
            message = f"The workspace {chosen} has format {found!r}; this Quickset reads {FORMAT}."
            raise ParameterError(message, "workspace")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    def entries(self, kind: Kind) -> list[Entry]:
        """Newest first. A damaged entry is left out here, and raises when asked for by name."""
        found = []
        for record in self._kind_folder(kind).glob(f"*/{RECORD_FILE}"):
            with suppress(QuicksetError, FileNotFoundError):
                found.append(read_entry(kind, record.parent))
        return sorted(found, key=lambda entry: -entry.created)

    def names(self, kind: Kind) -> list[str]:
        return sorted(entry.name for entry in self.entries(kind))

    def has(self, kind: Kind, name: Any) -> bool:
        if is_id(name):
            return self.find(kind, name[1:]) is not None
        return is_valid_name(name) and (self._home(kind, name) / RECORD_FILE).is_file()

    def holds(self, entry: Entry) -> bool:
        """Whether it is this workspace's, and not a namesake from another."""
        return entry.folder.parents[1] == self._kind_folder(entry.kind)

    def find(self, kind: Kind, id: str) -> Entry | None:
        """The entry that has this id, unless it has been deleted or replaced."""
        for folder in self._kind_folder(kind).glob(f"*/{id}") if ID.fullmatch(id) else ():
            with suppress(FileNotFoundError):
                if (entry := read_entry(kind, folder.parent)).id == id:
                    return entry
        return None

    def entry(self, kind: Kind, name: str) -> Entry:
        if is_id(name):
            if (entry := self.find(kind, name[1:])) is not None:
                return entry
            message = f"The workspace has no {NOUNS[kind]} {name}: it was deleted or replaced."
            raise UnknownNameError(message, "name")
        try:
            return read_entry(kind, self._home(kind, name))
        except FileNotFoundError:
            known = self.names(kind)
            hint = suggestion(name, known) or (f" It has {listing(known)}." if known else "")
            message = f"The workspace has no {NOUNS[kind]} named {name!r}.{hint}"
            raise UnknownNameError(message, "name") from None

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

    def claim(
        self,
        claims: Claims,
        kind: Kind,
        name: str,
        overwrite: bool = False,
        option: str = "destination",
    ) -> None:
        """Keep other runs from a name that this one will take when its work is done."""
        shown = f"the {NOUNS[kind]} {name!r}"
        claims.take(self._drafts() / f"{kind}-{name_key(name)}", shown, option)
        if not overwrite:
            self.require_free(kind, name, option)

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
        name = check_name(name)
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
                write_entry(entry := Entry(kind, name, time.time(), details, home / draft.name))
                _remove_replaced(home, but=entry.folder)
        return entry

    def rename(self, kind: Kind, name: str, new_name: str) -> Entry:
        """It keeps its id, and so its links to and from other entries."""
        new_name = check_name(new_name)
        with Claims() as claims, self._lock():
            entry, home = self.entry(kind, name), self._home(kind, new_name)
            if new_name == entry.name:
                return entry
            if moves := home != entry.folder.parent:
                self.claim(claims, kind, entry.name, overwrite=True, option="name")
                self.claim(claims, kind, new_name, overwrite=True, option="name")
                if self.has(kind, new_name):
                    message = f"The workspace already has a {NOUNS[kind]} named {new_name!r}."
                    raise NameTakenError(f"{message} Choose another, or delete that one.", "name")
            entry = replace(entry, name=new_name, earlier_names=(*entry.earlier_names, entry.name))
            write_entry(entry)
            if moves:
                shutil.rmtree(home, ignore_errors=True)  # what a killed removal left
                patiently(lambda: entry.folder.parent.rename(home))
        return replace(entry, folder=home / entry.id)

    def amend(self, entry: Entry, changes: Mapping[str, Any]) -> Entry:
        """Change some details of an entry, unless another process has changed it meanwhile."""
        with self._lock():
            if self.find(entry.kind, entry.id) != entry:
                noun = NOUNS[entry.kind]
                raise QuicksetError(f"The {noun} {entry.name!r} has just changed. Try again.")
            write_entry(amended := replace(entry, details=entry.details | dict(changes)))
        return amended

    def remove(self, kind: Kind, name: str) -> None:
        with self._lock():
            is_named = not is_id(name) and self.has(kind, name)  # even if it is damaged
            home = self._home(kind, name) if is_named else self.entry(kind, name).folder.parent
            patiently((home / RECORD_FILE).unlink)
            shutil.rmtree(home, ignore_errors=True)

    def read(self, kind: Kind, name: str, file: str) -> bytes:
        """One of an entry's files, even while another process replaces the entry."""
        while True:
            folder = self.entry(kind, name).folder
            try:
                return (folder / Path(file).name).read_bytes()
            except FileNotFoundError:
                if self.entry(kind, name).folder == folder:
                    raise

    def _kind_folder(self, kind: Kind) -> Path:
        if kind not in NOUNS:
            raise ParameterError(f"kind must be one of {listing(list(NOUNS))}.", "kind")
        return self.folder / kind

    def _home(self, kind: Kind, name: str) -> Path:
        return self._kind_folder(kind) / name_key(check_name(name))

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


def _remove_replaced(home: Path, but: Path) -> None:
    for folder in home.iterdir():
        if folder != but and ID.fullmatch(folder.name):
            shutil.rmtree(folder, ignore_errors=True)
