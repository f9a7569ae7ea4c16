"""The API's comparison of models."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from quickset.web.site import TheSite
from quickset.web.warning_notes import warnings_as_notes
from quickset.workflow.review.comparing import compare

router = APIRouter(prefix="/api", tags=["Models"])


class ModelsToCompare(BaseModel):
    model_config = ConfigDict(extra="forbid")

    models: list[str] = Field(description="Two or more names.")
    data: str | None = Field(
        None, description="A data set; by default, the rows that all held out."
    )
    metric: str | None = Field(None, description="Such as auc; by default, the models' loss.")


@router.post("/compare")
def compare_models(site: TheSite, given: ModelsToCompare) -> Response:
    """Judge models on the same rows, as quickset.compare does."""
    workspace = site.workspace
    models = [workspace.entry("models", name) for name in dict.fromkeys(given.models)]
    data = None if given.data is None else workspace.entry("data", given.data)
    with warnings_as_notes(workspace.folder):
        found = compare(models, data, metric=given.metric)
    return Response(found.to_json(), media_type="application/json")
