"""The command line. Its modules import nothing heavy until a command runs."""

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    from quickset.cli.app import run

    return run(arguments)
