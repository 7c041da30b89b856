"""The ``monai-pacer`` command.

Every module here but ``parser`` is a subcommand. Each imports its work only when run, so that help is quick.
"""

from __future__ import annotations

import errno
import importlib
import logging
import pkgutil
import sys
import warnings
from collections.abc import Sequence

from monai_pacer import __version__
from monai_pacer.cli.parser import Parser
from monai_pacer.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 for success, 2 for bad input, and 1 where some images failed and the others' results were written."""
    parser = Parser(prog="monai-pacer", description="Anatomical landmarks in millimetres, from a few labelled images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in (found.name for found in pkgutil.iter_modules(__path__) if found.name != "parser"):
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(command=module.run)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("monai_pacer").setLevel(logging.INFO)
    try:
        arguments = parser.parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            return int(arguments.command(arguments))
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to go on: training resumes where it stopped.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        return BAD_INPUT


def _explain(error: BaseException | None) -> str | None:
    """Return the message for a fault that the user can mend, which MONAI may have wrapped in errors of its own."""
    while error is not None:
        if isinstance(error, InputError):
            return str(error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"There is no room to write {error.filename}. Free some space, then repeat the command to go on."
        if isinstance(error, OSError) and error.filename is not None:
            return f"{error.filename}: {error.strerror}. Check the path and its permissions."
        error = error.__cause__
    return None
