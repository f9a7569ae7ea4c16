"""What the Java and C exports share: their tables, and the rendering of templates.

Names and levels travel inside the tables. Only `shown` puts a user's text into source code.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from quickset.data.frames.values import MISSING_TOKENS
from quickset.interop.exporters import rules
from quickset.interop.exporters.walk_tables import walk_tables
from quickset.model.forest import starts_of
from quickset.model.model import Model
from quickset.model.validation import validate

KINDS = ("number", "boolean", "datetime", "category")
COLUMNS_SHOWN, CHARACTERS_SHOWN = 50, 60


def texts_of(model: Model) -> list[str]:
    """Column names, the offset's and the exposure's name, class labels, then all levels."""
    offsets = rules.offset_columns(model)
    return [
        *model.schema.names,
        offsets.offset or "",
        offsets.exposure or "",
        *model.objective.class_names,
        *(level for column in model.schema.columns for level in column.levels),
    ]


def scorer_tables(model: Model) -> dict[str, np.ndarray]:
    """The walk's tables, and:

    columns  (columns, 4): kind, first level in `texts_of`, number of levels, codes_unseen.
    origins  (columns, 2): the upper and lower 32 bits, each exact as a float64.
    """
    validate(model)
    columns = model.schema.columns
    first_levels = starts_of([len(column.levels) for column in columns])[:-1]
    first_levels += len(columns) + 2 + len(model.objective.class_names)
    calibration, weights = model.calibration, model.label_weights
    return {
        **walk_tables(model),
        "columns": np.array(
            [
                (KINDS.index(column.kind), first, len(column.levels), column.codes_unseen)
                for column, first in zip(columns, first_levels, strict=True)
            ]
        ),
        "origins": np.array([divmod(int(column.origin), 2**32) for column in columns], float),
        "bias": model.bias,
        "knots": calibration.scores if calibration else np.empty(0),
        "calibrated": calibration.calibrated if calibration else np.empty(0),
        "label_weights": np.ones(model.objective.n_predictions) if weights is None else weights,
    }


def table_bytes(table: np.ndarray) -> bytes:
    """Little-endian float64 or int32."""
    return table.astype("<f8" if table.dtype.kind == "f" else "<i4", copy=False).tobytes()


def chunks(data: Sequence[Any], size: int) -> list[Any]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def shown(text: str) -> str:
    """Text for a comment: nothing in it can end the comment, or form an escape or a trigraph."""
    safe = re.sub(r"[^-\w .,:;()+=%#]", _code_point, text[:CHARACTERS_SHOWN], flags=re.ASCII)
    return f'"{safe}"' + "..." * (len(text) > CHARACTERS_SHOWN)


def _code_point(match: re.Match[str]) -> str:
    return f"[U+{ord(match[0]):04X}]"


def render(
    template: str, model: Model, edit: Callable[[str], str] | None = None, **values: Any
) -> str:
    """`edit` changes the text of each template before it is filled in."""
    import jinja2

    environment = _environment()
    if edit is not None:
        loader = environment.loader
        edited = jinja2.FunctionLoader(lambda name: edit(loader.get_source(environment, name)[0]))
        environment = environment.overlay(loader=edited, cache_size=0)
    return environment.get_template(template).render(
        model=model,
        link=model.objective.link,
        n_columns=len(model.schema),
        n_classes=len(model.objective.class_names),
        n_predictions=model.objective.n_predictions,
        offsets=rules.offset_columns(model),
        threshold=rules.decision_threshold(model),
        missing_tokens=MISSING_TOKENS,
        columns_shown=model.schema.columns[:COLUMNS_SHOWN],
        **values,
    )


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quickset.interop.exporters"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["shown"] = shown
    return environment
