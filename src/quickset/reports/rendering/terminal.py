"""A report as terminal text. Every cell is a Rich Text, so that none is read as markup."""

from collections.abc import Iterator
from io import StringIO
from typing import Any

from quickset.reports.rendering.grids import Grid
from quickset.reports.rendering.outline import Outline
from quickset.runtime.visibility import visible

PLAIN_WIDTH = 120
LONGEST_CELL = 36
GAP = 2


def plain_text(outline: Outline) -> str:
    from rich.console import Console

    file = StringIO()
    console = Console(file=file, width=PLAIN_WIDTH, color_system=None, force_jupyter=False)
    for part in renderables(outline, PLAIN_WIDTH):
        console.print(part)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def renderables(outline: Outline, width: int) -> Iterator[Any]:
    from rich.text import Text

    yield Text(visible(outline.title), "bold")
    yield Text(outline.summary.replace(" · ", "; "), "dim")
    for label, text in outline.facts:
        yield Text.assemble((f"{label}: ", "dim"), visible(text))
    blocks = (block for section in outline.sections for block in section.blocks)
    for grid in (block for block in blocks if isinstance(block, Grid) and block.rows):
        yield Text()
        yield from grid_renderables(grid, width)
    for note in outline.notes:
        yield Text.assemble("\n", ("Note: ", "bold yellow"), visible(note))


def grid_renderables(grid: Grid, width: int) -> Iterator[Any]:
    """A table too wide for the terminal is cut into panels, each with the rows' names."""
    from rich.cells import cell_len
    from rich.table import Column, Table
    from rich.text import Text

    yield Text(visible(grid.title), "bold cyan")
    if grid.caption:
        yield Text(visible(grid.caption), "dim")
    lines = grid.shortened(LONGEST_CELL, LONGEST_CELL, LONGEST_CELL)
    widths = [max(map(cell_len, column)) + GAP for column in zip(*lines, strict=True)]
    panels = [[0]]
    for column in range(1, len(widths)):
        if len(panels[-1]) > 1 and sum(widths[c] for c in [*panels[-1], column]) > width:
            panels.append([0])
        panels[-1].append(column)
    for panel in panels:
        columns = [
            Column(Text(lines[0][c]), justify="right" if c else "left", overflow="fold")
            for c in panel
        ]
        table = Table(*columns, box=None, pad_edge=False)
        for index, line in enumerate(lines[1:]):
            is_total = grid.has_totals and index == len(grid.rows) - 1
            diagonal = index + 1 if grid.kind == "matrix" and not is_total else None
            cells = [Text(line[c], "bold green" if c == diagonal else "") for c in panel]
            table.add_row(*cells, style="bold" if is_total else None)
        if panel is not panels[0]:
            yield Text()
        yield table
