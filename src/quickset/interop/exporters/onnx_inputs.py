"""An ONNX graph's inputs, and the operators that turn them into features."""

from itertools import zip_longest

import numpy as np

from quickset.data.schema import Column
from quickset.interop.exporters.onnx_derived import with_derived
from quickset.interop.exporters.onnx_graph import Graph
from quickset.interop.exporters.schema_tables import level_spellings
from quickset.model.model import Model

MATRIX_INPUT = "X"
MISSING_INTEGER = np.iinfo(np.int64).min  # NumPy's NaT


def takes_matrix(model: Model) -> bool:
    return not model.schema.named and model.schema.takes_floats


def missing_code(column: Column) -> int:
    """A category's code for missing. It follows the code for unseen, and no split lists it."""
    return len(column.levels) + 1


def add_features(graph: Graph, model: Model) -> tuple[str, dict[str, str]]:
    """The (rows, features) float64 value; and by column name, whether each level is unseen."""
    columns = model.schema.columns
    if takes_matrix(model):
        matrix = graph.input(MATRIX_INPUT, np.float64, [len(columns)])
        matrix = without_sentinels(graph, matrix, [column.sentinels for column in columns])
        return with_derived(graph, model, matrix), {}
    features, unseen = [], {}
    for column in columns:
        if column.kind != "category":
            features.append(_ordered(graph, column))
            continue
        code = _codes(graph, column)
        unseen[column.name] = graph("Equal", code, len(column.levels))
        features.append(graph.cast(code, np.float64))
    sentinels = [
        each.sentinels if ready else ()
        for each, ready in zip(columns, model.schema.ready_kinds, strict=True)
    ]
    matrix = without_sentinels(graph, graph.side_by_side(features), sentinels)
    return with_derived(graph, model, matrix), unseen


def without_sentinels(graph: Graph, values: str, sentinels: list[tuple[float, ...]]) -> str:
    """NaN where a column of `values` holds one of that column's sentinels."""
    for row in zip_longest(*sentinels, fillvalue=np.nan):
        values = graph("Where", graph("Equal", values, row), np.nan, values)
    return values


def _codes(graph: Graph, column: Column) -> str:
    """An unseen level's code is listed by splits only if the column `codes_unseen`."""
    spellings = {}
    for known, code in level_spellings(column).items():
        for text in (known, known.title(), known.upper(), f"{known}.0", f"{known}.00"):
            if (found := code if text == known else column.code(text)) is not None:
                spellings[text] = int(found) if found == found else missing_code(column)
    texts = graph.input(column.name, object)
    codes = graph(
        "LabelEncoder",
        graph.side_by_side([texts, _unpadded(graph, texts)]),
        keys_strings=list(spellings),
        values_int64s=list(spellings.values()),
        default_int64=missing_code(column) if column.is_blank else len(column.levels),
    )
    exact, unpadded = (graph("Gather", codes, attempt, axis=1) for attempt in (0, 1))
    return graph("Where", graph("Equal", exact, len(column.levels)), unpadded, exact)


def _unpadded(graph: Graph, texts: str) -> str:
    """Splitting no times strips spaces. The extra word keeps a column where all are blank."""
    with_word = graph("Concat", texts, np.array(["word"], object), axis=0)
    stripped = graph("Gather", graph("StringSplit", with_word, maxsplit=0), 0, axis=1)
    return graph("Slice", stripped, [0], [-1])


def _ordered(graph: Graph, column: Column) -> str:
    origin = int(column.origin)
    if column.kind == "datetime":
        parts = graph.input(column.name, np.int64, [2])
        whole, nanoseconds = (graph("Gather", parts, part, axis=1) for part in (0, 1))
        seconds = graph("Sub", graph.cast(whole, np.float64), float(origin))
        value = graph("Add", seconds, graph("Div", graph.cast(nanoseconds, np.float64), 1e9))
        return graph("Where", graph("Equal", whole, MISSING_INTEGER), np.nan, value)
    if not origin:
        return graph.input(column.name, np.float64)
    is_unsigned = origin > np.iinfo(np.int64).max
    given = graph.input(column.name, np.uint64 if is_unsigned else np.int64)
    whole = graph.cast(given, np.int64)
    # Each half and its difference is exact in float64, so only the final sum rounds.
    lower = graph("BitwiseAnd", whole, 2**32 - 1)
    upper = graph("Div", graph("Sub", whole, lower), 2**32)
    if is_unsigned:
        upper = graph("BitwiseAnd", upper, 2**32 - 1)
    upper, lower = (
        graph.cast(graph("Sub", half, origin_half), np.float64)
        for half, origin_half in zip((upper, lower), divmod(origin, 2**32), strict=True)
    )
    is_missing = graph("Equal", whole, -1 if is_unsigned else MISSING_INTEGER)
    for sentinel in column.sentinels:
        is_missing = graph(
            "Or", is_missing, graph("Equal", graph.cast(given, np.float64), sentinel)
        )
    return graph("Where", is_missing, np.nan, graph("Add", graph("Mul", upper, 2.0**32), lower))
