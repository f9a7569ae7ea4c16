"""The parts of a document, which the page and the terminal both know how to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from quickset.reports.rendering import figures
from quickset.reports.rendering.grids import Grid

TALL_PIXELS = 330
NAMED = {
    "model": "Model",
    "training": "Training data",
    "validation": "Validation data",
    "reference": "Reference data",
    "new data": "Judged on",
}


@dataclass(frozen=True)
class Chart:
    title: str
    figure: figures.Figure
    caption: str = ""

    @property
    def is_tall(self) -> bool:
        """Whether it takes the height of two."""
        return bool(self.figure["layout"].get("meta", {}).get("least_pixels", 0) > TALL_PIXELS)


@dataclass(frozen=True)
class Section:
    """`rows` says which rows its figures come from. Folded tables open on a click."""

    name: str
    title: str
    rows: str | None
    blocks: list[Chart | Grid]
    per_line: int = 2
    folded: tuple[Grid, ...] = ()
    remark: str = ""


class Tile(NamedTuple):
    """One figure to read first."""

    label: str
    value: str
    meaning: str
    details: list[str]


@dataclass(frozen=True)
class Outline:
    """The terminal shows the sections' tables, and leaves out tiles, charts and what is folded."""

    title: str
    summary: str
    notes: list[str]
    sections: list[Section]
    tiles: Sequence[Tile] = ()
    facts: Sequence[tuple[str, str]] = ()  # what it is about, each with its label


def name_facts(names: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(label, names[key]) for key, label in NAMED.items() if key in names]
