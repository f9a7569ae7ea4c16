"""Whether the default fit grows one tree a round for all outputs, or one for each.

Classes always gain by sharing. Targets do if they depend on the same columns, which a trial tells.
"""

from quickset.training.parameters import AUTO
from quickset.training.session import Session

MOST_UNSHARED_TARGETS = 32  # beyond this, a tree for each is too slow to try


def shares_trees(session: Session) -> bool:
    """Before any trial."""
    settings, objective, checkpoint = (
        session.settings,
        session.objective,
        session.control.checkpoint,
    )
    if settings.shared_trees != AUTO:
        return bool(settings.shared_trees)
    if not objective.target_names:
        return objective.outputs_compete
    return settings.monotonic_cst is None and (
        checkpoint is None or checkpoint.forest.leaf_width > 1
    )


def tries_unshared(session: Session) -> bool:
    is_open = session.settings.shared_trees == AUTO and session.control.checkpoint is None
    count = len(session.objective.target_names)
    return is_open and 0 < count <= MOST_UNSHARED_TARGETS and shares_trees(session)
