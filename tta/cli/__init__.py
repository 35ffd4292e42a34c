"""The `tta` command. Results go to standard output, progress and errors to standard error."""

import signal
import sys

import typer

from tta.cli import book, own
from tta.errors import InputError
from tta.files import is_disk_full

app = typer.Typer(
    help="Test-time adaptation: try it on your own model, or rerun the tables of AEA and ReTTA.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(own.app)
app.add_typer(book.app)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop workers, as Ctrl-C does
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        remedy = "Free some space" if is_disk_full(error) else "Mend that or choose another folder"
        sys.exit(f"error: {error}. {remedy}; the same command then continues.")
    except SystemExit as stop:
        if stop.code == 130:
            print("Stopped. Finished work is kept; the same command continues.", file=sys.stderr)
        raise
