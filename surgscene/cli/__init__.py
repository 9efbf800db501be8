"""The `surgscene` command. Each subcommand is a module with `add_arguments` and `run`, which
imports what it needs only when it runs, so that `--help` answers at once.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from .. import __version__
from ..io.signals import exit_status
from . import check, convert, evaluate, export, predict, propose, score, train
from .options import add_imports, import_all

COMMANDS = (predict, train, evaluate, score, check, propose, convert, export)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    commands = {command.__name__.rpartition(".")[2]: command for command in COMMANDS}
    if argv and argv[0] in commands:
        return run_command(commands[argv[0]], argv[1:], f"surgscene {argv[0]}")
    parser = argparse.ArgumentParser(
        "surgscene", description="Surgical scene understanding with TAFE and HCT."
    )
    parser.add_argument("--version", action="version", version=__version__)
    listing = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in commands.items():
        listing.add_parser(name, help=command.__doc__)
    parser.parse_args(argv)  # With no command, this prints help or an error, and exits.
    return 2


def run_command(
    command: ModuleType, argv: Sequence[str] | None = None, name: str | None = None
) -> int:
    parser = argparse.ArgumentParser(name, description=command.__doc__)
    command.add_arguments(parser)
    add_imports(parser)
    arguments = parser.parse_intermixed_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a class's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Detectron2 uses it on import, and the user can do nothing about that.
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
    return exit_status(lambda: import_all(arguments.imports), lambda: command.run(arguments))
