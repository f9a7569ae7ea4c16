"""A schema as the tables by which the Java and C scorers read raw values.

A row's fields are its columns, then its offset and its exposure. The tables point into one list of
texts, which begins with the fields' names, the classes or targets, and the predictions' names.

    columns    (columns, 4): kind, first level, number of levels, codes_unseen.
    origins    (columns, 2): the upper and lower 32 bits, each exact as a float64.
    matching   (columns, MATCHING_FIELDS): where a category's aliases and `rare_hashes` lie.
    alias_codes  For each alias, its level's code, or -1 if it means missing.
    spellings  (distinct spellings, SPELLING_FIELDS), and spelling_of (fields): each one's row.
"""

import unicodedata
from collections.abc import Iterable

import numpy as np

from quickset.data.frames.spelling import Spelling
from quickset.data.names import distinct_names
from quickset.data.schema import Column
from quickset.interop.exporters import rules
from quickset.model.model import Model

KINDS = ("number", "boolean", "datetime", "category")
MATCHING_FIELDS = (
    "FIRST_ALIAS", "N_ALIASES", "FIRST_ALIAS_CODE", "FIRST_RARE", "N_RARE", "RARE_MASK",
)  # fmt: skip
SPELLING_FIELDS = (
    "FIRST_TOKEN", "N_TOKENS", "FIRST_SENTINEL", "N_SENTINELS", "DECIMAL", "IS_CLOCK", "FIRST_YEAR",
    "HAS_FORMAT", "UNIT", "DATE_ORDER", "DAY_FORMAT",
)  # fmt: skip


class Texts(list[str]):
    """`searched` are the runs, as (first, count), in which a scorer looks a text up."""

    def __init__(self) -> None:
        self.searched: list[tuple[int, int]] = []

    def add(self, texts: Iterable[str]) -> tuple[int, int]:
        first = len(self)
        self.extend(texts)
        self.searched.append((first, len(self) - first))
        return self.searched[-1]


def schema_tables(model: Model) -> tuple[dict[str, np.ndarray], Texts]:
    columns, offsets, texts = model.schema.columns, rules.offset_columns(model), Texts()
    texts.add(model.schema.names)
    texts.extend([offsets.offset or "", offsets.exposure or "", *model.objective.class_names])
    texts.extend([*model.target_names, *distinct_names(model.objective.prediction_names)])
    described = [
        (KINDS.index(column.kind), *texts.add(column.levels), column.codes_unseen)
        for column in columns
    ]
    role = Column("", spelling=model.schema.spelling)
    return {
        "columns": np.array(described),
        "origins": np.array([divmod(int(column.origin), 2**32) for column in columns], float),
        **_matching_tables(columns, texts),
        **_spelling_tables([*columns, role, role], texts),
    }, texts


def level_spellings(column: Column) -> dict[str, float]:
    """`Column.codes`, with accents also written apart, since neither C nor ONNX can join them."""
    codes = {text: code for text, code in column.codes.items() if text is not None}
    apart = [unicodedata.normalize("NFD", text) for text in codes if not text.isascii()]
    return codes | {text: code for text in apart if (code := column.code(text)) is not None}


def _matching_tables(columns: Iterable[Column], texts: Texts) -> dict[str, np.ndarray]:
    """An alias is a text that means missing, or a level other than itself."""
    rows, codes, hashes = [], list[int](), bytearray()
    for column in columns:
        spellings = level_spellings(column) if column.kind == "category" else {}
        aliases = {
            text: int(code) if code == code else -1
            for text, code in spellings.items()
            if code != code or column.levels[int(code)] != text
        }
        rare = len(hashes) // 4, len(column.rare_hashes) // 4, column.rare_mask
        rows.append((*texts.add(sorted(aliases)), len(codes), *rare))
        codes += [aliases[text] for text in sorted(aliases)]
        hashes += column.rare_hashes
    return {
        "matching": np.array(rows),
        "alias_codes": np.array(codes, np.int32),
        "rare_hashes": np.frombuffer(hashes, "<i4"),
    }


def _spelling_tables(fields: Iterable[Column], texts: Texts) -> dict[str, np.ndarray]:
    distinct: dict[tuple[Spelling, tuple[float, ...]], int] = {}
    ids = [distinct.setdefault((each.spelling, each.sentinels), len(distinct)) for each in fields]
    rows, numbers = [], list[float]()
    for spelling, sentinels in distinct:
        tokens, unit = texts.add(sorted(spelling.tokens)), len(texts)
        texts.extend([spelling.unit, spelling.date_order, spelling.day_format])
        rows.append((
            *tokens, len(numbers), len(sentinels), ord(spelling.decimal or "\0"), spelling.is_clock,
            spelling.first_year, bool(spelling.date_format), unit, unit + 1, unit + 2,
        ))  # fmt: skip
        numbers += sentinels
    return {
        "spelling_of": np.array(ids),
        "spellings": np.array(rows),
        "sentinels": np.array(numbers, float),
    }
