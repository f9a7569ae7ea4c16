"""What the Java and C exports share: their tables, and the rendering of templates.

Names and levels travel inside the tables. Only `shown` puts a user's text into source code.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from quickset.explain.players import CANCELLING
from quickset.interop.exporters import rules
from quickset.interop.exporters.schema_tables import (
    MATCHING_FIELDS,
    SPELLING_FIELDS,
    Texts,
    schema_tables,
)
from quickset.interop.exporters.walk_tables import walk_tables
from quickset.model.derived import TextScore
from quickset.model.derived.formulas import OPERATIONS, formula_tables
from quickset.model.derived.text import MOST_BYTES
from quickset.model.forest import starts_of
from quickset.model.model import Model
from quickset.model.validation import validate

COLUMNS_SHOWN, CHARACTERS_SHOWN = 50, 60
BLANKS = [code for code in range(0x3001) if chr(code).isspace()]  # what `str.strip` removes
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"


def scorer_tables(model: Model) -> tuple[dict[str, np.ndarray], Texts]:
    validate(model)
    calibration, weights = model.calibration, model.label_weights
    reading, texts = schema_tables(model)
    return {
        **walk_tables(model),
        **derived_tables(model),
        **reading,
        **{f"curve_{name}": values for name, values in model.learnt.items() if _curve(model)},
        "bias": model.bias,
        "knots": calibration.scores if calibration else np.empty(0),
        "calibrated": calibration.calibrated if calibration else np.empty(0),
        "label_weights": np.ones(model.objective.n_predictions) if weights is None else weights,
    }, texts


def _curve(model: Model) -> str | None:
    """The kind of survival curve. An imported model, or one cut short, has learnt none."""
    return getattr(model.objective, "curve", None) if model.learnt else None


def derived_tables(model: Model) -> dict[str, np.ndarray]:
    """The tables of `formulas`, and for each text score: its column, first weight and mask."""
    texts = _text_scores(model)
    sizes = [len(each.weights) for each in texts]
    described = zip(texts, starts_of(sizes), strict=False)
    return {f"formula_{name}": table for name, table in formula_tables(model.derived).items()} | {
        "text_scores": np.array([(*t.inputs, at, len(t.weights) - 1) for t, at in described], int),
        "gram_weights": np.concatenate([np.zeros(0, int), *(each.weights for each in texts)]),
    }


def _text_scores(model: Model) -> list[TextScore]:
    return [each for each in model.derived if isinstance(each, TextScore)]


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
        curve=_curve(model),
        n_columns=len(model.schema),
        n_text_scores=len(_text_scores(model)),
        operations=OPERATIONS,
        most_text_bytes=MOST_BYTES,
        cancelling=CANCELLING,
        n_classes=len(model.objective.class_names),
        n_labels=len(model.objective.class_names) + len(model.target_names),
        n_predictions=model.objective.n_predictions,
        offsets=rules.offset_columns(model),
        threshold=rules.decision_threshold(model),
        matching_fields=MATCHING_FIELDS,
        spelling_fields=SPELLING_FIELDS,
        blanks=BLANKS,
        month_names=MONTH_NAMES,
        day_names=DAY_NAMES,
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
    environment.filters["utf8_literal"] = _utf8_literal
    return environment


def _utf8_literal(code: int) -> str:
    return '"' + "".join(f"\\{byte:o}" for byte in chr(code).encode()) + '"'
