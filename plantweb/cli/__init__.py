"""The `plantweb` command. Heavy modules are imported lazily, so that help and usage errors are instant."""

import atexit
import gc
import os
import sys

import click
lazy import platformdirs

from plantweb.cli.batch import batch_command
from plantweb.cli.library import backup_command, export_command, import_command, list_command
from plantweb.cli.measure import evaluate_command, measure_command
from plantweb.cli.output import print_sanitized
from plantweb.cli.serve import class_command, serve_command
from plantweb.cli.track import example_command, track_group
from plantweb.cli.train import compare_trackers_command, train_command
from plantweb.errors import InputError
from plantweb.version import __version__
lazy from plantweb.diagnostics import is_bug, is_memory_error, report_error
lazy from plantweb.web.server import serve_locally

EX_SOFTWARE, EX_OSERR, EX_IOERR = 70, 71, 74  # from sysexits.h; `os` lacks them on Windows


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="plantweb")
@click.pass_context
def plantweb_group(context: click.Context) -> None:
    """Measure how plants move and grow. With no command, open the app on this computer."""
    if context.invoked_subcommand is None:
        serve_locally(port=None, data_directory=None, open_browser=True)


plantweb_group.add_command(serve_command)
plantweb_group.add_command(class_command)
plantweb_group.add_command(track_group)
plantweb_group.add_command(batch_command)
plantweb_group.add_command(example_command)
plantweb_group.add_command(measure_command)
plantweb_group.add_command(evaluate_command)
plantweb_group.add_command(list_command)
plantweb_group.add_command(export_command)
plantweb_group.add_command(import_command)
plantweb_group.add_command(backup_command)
plantweb_group.add_command(train_command)
plantweb_group.add_command(compare_trackers_command)


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments` (default: `sys.argv`) and return its exit status.

    Bad input prints one line on standard error and returns 2. A bug returns 70, a lack of memory 71, a file error 74.
    """
    try:
        return plantweb_group.main(arguments, prog_name="plantweb", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
    except (InputError, click.UsageError) as error:
        message = error.format_message() if isinstance(error, click.UsageError) else str(error)
        print_sanitized(f"plantweb: {message}", err=True)
    except click.Abort:
        return 130
    except Exception as error:
        log_directory = platformdirs.user_log_path("plantweb", appauthor=False)
        context = f"Command {sys.argv[1:] if arguments is None else arguments} failed"
        print_sanitized(f"plantweb: {report_error(error, log_directory, context)}", err=True)
        if is_bug(error):
            return EX_SOFTWARE
        return EX_OSERR if is_memory_error(error) else EX_IOERR
    return 2


def run_console_script() -> int:
    """Tune the interpreter for a process that runs only one command, then run `main`."""
    # NumPy's matrices are small here, and its idle threads would spin on the cores that the decoder needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collection of the libraries' objects takes a fifth of the time to import them and to exit.
    gc.set_threshold(50_000)
    atexit.register(_skip_final_collection)
    return main()


def _skip_final_collection() -> None:
    # Training imports Triton, whose bindings would report each uncollected object as a leak, on standard error.
    if "triton" not in sys.modules:
        gc.freeze()
