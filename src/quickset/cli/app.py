"""The commands, and how each kind of failure ends one."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from quickset import __version__
from quickset.cli import converting, housekeeping, review, scoring, training, ui
from quickset.cli.display import complain, discard, is_closed_pipe
from quickset.cli.flags import INTERRUPTED, with_flag_names
from quickset.runtime.errors import QuicksetError
from quickset.training.foreign import our_name_for
from quickset.workflow.command_lines import flag_of

FAILED = 1
ENDINGS = ("SIGTERM", "SIGHUP", "SIGBREAK")  # kill, a closed terminal, and Windows' Ctrl-Break


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of use, not of the alphabet."""
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        *(training.train, scoring.predict, training.grid, scoring.report),
        *(review.compare, review.drift),
        *(converting.import_, converting.export, ui.ui),
        *(housekeeping.list_, housekeeping.add, housekeeping.rename, housekeeping.remove),
        *(training.example, housekeeping.warmup),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="quickset %(version)s", help="Show the version.")
def quickset() -> None:
    """Gradient-boosted trees for tabular data. Start with: quickset example"""


def run(arguments: Sequence[str] | None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with _terminal_manners(), quickset.make_context("quickset", words) as context:
            quickset.invoke(context)
        return 0
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.UsageError as error:
        return _usage_error(error)
    except KeyboardInterrupt:
        return INTERRUPTED
    except QuicksetError as error:
        return _fail(with_flag_names(str(error)), error)
    except OSError as error:
        if is_closed_pipe(error):  # the reader, such as head, has had enough
            discard(sys.stdout)
            return 0
        return _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error), error)
    except MemoryError as error:
        return _fail("There is not enough memory. Try --low-memory, or fewer rows or bins.", error)


def _usage_error(error: click.UsageError) -> int:
    message = error.format_message()
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        print(message)
        return error.exit_code
    if isinstance(error, click.NoSuchOption) and (
        ours := our_name_for(error.option_name.lstrip("-").replace("-", "_"))
    ):
        message = f"No such option: {error.option_name}. Quickset calls it {flag_of(ours)}."
    _fail(f"{message} See '{error.ctx.command_path if error.ctx else 'quickset'} --help'.")
    return error.exit_code


def _fail(message: str, error: Exception | None = None) -> int:
    complain("Error", " ".join([message, *getattr(error, "__notes__", ())]))
    return FAILED


def _interrupt(ending: int, _: Any) -> None:
    """A closing terminal may signal twice, and the second must not cut the saving short."""
    if ending == getattr(signal, "SIGHUP", None):
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def _terminal_manners() -> Iterator[None]:
    """Warnings are one line each, and being told to end is like Ctrl-C."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        complain("Warning", with_flag_names(str(message)))

    is_main = threading.current_thread() is threading.main_thread()
    endings = [getattr(signal, name) for name in ENDINGS if is_main and hasattr(signal, name)]
    before = {
        ending: signal.signal(ending, _interrupt)
        for ending in endings
        if signal.getsignal(ending) is not signal.SIG_IGN  # as under nohup
    }
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)
