"""What commands print: only visible characters, never markup. Rich loads only for tables."""

import errno
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TextIO

import click

from quickset.cli.flags import with_flag_names
from quickset.reports.rendering.wording import shortened
from quickset.runtime.visibility import visible

if TYPE_CHECKING:
    from rich.console import Console

    from quickset.data.schema import Schema
    from quickset.workflow.leaderboard import Leaderboard

SHOWN_COLUMNS, SHOWN_LEVELS, SHOWN_CANDIDATES = 60, 4, 30
PIPED_WIDTH = 160


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    plain = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not plain.is_terminal:
        plain.width = PIPED_WIDTH
    return plain


def say(message: str = "", colour: str | None = None, stderr: bool = False) -> None:
    """Not wrapped, so that a path or a command can be copied whole."""
    _print(_styled(visible(message), colour), sys.stderr if stderr else sys.stdout)


def flush_output() -> None:
    """Python would fail the process at its exit for what a closed pipe did not take."""
    _print("", sys.stdout, newline=False)


def _print(text: str, stream: TextIO, newline: bool = True) -> None:
    """Work goes on, and is saved, after whoever watched it has gone."""
    try:
        click.echo(text, stream, newline)
    except OSError as error:
        if not is_closed_pipe(error) and error.errno != errno.EIO:  # a closed terminal
            raise
        discard(stream)


def is_closed_pipe(error: OSError) -> bool:
    is_windows_kind = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or is_windows_kind


def discard(stream: TextIO) -> None:
    """From now on, what is written to it goes nowhere."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def complain(kind: str, message: str) -> None:
    _paragraph(kind, "red" if kind == "Error" else "yellow", message, sys.stderr)


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        _paragraph("Note", "yellow", with_flag_names(note), sys.stdout)


def _paragraph(label: str, colour: str, message: str, stream: TextIO) -> None:
    """Wrapped at words on a terminal, and one line in a log."""
    text = f"{label}: {visible(message)}"
    if stream.isatty():
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    _print(_styled(f"{label}:", colour) + text[len(label) + 1 :], stream)


def _styled(text: str, colour: str | None) -> str:
    is_plain = colour is None or os.environ.get("NO_COLOR")
    return text if is_plain else click.style(text, colour, bold=True)


def show(renderable: Any) -> None:
    """Rich only lays it out, since it would end the process at a closed pipe."""
    screen = console()
    with screen.capture() as laid_out:
        screen.print(renderable)
    _print(laid_out.get().removesuffix("\n"), sys.stdout)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(Text(visible(name)), overflow="fold") for name in header]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(shortened("" if cell is None else str(cell), 60)) for cell in row))
    say(title, "cyan")
    show(table)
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
        rows.append(
            [
                column.name,
                "unused" if column.is_unused else "text" if column.is_text else column.kind,
                levels,
            ]
        )
    if rest := columns[SHOWN_COLUMNS:]:
        rows.append([f"{len(rest):,} more", ", ".join(sorted({each.kind for each in rest})), ""])
    title = f"{n_rows:,} training rows and {len(schema):,} predictors"
    show_table(title, ["Column", "Type", "Levels"], rows)


def show_leaderboard(board: "Leaderboard", shown_notes: list[str]) -> None:
    header, *rows = board.cells(SHOWN_CANDIDATES)
    width = len(header) - (header[-1] == "failure")
    say()
    show_table(board.caption, header[:width], [row[:width] for row in rows])
    show_notes(note for note in board.notes if note not in shown_notes)
    for error in dict.fromkeys(each.error for each in board.failed):
        complain("Warning", f"A candidate failed: {error}")
