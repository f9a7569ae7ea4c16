"""The API's answer to what would be lost with a data set, a model or a grid."""

from typing import Any

from fastapi import APIRouter

from quickset.runtime.errors import listing
from quickset.web.site import TheSite
from quickset.workflow.workspace.entry import Kind
from quickset.workflow.workspace.lineage import Lineage, loss_warning

router = APIRouter(prefix="/api", tags=["Links"])


@router.get("/{kind}/{name}/users")
def list_users(site: TheSite, kind: Kind, name: str) -> dict[str, Any]:
    """The models, grids and unfinished jobs that use an entry of data, models or grids, and a
    warning to heed before deleting or replacing it."""
    entry = site.workspace.entry(kind, name)
    entries, jobs = Lineage(site.workspace).users(entry), site.jobs.waiting_for(entry)
    users = [{"kind": each.kind, "id": each.id, "name": each.name} for each in entries]
    users += [{"kind": "jobs", "id": job.id, "name": job.title} for job in jobs]
    warnings = [loss_warning(entries)]
    if jobs:
        warnings.append(f"Unfinished jobs need it: {listing([job.title for job in jobs])}.")
    return {"users": users, "warning": " ".join(filter(None, warnings)) or None}
