"""Scoring an uploaded file, and its drift: what the Score page and the API share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from quickset.data.read_options import ReadOptions
from quickset.reports.report import Drift
from quickset.web.data.uploads import name_of
from quickset.web.site import Site
from quickset.web.submission import listed
from quickset.web.warning_notes import warnings_as_notes
from quickset.workflow.references import Source, source_of
from quickset.workflow.review.drifting import drift_on
from quickset.workflow.scoring.api import Scoring
from quickset.workflow.workspace.entry import Entry

SCORING = {
    "keep": "Columns to copy beside the predictions, such as an identifier: a comma list.",
    "reasons": "How many of the columns that most raise each row's score to add.",
    "towards": "What the reasons explain: a class or target, predicted, higher or lower.",
    "interval": "The coverage of a prediction interval, such as 0.9.",
    "offset": "A column, or one number for all rows; by default the column used in training.",
    "exposure": "A column, or one number for all rows; 1 gives the rate.",
}

_BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)


class ScoringFields(BaseModel):
    """As a form sends them."""

    keep: str = Field("", description=SCORING["keep"])
    reasons: Annotated[int | None, _BLANK_IS_NONE] = Field(
        None, ge=0, description=SCORING["reasons"]
    )
    towards: Annotated[str | None, _BLANK_IS_NONE] = Field(None, description=SCORING["towards"])
    interval: Annotated[float | None, _BLANK_IS_NONE] = Field(None, description=SCORING["interval"])
    offset: Annotated[str | None, _BLANK_IS_NONE] = Field(None, description=SCORING["offset"])
    exposure: Annotated[str | None, _BLANK_IS_NONE] = Field(None, description=SCORING["exposure"])


@dataclass(frozen=True)
class Scored:
    scoring: Scoring  # with its counts of rows and unseen levels
    n_guarded: int  # cells that were kept from running as formulas
    notes: list[str]


def score_file(
    site: Site, entry: Entry, fields: ScoringFields, rows: Source, target: Path
) -> Scored:
    given: dict[str, Any] = fields.model_dump(include=set(SCORING) - {"keep"}, exclude_none=True)
    scoring = Scoring(site.model(entry), listed(fields.keep, "keep"), **given)
    with warnings_as_notes(site.workspace.folder) as notes:
        written = scoring.write(rows, target)
    return Scored(scoring, written.n_guarded, notes)


def drift_of(site: Site, entry: Entry, path: Path, options: ReadOptions) -> Drift:
    """A model that has no record of its training rows is measured against its data set."""
    model, reference = site.model(entry), None
    if model.profile is None:
        trace = site.workspace.sources("models", entry.reference).get("data")
        reference = source_of(trace.entry, {}) if trace and trace.state == "same" else None
    with warnings_as_notes(site.workspace.folder):  # which scoring has given
        return drift_on(model, Source(path, options), reference, None).naming({"model": entry.name})


def scores_name(path: Path) -> str:
    return f"{name_of(path)}-scores.csv"
