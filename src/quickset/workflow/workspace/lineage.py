"""What each model and grid came from, and what has since become of that.

A run records a link to its data, its validation rows and its checkpoint, and a grid one to each
model that it kept. Release 0.1.0 recorded only names. Such a name stands for the entry that had it
at the time, which is any that was created under it before the record was.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

from quickset.runtime.errors import QuicksetError, listing
from quickset.workflow.workspace.catalog import Catalog
from quickset.workflow.workspace.entry import NOUNS, Entry, Kind, Link
from quickset.workflow.workspace.names import is_valid_name, name_key

SOURCE_KINDS: dict[str, Kind] = {"data": "data", "validation": "data", "checkpoint": "models"}
State = Literal["same", "reread", "replaced", "deleted"]


@dataclass(frozen=True)
class Trace:
    """Where a link leads today. `entry` is None if it was replaced or deleted."""

    kind: Kind
    link: Link
    entry: Entry | None
    state: State

    @property
    def name(self) -> str:
        """Its name now, or else the one that it had."""
        return self.link["name"] if self.entry is None else self.entry.name

    @property
    def label(self) -> str:
        return f"{self.name} ({self.state})" if self.entry is None else self.name

    @property
    def change(self) -> str | None:
        """A sentence, unless it is as it was."""
        subject = f"The {NOUNS[self.kind]} {self.name!r}"
        if self.state == "reread" and self.entry is not None:
            changes = _reading_changes(
                self.link["read_options"], self.entry.details["read_options"]
            )
            return f"{subject} is now read differently: {'; '.join(changes)}."
        return {
            "replaced": f"{subject} is gone, and another has its name.",
            "deleted": f"{subject} has been deleted.",
        }.get(self.state)

    def record(self) -> dict[str, Any]:
        """As JSON values."""
        id = self.link.get("id") if self.entry is None else self.entry.id
        return {"id": id, "name": self.name, "state": self.state, "change": self.change}


def link_by_name(name: str, recorded: float) -> Link:
    """For a record of 0.1.0, which was written at that time."""
    return {"name": name, "recorded": recorded}


class Lineage:
    """It remembers what it has read, so make one for each page or command."""

    def __init__(self, workspace: Catalog) -> None:
        self.workspace = workspace
        self._by_id: dict[Kind, dict[str, Entry]] = {}
        self._named = cache(partial(_entry_if_any, workspace))

    def entries(self, kind: Kind) -> dict[str, Entry]:
        """By id, newest first."""
        if kind not in self._by_id:
            self._by_id[kind] = {entry.id: entry for entry in self.workspace.entries(kind)}
        return self._by_id[kind]

    def trace(self, kind: Kind, link: Link) -> Trace:
        """The very same bytes, added again under the same name, stand in for a data set."""
        entry = self._named(kind, link["name"])
        if entry is None or entry.id != link.get("id"):
            entries = self.entries(kind)
            entry = entries.get(link.get("id", ""))
            entry = entry or next((each for each in entries.values() if _fits(link, each)), None)
        if entry is None:
            is_replaced = self.workspace.has(kind, link["name"])
            return Trace(kind, link, None, "replaced" if is_replaced else "deleted")
        now = entry.details.get("read_options", {})
        is_reread = _reading_changes(link.get("read_options", now), now)
        return Trace(kind, link, entry, "reread" if is_reread else "same")

    def sources(self, entry: Entry) -> dict[str, Trace]:
        """By "data", "validation" and "checkpoint", those that were in the workspace."""
        links = {role: link for role, link in _source_links(entry).items() if "name" in link}
        traces = {role: self.trace(SOURCE_KINDS[role], link) for role, link in links.items()}
        return {role: trace for role, trace in traces.items() if not _was_file(trace)}

    def candidates(self, grid: Entry) -> list[dict[str, Any]]:
        """Its candidates' records, with `name` and `model_id` as they are today, or None."""
        records = []
        for record in grid.details["candidates"]:
            trace = self.kept_model(grid, record)
            model = trace.entry if trace else None
            records.append(record | {"name": model and model.name, "model_id": model and model.id})
        return records

    def kept_model(self, grid: Entry, candidate: dict[str, Any]) -> Trace | None:
        """Of one of the grid's recorded candidates, if a model was kept."""
        if (name := candidate["name"]) is None:
            return None
        if (id := candidate.get("model_id")) is None:
            return self.trace("models", link_by_name(name, grid.created))
        return self.trace("models", {"id": id, "name": name})

    def kept_models(self, grid: Entry) -> list[Trace]:
        traces = (self.kept_model(grid, each) for each in grid.details.get("candidates", ()))
        return [trace for trace in traces if trace is not None]

    def grid_of(self, model: Entry) -> Entry | None:
        """The grid that kept it."""
        grids = self.entries("grids").values()
        return next((grid for grid in grids if _leads_to(self.kept_models(grid), model)), None)

    def users(self, entry: Entry) -> list[Entry]:
        """The models, and then the grids, that link to it."""
        return [
            user
            for user in (*self.entries("models").values(), *self.entries("grids").values())
            if _leads_to([*self.sources(user).values(), *self.kept_models(user)], entry)
        ]


def loss_warning(users: list[Entry]) -> str | None:
    """What deleting or replacing an entry means for those that link to it."""
    kinds = [
        f"the {NOUNS[kind]}{'s' * (len(names) > 1)} {listing(names)}"
        for kind in NOUNS
        if (names := [user.name for user in users if user.kind == kind])
    ]
    return f"Linked to it, and kept without it: {' and '.join(kinds)}." if kinds else None


def _entry_if_any(workspace: Catalog, kind: Kind, name: str) -> Entry | None:
    with suppress(QuicksetError):
        return workspace.entry(kind, name) if workspace.has(kind, name) else None
    return None


def _leads_to(traces: list[Trace], entry: Entry) -> bool:
    return any(trace.entry is not None and trace.entry.id == entry.id for trace in traces)


def _source_links(entry: Entry) -> dict[str, Link]:
    details = entry.details
    if "sources" in details:
        return details["sources"]
    given = details.get("arguments", {}) | {"data": details.get("data")}
    objects = objects_given(entry)
    names = {x: given[x] for x in SOURCE_KINDS if x not in objects and is_valid_name(given.get(x))}
    # A model that was continued in place is not its own checkpoint.
    return {role: link_by_name(name, entry.created - 1e-6) for role, name in names.items()}


def objects_given(entry: Entry) -> list[str]:
    """The options for which Python gave what no record can hold, such as a frame or a function."""
    details = entry.details
    if "objects" in details:
        return details["objects"]
    given = details.get("arguments", {}) | {"data": details.get("data")}
    # 0.1.0 put the option's own name in its place, and wrote that without quotes.
    return [x for x, value in given.items() if value == x and repr(x) not in details["python_line"]]


def _was_file(trace: Trace) -> bool:
    """0.1.0 recorded a file such as rows.csv just as it did a name."""
    return trace.entry is None and "recorded" in trace.link and "." in trace.name


def _fits(link: Link, entry: Entry) -> bool:
    if name_key(entry.first_name) != name_key(link["name"]):
        return False
    if "recorded" in link:
        return entry.created <= link["recorded"]
    return "digest" in link and link["digest"] == entry.details.get("digest")


def _reading_changes(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def settings(options: dict[str, Any]) -> dict[str, str]:
        types = (each.rpartition("=") for each in options.get("types", ()))
        others = {name: repr(value) for name, value in options.items() if name != "types"}
        return {f"the type of {column!r}": kind for column, _, kind in types} | others

    before, after = settings(then), settings(now)
    return [
        f"{name} was {before.get(name, 'automatic')}, and is {after.get(name, 'automatic')}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]
