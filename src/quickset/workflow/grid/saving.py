"""Keeping a grid's results: its best models and its leaderboard."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from quickset.runtime.errors import QuicksetError
from quickset.workflow.claims import Claims
from quickset.workflow.leaderboard import Candidate, Leaderboard
from quickset.workflow.request import Request
from quickset.workflow.train.run import Run
from quickset.workflow.train.saving import Destination, claim_destination, deliver
from quickset.workflow.workspace.entry import Entry, UnknownNameError
from quickset.workflow.workspace.lineage import Lineage
from quickset.workflow.workspace.names import LONGEST_NAME, name_from, name_key
from quickset.workflow.workspace.store import Workspace

NO_MODEL = "No model was trained."


def claim_grid(request: Request, claims: Claims) -> Destination:
    """The leaderboard takes the same name as its best model."""
    where = claim_destination(request, claims)
    if where.workspace and where.name:
        where.workspace.claim(claims, "grids", where.name, where.overwrite)
    return where


def keep_best(
    board: Leaderboard, where: Destination, request: Request, train: Callable[[Candidate], Run]
) -> None:
    """The best model goes to the file; the leaderboard and the best few go to the workspace."""
    workspace = where.workspace
    name = where.name or name_from(f"{request.options.response}-grid")
    n_stored = 0 if workspace is None else request.options.keep_models
    wanted = [] if board.was_stopped else board[: max(n_stored, where.path is not None)]
    replaces = where.overwrite and where.name is not None
    earlier = _models_of(workspace, name) if workspace is not None and replaces else {}
    with Claims() as claims:
        if workspace is not None and where.name is None:
            name = workspace.claim_free(claims, "grids", name)
        try:
            for rank, candidate in enumerate((each for each in wanted if each.error is None), 1):
                candidate.run = run = train(candidate)
                if rank == 1 and where.path is not None:
                    deliver(run, replace(where, workspace=None, name=None))
                if workspace is not None and rank <= n_stored:
                    own = name if rank == 1 else f"{name[: LONGEST_NAME - 11]}-rank{rank}"
                    overwrite = replaces and (rank == 1 or name_key(own) in earlier)
                    if not overwrite and (rank > 1 or where.name is None):
                        own = workspace.claim_free(claims, "models", own)
                    deliver(run, Destination(None, workspace, own, overwrite), {"grid": name})
                candidate.name, candidate.model_id = run.name, run.id
        except KeyboardInterrupt:
            board.was_stopped = True
            board.notes.append("The grid was stopped while it trained its best candidates.")
        is_wanted = n_stored or where.path is not None
        if is_wanted and board.was_stopped and "run" not in vars(board.best):
            board.notes.append(NO_MODEL)
        if workspace is not None:
            _store(board, workspace, name, request, replaces)
    if workspace is not None and not board.was_stopped:
        for stale in earlier.values():
            with suppress(UnknownNameError):
                workspace.remove("models", stale.reference)


def _models_of(workspace: Workspace, grid: str) -> dict[str, Entry]:
    """By the key of its name, each model that goes when this grid is replaced.

    One that has been renamed is wanted for its own sake, and stays.
    """
    try:
        kept = Lineage(workspace).kept_models(workspace.entry("grids", grid))
    except QuicksetError:  # there is none, or it is damaged
        return {}
    models = (trace.entry for trace in kept if trace.entry and not trace.entry.earlier_names)
    return {name_key(model.name): model for model in models}


def _store(
    board: Leaderboard, workspace: Workspace, name: str, request: Request, replaces: bool
) -> None:
    """A stopped grid is kept under another name, which leaves its own free for the resumed one."""
    details = board.record() | request.record()
    name = f"{name[: LONGEST_NAME - 8]}-stopped" if board.was_stopped else name
    overwrite = replaces and not board.was_stopped
    entry = workspace.add("grids", name, lambda _: details, overwrite=overwrite, rename=True)
    board.name, board.id = entry.name, entry.id
