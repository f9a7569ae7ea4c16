"""The training form's page: blank, or filled in from a job, a model to continue or a candidate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from starlette.responses import RedirectResponse, Response

from quickset.runtime.errors import ParameterError, listing
from quickset.training.parameters import PARAMETERS
from quickset.web.forms import inherited_texts, model_form, values_from
from quickset.web.rendering import page
from quickset.web.site import Site, TheSite
from quickset.workflow.command_lines import filled_in
from quickset.workflow.grid.api import judged_as_in_grid
from quickset.workflow.option_text import grid_values, text_of
from quickset.workflow.options import GRID_ONLY, READ_OPTIONS, ROLE_OPTIONS
from quickset.workflow.workspace.entry import Entry, UnknownNameError
from quickset.workflow.workspace.lineage import SOURCE_KINDS, Lineage, Trace

router = APIRouter(prefix="/train", include_in_schema=False)
MORE_ROUNDS = 50
SHOWN_VALUES = 8
# A longer model inherits its parameters, and folds cannot judge it.
CONTINUED = {*ROLE_OPTIONS, "other_responses", "ignored_columns", "report_by"} - {"fold_column"}
CONTINUED |= {"data", "validation", "holdout_fraction"}
NO_ENTRY = "@" + "0" * 12


@dataclass
class Filling:
    """What the form starts with. `notes` and `problems` are by field, and `labels` by value."""

    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    def follow(self, sources: Mapping[str, Trace]) -> None:
        """Turn the names of then into those of today. What is gone stays chosen, and is refused,
        so that neither a namesake nor nothing takes its place unasked."""
        for place, role in enumerate(SOURCE_KINDS):
            trace = sources.get(role)
            if self.values.get(role) is None:
                continue
            if trace is not None and trace.entry is not None:
                self.values[role], self.notes[role] = trace.name, trace.change or ""
                continue
            gone = f"{NO_ENTRY[:-1]}{place}"
            self.values[role] = gone
            self.labels[gone] = trace.label if trace else "not in the workspace"
            why = trace.change if trace else "These rows were not a data set of this workspace."
            self.problems[role] = f"{why} Choose what to use instead."


@router.get("")
def train_form(
    site: TheSite,
    data: str = "",
    job: str = "",
    checkpoint: str = "",
    grid: str = "",
    rank: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    workspace, filling, inherited = site.workspace, Filling(), {}
    if job:
        filling = _from_job(site, job)
    elif checkpoint:
        filling = _to_continue(site, workspace.entry("models", checkpoint))
    elif grid:
        filling = _from_candidate(site, workspace.entry("grids", grid), rank)
    sets, values = workspace.entries("data"), filling.values
    if data:
        values["data"] = workspace.entry("data", data).name
        filling.problems.pop("data", None)
        filling.notes.pop("data", None)
    elif not (job or checkpoint or grid):
        if not sets:
            return RedirectResponse("/data")
        values["data"] = sets[0].name
    entry = next((each for each in sets if each.name == values.get("data")), None)
    if workspace.has("models", values.get("checkpoint")):
        inherited = inherited_texts(site.model(workspace.entry("models", values["checkpoint"])))
    names = {
        "column": [column["name"] for column in entry.details["columns"]] if entry else [],
        "table": [each.name for each in sets],
        "model": workspace.names("models"),
    }
    common, rest = model_form(values, names, inherited, filling.notes, filling.labels)
    continued = values["checkpoint"] if checkpoint and not job else None
    shown = {"entry": entry, "problems": filling.problems, "continued": continued}
    return page("train.html", common=common, rest=rest, **shown)


def _from_job(site: Site, job_id: str) -> Filling:
    job = site.jobs.get(job_id)
    filling = Filling({"data": job.data} | job.options)
    if job.status.state == "failed" and job.status.error:
        filling.problems[job.status.error_field or ""] = job.status.error
    filling.follow(site.jobs.sources(job_id))
    return filling


def _to_continue(site: Site, model: Entry) -> Filling:
    details = model.details
    given = {"response": details["response"], "data": details.get("data")}
    given |= details.get("arguments", {})
    filling = Filling({name: value for name, value in given.items() if name in CONTINUED})
    if fold_column := given.get("fold_column"):  # which a model of 0.1.0 does not record
        filling.values["ignored_columns"] = [*given.get("ignored_columns", ()), fold_column]
    filling.follow(Lineage(site.workspace).sources(model))
    filling.values |= {"checkpoint": model.name, "n_estimators": MORE_ROUNDS}
    return filling


def _from_candidate(site: Site, grid: Entry, rank: int) -> Filling:
    details = grid.details
    if rank > len(details["candidates"]):
        raise UnknownNameError(f"The grid {grid.name!r} has no candidate of rank {rank:,}.")
    candidate = details["candidates"][rank - 1]
    given = {k: v for k, v in details["arguments"].items() if k not in GRID_ONLY}
    arguments = judged_as_in_grid(given) | candidate["params"]
    filling = Filling({"data": details["data"]} | values_from(arguments))
    filling.follow(Lineage(site.workspace).sources(grid))
    if len(candidate["fold_metrics"]) == 1:
        filling.notes["n_folds"] = "The leaderboard's scores are of the last fold alone."
    if reading := [name for name in given if name in READ_OPTIONS]:
        note = f"The grid read it with its own {listing(reading)}. Set the same on the data set."
        filling.notes["data"] = f"{filling.notes.get('data', '')} {note}".strip()
    return filling


@router.post("/lists")
def lists_as_read(fields: Annotated[dict[str, Any], Body()]) -> dict[str, Any]:
    """How each list in the form is read, as it is typed, and what they come to."""
    readings, sizes = {}, []
    for name in filled_in(fields).keys() & PARAMETERS.keys():
        parameter, text = PARAMETERS[name], str(fields[name]).strip()
        try:
            values = grid_values(parameter, text)
        except ParameterError as error:
            is_typed = any(sign in text for sign in ",:") and not text.endswith((",", ":"))
            readings[name] = str(error) * is_typed
            continue
        sizes.append(len(values))
        texts = [text_of(parameter, value) for value in values]
        if len(texts) > SHOWN_VALUES:
            texts[SHOWN_VALUES - 1 : -1] = ["…"]
        if len(values) > 1:
            readings[name] = f"Read as {len(values):,} values to try: {' · '.join(texts)}"
        elif isinstance(values[0], list | dict):
            readings[name] = f"Read as one value: {texts[0]}"
    size = math.prod(sizes)
    return {"readings": readings, "summary": f"A grid of {size:,} combinations." * (size > 1)}
