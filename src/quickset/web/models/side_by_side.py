"""The models of one data set and response, judged on the same rows by `quickset.compare`."""

from dataclasses import dataclass, field
from typing import Any

from quickset.data.names import find_columns
from quickset.model.model import Model
from quickset.reports.comparison import Comparison, common_metrics
from quickset.reports.evaluation import TRAINING
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.web.site import Site
from quickset.web.warning_notes import warnings_as_notes, without_folders
from quickset.workflow.references import source_of
from quickset.workflow.review.comparing import compare_held_out, compare_on
from quickset.workflow.review.held_out import HeldOut, shared_places
from quickset.workflow.scoring.api import Scoring
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.lineage import Lineage

MOST_COMPARED = 30
HELD_OUT = "held-out"  # in place of a data set's id


@dataclass
class Group:
    """Models that predict the same from the same data, newest first."""

    data_name: str
    data: Entry | None  # if it is in the workspace
    response: str | None
    task: str
    models: list[Entry] = field(default_factory=list)


@dataclass(frozen=True)
class SideBySide:
    """`left_out` has the reason, by name, for each model that is not in the `comparison`."""

    comparison: Comparison | None
    metrics: list[str]
    left_out: dict[str, str]
    settings: dict[str, dict[str, Any]]  # by model, those in which the compared ones differ
    error: str | None = None


def groups_of(lineage: Lineage) -> list[Group]:
    groups: dict[Any, Group] = {}
    for model in lineage.entries("models").values():
        details, trace = model.details, lineage.sources(model).get("data")
        name = trace.name if trace else str(details.get("data") or "other data")
        if trace is None and "data" in details.get("objects", ()):
            name = "a frame in Python"
        key = trace.record()["id"] if trace else None, name, details["response"], details["task"]
        group = Group(name, trace.entry if trace else None, *key[2:])
        groups.setdefault(key, group).models.append(model)
    return list(groups.values())


def fair_data(group: Group, lineage: Lineage) -> list[Entry]:
    """The data sets that have the response, and are not what any of the models learnt from."""
    learnt, waiting = set[str | None](), list(group.models)
    while waiting:
        sources = lineage.sources(waiting.pop())
        if (data := sources.get("data")) and data.entry:
            learnt |= {data.entry.id, data.entry.details.get("digest", data.entry.id)}
        if (checkpoint := sources.get("checkpoint")) and checkpoint.entry:
            waiting.append(checkpoint.entry)
    return [
        entry
        for entry in lineage.entries("data").values()
        if not {entry.id, entry.details.get("digest")} & learnt
        and any(column["name"] == group.response for column in entry.details["columns"])
    ]


def usual_data(group: Group, lineage: Lineage) -> Entry | None:
    """The validation data of the newest model that has any."""
    traces = (lineage.sources(model).get("validation") for model in group.models)
    return next((trace.entry for trace in traces if trace and trace.entry), None)


def side_by_side(
    site: Site, entries: list[Entry], data: Entry | None, metric: str | None
) -> SideBySide:
    """Of those that can be compared with the first, on `data` or else on their held-out rows."""
    key = [each.name + each.id for each in entries], data and data.link, metric
    return site.remembered(entries[0], repr(key), lambda: _compared(site, entries, data, metric))


def _compared(
    site: Site, entries: list[Entry], data: Entry | None, metric: str | None
) -> SideBySide:
    models: dict[str, Model] = {}
    held: dict[str, HeldOut] = {}
    left_out = {}
    for entry in entries:
        try:
            if len(models) == MOST_COMPARED:
                raise ParameterError(f"Only {MOST_COMPARED} are compared at a time.")
            model = site.workspace.raw_model(entry.reference)
            common_metrics(models | {entry.name: model})
            if data is None:
                held[entry.name] = _held_out(entry, list(held.values()))
            else:
                _check_columns(model, data)
            models[entry.name] = model
        except QuicksetError as reason:
            left_out[entry.name] = str(reason)
    if len(models) < 2:
        return SideBySide(None, [], left_out, {})
    metrics, folder = common_metrics(models), site.workspace.folder
    metric = metric if metric in metrics else None
    try:
        with warnings_as_notes(folder):  # about the data, whose own page has them
            found = (
                compare_held_out(models, held, metric)
                if data is None
                else compare_on(models, source_of(data, {}), metric=metric)
            )
    except QuicksetError as error:
        return SideBySide(None, metrics, left_out, {}, without_folders(str(error), folder))
    return SideBySide(
        found, metrics, left_out, _differing([e for e in entries if e.name in models])
    )


def _held_out(entry: Entry, others: list[HeldOut]) -> HeldOut:
    if (rows := HeldOut.read(entry.folder)) is None:
        if entry.details.get("rows") == TRAINING:
            raise ParameterError("It held no rows out, so its own score flatters it.")
        raise ParameterError("Its held-out predictions were not kept.")
    if others and not (rows.shares_rows_with(others[0]) and _keeps_enough(rows, others)):
        raise ParameterError("It held out other rows.")
    return rows


def _keeps_enough(rows: HeldOut, others: list[HeldOut]) -> bool:
    """Holdouts of many seeds have few rows in common, and must not spoil it for the rest."""
    smallest = min(len(each.places) for each in (rows, *others))
    return 10 * len(shared_places([rows, *others])) >= smallest


def _check_columns(model: Model, data: Entry) -> None:
    if model.schema.named:
        optional = Scoring(model).optional
        names = [column["name"] for column in data.details["columns"]]
        find_columns(names, [name for name in model.schema.names if name not in optional])


def _differing(entries: list[Entry]) -> dict[str, dict[str, Any]]:
    given = {entry.name: entry.details.get("arguments", {}) for entry in entries}
    first = given[entries[0].name]
    names = {k for each in given.values() for k in each | first if each.get(k) != first.get(k)}
    return {name: {k: v for k, v in each.items() if k in names} for name, each in given.items()}
