"""The commands, and how each kind of failure ends one."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from quickset import __version__
from quickset.cli import converting, housekeeping, scoring, training, ui
from quickset.cli.flags import INTERRUPTED, with_flag_names
from quickset.runtime.errors import QuicksetError

FAILED = 1
NEED_ARGUMENTS = {"train", "predict", "grid", "report", "import", "export", "add", "remove"}
COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train,
    "predict": scoring.predict,
    "grid": training.grid,
    "report": scoring.report,
    "import": converting.import_,
    "export": converting.export,
    "ui": ui.ui,
    "list": housekeeping.list_,
    "add": housekeeping.add,
    "remove": housekeeping.remove,
    "example": training.example,
    "warmup": housekeeping.warmup,
}


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"quickset {__version__}")
        raise typer.Exit


def _quickset(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Gradient-boosted trees for tabular data. Start with: quickset example"""


def build_app(wanted: str | None = None) -> typer.Typer:
    """Rich lays out a command's many options in groups; the overview is quicker without it."""
    is_one = wanted in COMMANDS
    app = typer.Typer(
        callback=_quickset,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich" if is_one else None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, command in COMMANDS.items():
        if not is_one or name == wanted:
            app.command(name, no_args_is_help=name in NEED_ARGUMENTS)(command)
    return app


def run(arguments: Sequence[str] | None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = typer.main.get_command(build_app(words[0] if words else None))
    try:
        with _terminal_manners():
            return int(command.main(words, "quickset", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except QuicksetError as error:
        return _fail(with_flag_names(str(error)))
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error))
    except MemoryError:
        return _fail("There is not enough memory. Try --low-memory, or fewer rows or bins.")
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's versions differ on this error's class
            raise
        return _usage_error(error)


def _usage_error(error: Any) -> int:
    if type(error).__name__ == "NoArgsIsHelpError":
        print(error.format_message())
        return error.exit_code
    path = getattr(getattr(error, "ctx", None), "command_path", "quickset")
    message = error.format_message()
    if unknown := getattr(error, "option_name", None):
        from quickset.training.foreign import our_name_for
        from quickset.workflow.commands import flag_of

        if ours := our_name_for(unknown.lstrip("-").replace("-", "_")):
            message = f"No such option: {unknown}. Quickset calls it {flag_of(ours)}."
    _fail(f"{message} See '{path} --help'.")
    return error.exit_code


def _fail(message: str) -> int:
    from quickset.cli.display import complain

    complain("Error", message)
    return FAILED


@contextmanager
def _terminal_manners() -> Iterator[None]:
    """Warnings are one line each, and being told to terminate is like Ctrl-C."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        from quickset.cli.display import complain

        complain("Warning", with_flag_names(str(message)))

    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
