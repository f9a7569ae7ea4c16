"""What commands print. Everything is a Rich Text of visible characters, never markup."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from quickset.cli.flags import with_flag_names
from quickset.reports.wording import shortened, visible

if TYPE_CHECKING:
    from quickset.data.schema import Schema

SHOWN_COLUMNS, SHOWN_LEVELS = 60, 4
PIPED_WIDTH = 160


def console(stderr: bool = False) -> Console:
    plain = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not plain.is_terminal:
        plain.width = PIPED_WIDTH
    return plain


def say(message: str = "", style: str = "", stderr: bool = False) -> None:
    """Not wrapped, so that a path or a command can be copied whole."""
    console(stderr).print(Text(visible(message), style), soft_wrap=True)


def complain(kind: str, message: str) -> None:
    style = "bold red" if kind == "Error" else "bold yellow"
    text = Text.assemble((f"{kind}: ", style), visible(message))
    _paragraph(console(stderr=True), text)


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        text = Text.assemble(("Note: ", "bold yellow"), visible(with_flag_names(note)))
        _paragraph(console(), text)


def _paragraph(screen: Console, text: Text) -> None:
    """Wrapped at words on a terminal, and one line in a log."""
    screen.print(text, soft_wrap=not screen.is_terminal, overflow="fold")


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich.table import Column, Table

    columns = [Column(Text(visible(name)), overflow="fold") for name in header]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(shortened("" if cell is None else str(cell), 60)) for cell in row))
    say(title, "bold cyan")
    console().print(table)
    say()


def show_schema(schema: "Schema", n_rows: int) -> None:
    """Of a wide table, the columns that are not plain numbers come first."""
    columns = list(schema.columns)
    if len(columns) > SHOWN_COLUMNS:
        columns.sort(key=lambda column: column.kind == "number")
    rows = []
    for column in columns[:SHOWN_COLUMNS]:
        count, shown = len(column.levels), [shortened(x, 14) for x in column.levels[:SHOWN_LEVELS]]
        levels = f"{count:,}: {', '.join(shown + ['…'] * (count > SHOWN_LEVELS))}" if count else ""
        rows.append([column.name, "unused" if column.is_blank else column.kind, levels])
    if rest := columns[SHOWN_COLUMNS:]:
        rows.append([f"{len(rest):,} more", ", ".join(sorted({each.kind for each in rest})), ""])
    title = f"{n_rows:,} training rows and {len(schema):,} predictors"
    show_table(title, ["Column", "Type", "Levels"], rows)
