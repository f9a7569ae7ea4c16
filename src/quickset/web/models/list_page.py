"""The Models page: one data set's models side by side, and then all models and leaderboards."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from quickset.objectives.metrics.registry import METRICS
from quickset.reports.evaluation import TRAINING
from quickset.reports.rendering.figures import differences_figure
from quickset.web.models.side_by_side import (
    HELD_OUT,
    Group,
    fair_data,
    groups_of,
    side_by_side,
    usual_data,
)
from quickset.web.rendering import page
from quickset.web.site import Site, TheSite
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.lineage import Lineage

router = APIRouter(include_in_schema=False)


def _by_score(group: Group, model: Entry) -> tuple[Any, ...]:
    """Only scores of one kind can be ranked, and those of training rows come after the others."""
    details = model.details
    value = details.get("metrics", {}).get(metric := details.get("main_metric", ""))
    rank = 0 if value is None else -value if METRICS[metric].higher_is_better else value
    flatters = details.get("rows") == TRAINING
    return group.data_name, group.response or "", value is None, flatters, metric, rank


ORDERS: dict[str, Callable[[Group, Entry], Any]] = {
    "name": lambda _, model: model.name.casefold(),
    "data": lambda group, _: group.data_name.casefold(),
    "predicts": lambda group, _: (group.response or "").casefold(),
    "score": _by_score,
    "rounds": lambda _, model: model.details["n_iterations"],
    "trained": lambda _, model: -model.created,
}


@router.get("/models")
def models(
    site: TheSite,
    model: str = "",
    data: str = "",
    rows: str = "",
    metric: str = "",
    sort: str = "trained",
    down: bool = False,
) -> Response:
    """`model` or `data`, an id, says whose models to compare, and `rows` on which."""
    lineage = Lineage(site.workspace)
    groups = groups_of(lineage)
    listed = [(group, entry) for group in groups for entry in group.models]
    wanted = [(g, e) for g, e in listed if e.id == model or (g.data and g.data.id == data)]
    compared = _compared(site, lineage, *(wanted or listed)[0], rows, metric) if listed else {}
    order = ORDERS.get(sort, ORDERS["trained"])
    return page(
        "models/models.html",
        groups=groups,
        listed=sorted(listed, key=lambda pair: order(*pair), reverse=down),
        query={"model": model, "data": data, "rows": rows, "metric": metric},
        sort=sort,
        down=down,
        grids=list(lineage.entries("grids").values()),
        **compared,
    )


def _compared(
    site: Site, lineage: Lineage, group: Group, first: Entry, rows: str, metric: str
) -> dict[str, Any]:
    fair, usual = fair_data(group, lineage), usual_data(group, lineage)
    rows = rows or (usual.id if usual else HELD_OUT)
    judged_on = next((entry for entry in fair if entry.id == rows), None)
    entries = [first, *(entry for entry in group.models if entry is not first)]
    found = side_by_side(site, entries, judged_on, metric or None) if entries[1:] else None
    shown = {"group": group, "first": first, "fair": fair, "judged_on": judged_on, "found": found}
    if found is None or (comparison := found.comparison) is None:
        return shown
    label = METRICS[comparison.metric].label
    return shown | {
        "figure": differences_figure(comparison.differences, comparison.best, label),
        "python": _python(site, comparison.models["model"], judged_on, comparison.metric),
    }


def _python(site: Site, names: list[str], data: Entry | None, metric: str) -> str:
    rows = f", workspace.entry('data', {data.name!r})" if data else ""
    return (
        f"import quickset\n\nworkspace = quickset.Workspace({str(site.workspace.folder)!r})\n"
        f"models = [workspace.entry('models', name) for name in {names!r}]\n"
        f"result = quickset.compare(models{rows}, metric={metric!r})"
    )
