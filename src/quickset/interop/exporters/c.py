"""A model as one C99 source file and a header."""

import re
from typing import Any

import numpy as np

from quickset.interop.exporters.rules import check_size
from quickset.interop.exporters.source import chunks, render, scorer_tables, table_bytes
from quickset.model.forest import starts_of
from quickset.model.model import Model

# Compilers read strings far faster than lists of numbers. C99 promises 4,095 bytes in each.
ROW_BYTES = 4032
MAX_PREFIX_LENGTH = 40  # C99 promises to tell names apart only by their first 63 characters


def prefix_for(text: str) -> str:
    """What the names of the exported functions begin with."""
    prefix = re.sub(r"[^A-Za-z0-9]+", "_", text)[:MAX_PREFIX_LENGTH].strip("_") or "model"
    return f"model_{prefix}" if prefix[0].isdigit() else prefix


def c_sources(model: Model, prefix: str) -> tuple[str, str]:
    """The source file and its header, both ASCII."""
    tables, strings = scorer_tables(model)
    texts = [text.encode("utf-8", "surrogatepass") for text in strings]
    tables["text_starts"] = starts_of([len(text) + 1 for text in texts])
    tables["text_order"] = _text_order(texts, strings.searched)
    sections = {name.upper(): table_bytes(table) for name, table in tables.items()}
    sections["TEXTS"] = b"\0".join([*texts, b""])
    padded = [section + bytes(-len(section) % 16) for section in sections.values()]
    starts = starts_of([len(section) for section in padded])
    check_size(starts[-1], "C")
    names: dict[str, Any] = {"prefix": prefix, "PREFIX": prefix.upper()}
    header = render("c/header.jinja", model, n_categories=int(model.is_category.sum()), **names)
    source = render(
        "c/scorer.jinja",
        model,
        header=header,
        starts=dict(zip(sections, starts.tolist(), strict=False)),
        n_features=len(tables["features"]),
        n_steps=len(tables["searching"]),
        has_lists=len(tables["lists"]) > 0,
        row_bytes=ROW_BYTES,
        rows=[_literal(row) for row in chunks(b"".join(padded), ROW_BYTES)],
        **names,
    )
    return source, header


def _text_order(texts: list[bytes], runs: list[tuple[int, int]]) -> np.ndarray:
    """For binary search: each run of texts in the order of bytes."""
    order = np.arange(len(texts))
    for first, count in runs:
        order[first : first + count] = sorted(range(first, first + count), key=texts.__getitem__)
    return order


def _spelling(byte: int) -> bytes:
    """Digits are escaped, so that they cannot extend an escape; so is the trigraphs' mark."""
    is_plain = 32 <= byte < 127 and byte not in b'"\\?01234567'
    return bytes([byte]) if is_plain else b"\\%o" % byte


_SPELLINGS = np.array([_spelling(byte) for byte in range(256)], "S4")


def _literal(data: bytes) -> str:
    return _SPELLINGS.take(np.frombuffer(data, np.uint8)).tobytes().translate(None, b"\0").decode()
