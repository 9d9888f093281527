"""The entry point: finds the command, and turns a user's mistake into one message."""

import inspect
import logging
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from crowsight import __version__
from crowsight.cli import commands
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up on each line, because a progress bar swaps it to keep itself at the bottom.
        print(record.getMessage(), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO)
    # A scheduler's request to stop unwinds like Ctrl-C, so that half-written outputs are removed.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _app(arguments[0] if arguments else "")(arguments, prog_name="crowsight")
    except CrowsightError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("The memory ran out. Close other programs, or use smaller images (--max-side) or batches.")
    finally:
        signal.signal(signal.SIGTERM, before)


def _app(wanted: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_top_level)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        command = import_module(f"{commands.__name__}.{name}").command
        # The mark \b keeps an example on one line, so that it can be pasted.
        text = inspect.cleandoc(command.__doc__ or "").replace("Example:", "\b\nExample:")
        app.command(name, help=text, short_help=text.partition("\n")[0])(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"crowsight {__version__}")
        raise typer.Exit


def _top_level(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find small objects in big images.

    Example: crowsight demo
    """


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
